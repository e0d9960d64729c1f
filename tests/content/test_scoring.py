import pytest

import prrl
from prrl.content.frames.reader import read_frames
from prrl.content.rules.parser import parse_rules
from prrl.content.selections import read_gold
from prrl.utils.errors import InputError
from tests.content.logs import assert_logs

GOLD = [
    {"id": 1, "selected": ["/a", "/b"]},
    {"id": 1, "selected": ["/a"]},
    {"id": 2, "selected": ["/a", "/b", "/c"]},
]


def test_scores_match_known_values():
    scores = prrl.evaluate_content(
        [{"id": "1", "selected": ["/a", "/b"]}, {"id": "2", "selected": ["/c"]}], GOLD
    )
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((2.5 / 3, 2.5 / 4.5, 5 / 7.5))
    assert scores.mean_f1 == pytest.approx(((1 + 2 / 3) / 2 + 1 / 2) / 2)
    assert scores.f1_interval == pytest.approx((1 / 2, 3 / 3.5))


def test_ids_without_a_selection_count_as_missed(caplog):
    with assert_logs(caplog, "1 gold ids have no selection and count as missed: 1"):
        result = prrl.evaluate_content(GOLD[2:], GOLD)
    assert (result.precision, result.recall, result.missing_frames) == (1, 3 / 4.5, 1)
    with pytest.raises(InputError, match="none of its ids"):
        prrl.evaluate_content([{"id": 3, "selected": []}], GOLD)


def test_gold_targets_are_vote_fractions():
    labels = read_gold(GOLD[:2], read_frames([{"a": 1, "b": 1, "c": 1}, {"a": 1}]))
    assert (labels.target.tolist(), labels.known.tolist()) == ([1, 0.5, 0, 0], [True, False])


def test_gold_that_addresses_records_asks_for_a_unit():
    with pytest.raises(InputError, match="pass --unit"):
        read_gold([{"id": 1, "selected": ["/events/0"]}], read_frames([{"events": [{"t": 1}]}]))


def test_gold_pointers_that_address_nothing_are_reported(caplog):
    selections = [{"id": 1, "selected": ["/a", "/b"]}, {"id": 2, "selected": []}]
    with assert_logs(caplog, "1 pointers address no fact, such as '/c' of id '2'"):
        prrl.evaluate_content(selections, GOLD, frames=[{"a": 1, "b": 1}] * 2)
    with assert_logs(caplog, "no selection has the gold's pointers /c; pass --frames"):
        prrl.evaluate_content(selections, GOLD)


def test_each_line_of_a_rule_file_is_scored_on_the_gold_frames():
    rules = parse_rules("FOR b\nSELECT IN(1)\nSELECT IN(9)\nOTHERWISE SKIP TRUE")
    result = prrl.evaluate_content(rules, GOLD, frames=[{"a": 1, "b": 1, "c": 1}] * 3)
    assert [(s.line, s.support, s.precision) for s in result.lines] == [
        (2, 2, 0.75),
        (3, 0, None),
        (4, 4, 0.75),
    ]
    assert (result.precision, result.recall) == (0.75, 1.5 / 4.5)
    with pytest.raises(InputError, match="pass --frames"):
        prrl.evaluate_content(rules, GOLD)
