import numpy as np
import pytest
from hypothesis import given

import prrl
from prrl.content.frames.reader import read_frames
from prrl.content.rules.conditions import count_tests
from prrl.content.rules.evaluator import evaluate_condition
from prrl.content.rules.parser import parse_rules
from prrl.content.rules.simplify import simplify_condition
from tests.content.logs import assert_logs
from tests.content.strategies import QUICK_SETTINGS, conditions, records
from tests.content.tree_walk import Node, evaluate_on_tree


def select_pointers(rules, record, **options):
    return prrl.select_content(parse_rules(rules), [record], **options).selections[0]["selected"]


def test_the_papers_three_rules():
    rules = """
        FOR name/last SELECT TRUE()
        FOR education/place/country SELECT IN("Scotland", "England")
        FOR relative/relative/name/first SELECT TRAVERSE(../../../type, IN("son", "daughter"))
    """
    record = {
        "name": {"first": "John", "last": "Doe"},
        "education": [{"place": {"country": "France"}}, {"place": {"country": "Scotland"}}],
        "relative": [
            {"type": kin, "relative": {"name": {"first": "Dashiel"}}} for kin in ("grandson", "son")
        ],
    }
    assert select_pointers(rules, record) == [
        "/name/last",
        "/education/1/place/country",
        "/relative/1/relative/name/first",
    ]


@QUICK_SETTINGS
@given(records, conditions())
def test_columns_agree_with_a_tree_walk_before_and_after_simplifying(records, condition):
    frames, roots, simple = (
        read_frames(records),
        [Node.from_record(record) for record in records],
        simplify_condition(condition),
    )
    assert count_tests(simple) <= count_tests(condition) + str(condition).count("TRAVERSE")
    for nodes in frames.facts, frames.facts[::2]:
        locations = zip(frames.frame[nodes], frames.get_pointers(nodes), strict=True)
        expected = [evaluate_on_tree(condition, roots[frame].find(pointer)) for frame, pointer in locations]
        np.testing.assert_array_equal(evaluate_condition(frames, condition, nodes), expected)
        np.testing.assert_array_equal(evaluate_condition(frames, simple, nodes), expected)


@pytest.mark.parametrize(
    ("long", "short"),
    [
        ("VALUE >= 1 AND VALUE >= 3", "VALUE >= 3"),
        ("VALUE < 1 OR VALUE < 3", "VALUE < 3"),
        ("TRAVERSE(.., COUNT <= 9) AND TRAVERSE(.., COUNT <= 7)", "TRAVERSE(.., COUNT <= 7)"),
        ('IN("a") OR IN("a") AND COUNT = 1', 'IN("a")'),
        ("COUNT = 1 OR NOT COUNT = 1", "TRUE"),
        ('NOT IN("a") AND NOT IN("b")', 'NOT IN("a", "b")'),
        ('TRAVERSE(../t, IN("a")) OR TRAVERSE(../t, IN("b"))', 'TRAVERSE(../t, IN("a", "b"))'),
        ('TRAVERSE(t, IN("a")) AND TRAVERSE(t, IN("b"))', 'TRAVERSE(t, IN("a")) AND TRAVERSE(t, IN("b"))'),
    ],
)
def test_simplify(long, short):
    assert str(simplify_condition(parse_rules(f"OTHERWISE SELECT {long}").otherwise[0].condition)) == short


def test_the_first_line_decides_and_otherwise_takes_new_paths():
    rules = "FOR a SKIP IN(2) SELECT VALUE < 4 OTHERWISE SELECT POSITION = 1"
    assert select_pointers(rules, {"a": [1, 2, 3, 4], "new": ["x", "y"]}) == ["/a/0", "/a/2", "/new/0"]
    assert select_pointers("FOR a SELECT TRUE", {"a": 1, "new": 2}) == ["/a"]


def test_top_ranks_every_fact_by_precision_and_weights():
    rules = """
        FOR a SKIP TRUE [support 100, precision 0.2]
        FOR b SELECT TRUE [support 100, precision 0.6]
        FOR c SKIP TRUE [support 100, precision 0.3]
    """
    record = {"a": ["x", "y"], "b": 1, "c": 1}
    assert select_pointers(rules, record, top=3) == ["/b", "/c", "/a/0"]
    assert select_pointers(rules + 'WEIGH a BY 10 IF IN("y")', record, top=9) == ["/a/1", "/b", "/c", "/a/0"]


@pytest.mark.parametrize(
    ("condition", "values", "expected"),
    [
        ('IN("3.10")', ["3.10", "3.1", 3.1], [0]),
        ('IN("3.1")', ["3.10", "3.1", 3.1], [1, 2]),
        ("IN(3.1, 7)", ["3.10", 3.1, "7.0", "007"], [0, 1, 2]),
        ("IN(007)", ["007", 7], [0]),
        ('IN("1,200", "1950-11-28")', ["1,200", "1200", "28/11/1950"], [0, 2]),
        ('IN("TRUE")', [True, False, "True"], [0, 2]),
        ('CONTAINS("cup", "1,2")', ["World CUP", "cap", "1,200"], [0, 2]),
        ('VALUE >= 1 "kg"', ["1000 g", "2 lb", "3 lb", "5", "5 m", "2 kg (est.)", "9 ** 9"], [0, 2, 5]),
        ('VALUE > 100 "km2"', ["120 sq km", "39 sq mi", "90 km²"], [0, 1]),
        ('VALUE > 20 "°C"', ["70 °F", "60 °F"], [0]),
        ('VALUE > 1000000 "$"', ["$3.5 million", "$1,200", "€4 million"], [0]),
        ("LARGEST", [3, "x", 10, "10.0"], [2, 3]),
        ("SMALLEST(2)", ["1950-11-28", "1950", "1 May", "1951"], [0, 1]),
        ("LARGEST", ["900 m", "1 km"], [1]),
    ],
)
def test_value_tests(condition, values, expected):
    assert select_pointers(f"FOR a SELECT {condition}", {"a": values}) == [f"/a/{i}" for i in expected]


def test_learned_format_1_lines_still_match_numbers_in_any_notation():
    line, record = 'FORMAT 1 FOR a SELECT IN("2.5")', {"a": ["2.50", "2.5"]}
    assert select_pointers(line + " [support 9, precision 1]", record) == ["/a/0", "/a/1"]
    assert select_pointers(line, record) == ["/a/1"]


def test_the_latest_is_found_within_each_list():
    record = {
        "teams": [{"jobs": [{"year": 1, "n": "a"}, {"year": 2, "n": "b"}]}, {"jobs": [{"year": 0, "n": "c"}]}]
    }
    rules = "FOR teams/jobs/n SELECT TRAVERSE(../year, LARGEST)"
    assert select_pointers(rules, record) == ["/teams/0/jobs/1/n", "/teams/1/jobs/0/n"]


def test_an_exact_path_precedes_patterns_and_the_first_pattern_decides():
    rules = 'FOR a/*Date SKIP TRUE FOR a/*, **/name SELECT TRUE FOR a/id SKIP TRUE FOR "*" SELECT TRUE'
    record = {"a": {"id": 1, "end_date": 2, "x": 3, "b": {"name": 4, "y": 5}}, "name": 6, "*": 7, "z": 8}
    assert select_pointers(rules, record) == ["/a/x", "/a/b/name", "/name", "/*"]


@pytest.mark.parametrize("settings", ["", 'SET decimal_mark = "."', 'READ price WITH decimal_mark = ","'])
def test_a_selection_does_not_depend_on_other_frames(settings):
    rules = parse_rules(
        f"{settings} FOR price SELECT VALUE > 100 FOR born SELECT VALUE < 1950-01-15 FOR a_b SELECT TRUE"
    )
    first = {"price": "1.250", "born": "01/02/1950", "A B": 1}
    others = [{"price": "3,5", "born": "11/28/1950", "a_b": 1, "A B": 1}, {"price": "2.400,75"}]
    alone, together = (prrl.select_content(rules, [first, *rest]).selections for rest in ([], others))
    assert alone[0] == together[0]
    assert alone[0]["selected"] == ["/price", "/A B"]["READ" not in settings :]
    assert together[1]["selected"] == ["/a_b"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            'FOR a/name\nSELECT TRAVERSE(../rol, IN("lead"))',
            r"line 2: \.\./rol is in no frame.*did you mean role\?",
        ),
        ('FOR a/name SELECT TRAVERSE(role, IN("lead"))', r"did you mean \.\./role\?"),
        ('FOR a/role SELECT IN("Lead")', 'line 1: no value is "Lead"; did you mean "lead"'),
        ("FOR a/role SKIP TRUE\nFOR a/nmae SELECT TRUE", "line 2: no frame has a/nmae; did you mean name"),
    ],
)
def test_lines_that_never_hold_are_named(caplog, rules, message):
    with assert_logs(caplog, message):
        assert select_pointers(rules, {"a": {"name": "Ada", "role": "lead"}}) == []


def test_a_learned_format_1_number_does_not_match_an_ordinal_or_a_signed_code():
    rules = 'FORMAT 1 FOR a SELECT IN("1") [support 9, precision 1]'
    assert select_pointers(rules, {"a": ["1.", "+1", "01", "1.0", 1]}) == ["/a/3", "/a/4"]


def test_another_spelling_in_another_object_does_not_stop_key_matching():
    assert select_pointers("FOR name SELECT TRUE", {"Name": "a", "child": {"name": "b"}}) == ["/Name"]
    assert select_pointers("FOR name SELECT TRUE", {"Name": "a", "name": "b"}) == ["/name"]


def test_a_bare_zero_is_ranked_among_quantities():
    record = {"a": ["$900", "$5 million", 0]}
    assert select_pointers("FOR a SELECT LARGEST", record) == ["/a/1"]
    assert select_pointers("FOR a SELECT SMALLEST", record) == ["/a/2"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_logarithmic_units_are_not_converted_linearly():
    assert select_pointers('FOR a SELECT VALUE > 20 "mW"', {"a": ["30 dBm", "90 dBm", "1 W"]}) == ["/a/2"]


@pytest.mark.parametrize(
    ("value", "condition", "message"),
    [
        (True, 'IN("yes")', "a has only booleans"),
        ({"b": "x"}, 'IN("x")', "a has only objects"),
        (3.1, 'IN("3.10")', "did you mean the number 3.1"),
    ],
)
def test_an_in_of_the_wrong_type_is_reported(caplog, value, condition, message):
    with assert_logs(caplog, f"line 1: .*{message}"):
        assert select_pointers(f"FOR c SELECT TRAVERSE(../a, {condition})", {"a": value, "c": 1}) == []
