import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prrl.content.config import FrameConfig
from prrl.content.generator import PLANTED_RULES
from prrl.content.rules.parser import parse_rules, read_rules
from prrl.content.rules.rule_set import Block, Rule, RuleSet, Weight
from prrl.utils.errors import InputError
from tests.content.strategies import QUICK_SETTINGS, conditions, globs

names = st.text(max_size=6) | st.sampled_from(["..", "*", "FOR", "TRUE", "a/b", "#", "1950-11-28", "5", "\\"])
paths = st.lists(names, min_size=1, max_size=3).map(tuple)
patterns = st.lists(paths | st.tuples(names, globs), min_size=1, max_size=3, unique=True).map(tuple)
any_condition = conditions(names, names, st.floats(allow_nan=False, allow_infinity=False))
rules = st.builds(Rule, st.booleans(), any_condition) | st.builds(
    Rule, st.booleans(), any_condition, st.integers(0, 10**9), st.integers(0, 1000).map(lambda n: n / 1000)
)
rule_sets = st.builds(
    RuleSet,
    st.lists(st.builds(Block, patterns, st.lists(rules, max_size=2)), min_size=1, max_size=1),
    st.lists(rules, max_size=1),
    st.lists(
        st.builds(Weight, st.just(()) | patterns, st.sampled_from([0.05, 12.0]), any_condition), max_size=1
    ),
    st.builds(
        FrameConfig,
        id_field=names,
        unit=st.sampled_from([None, "/e/*"]),
        rdf_depth=st.integers(1, 5),
        day_first=st.none() | st.booleans(),
    ),
    st.dictionaries(paths, st.sampled_from([{"day_first": False}, {"decimal_mark": ","}]), max_size=1),
)


@QUICK_SETTINGS
@given(rule_sets)
def test_rule_sets_round_trip(rule_set):
    assert parse_rules(str(rule_set)) == rule_set


@QUICK_SETTINGS
@given(
    st.integers(0, len(PLANTED_RULES)), st.integers(0, 5), st.text('()"\\,./[]=<#\n\x00 1eANDOR', max_size=4)
)
def test_corrupted_text_parses_or_names_a_location(start, cut, typed):
    try:
        rule_set = parse_rules(PLANTED_RULES[:start] + typed + PLANTED_RULES[start + cut :])
    except InputError as error:
        assert re.match(r"line \d+, column \d+: ", str(error))
    else:
        assert parse_rules(str(rule_set)) == rule_set


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FOR a\n  SELCT TRUE", "line 2, column 3: did not expect 'SELCT'; expected .*SELECT"),
        ("FOR a SELECT IN(son)", "line 1, column 17: .*a value in double quotes"),
        ('FOR a SELECT IN("x"', "unexpected end of file"),
        ("FOR a SELECT VALUE > 1950-13-01", "line 1, column 22: 1950-13-01 is not a date"),
        ("FOR a SELECT TRUE [support 3, precision 80]", "column 41: precision must lie between 0 and 1"),
        ("FOR a SKIP TRUE\nFOR a SELECT TRUE", "line 2, column 5: a already has a FOR block"),
        ('SET units = "/a"', "column 5: setting units: there is no such setting"),
        ("FORMAT 3 FOR a SKIP TRUE", "upgrade prrl"),
        ("FORMAT 1\nFOR a/* SKIP TRUE", "line 2, column 5: this syntax needs FORMAT 2"),
        ("FORMAT 1 FOR a SKIP LARGEST", "needs FORMAT 2"),
        ('READ a WITH unit = "/a"', "day_first or decimal_mark"),
        ("FOR a SELECT " + "NOT " * 5000 + "TRUE", "nested more than 50"),
        ("# nothing", "there are no rules"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_location_and_cause(tmp_path, text, message):
    (tmp_path / "rules.txt").write_text(text)
    with pytest.raises(InputError, match=f"rules.txt.*{message}"):
        read_rules(tmp_path / "rules.txt")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "rules.txt").write_text(PLANTED_RULES, encoding="utf-8-sig", newline="\r\n")
    assert read_rules(tmp_path / "rules.txt") == parse_rules(PLANTED_RULES)
