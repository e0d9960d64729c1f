from random import Random

import pytest

from prrl.extractor.clauses import Clause, affirm_clause, hypothesize_clause, negate_clause


@pytest.mark.parametrize(
    ("template", "edit", "expected"),
    [
        ("{head} works for {tail}.", negate_clause, "A does not work for B."),
        ("{head} lived in {tail}.", negate_clause, "A never lived in B."),
        ("{head} was born in {tail}.", negate_clause, "A wasn't born in B."),
        ("{head}, the firm owned by {tail}", negate_clause, "It is false that A, the firm owned by B."),
        ("{tail} taught {head}.", hypothesize_clause, "B might teach A."),
        ("{head} was born in {tail}.", hypothesize_clause, "If A had been born in B, it would be known."),
        ("The wife of { HEAD } is {tail}.", affirm_clause, "The wife of A is also B."),
    ],
)
def test_an_edit_can_give_the_expected_sentence(template, edit, expected):
    clause, rng = Clause.from_template(template, "A", "B"), Random(0)
    edited = {edit(clause, rng) for _ in range(2000)}
    assert expected in {clause.to_row()["text"] for clause in edited}
    assert {clause.mentions for clause in edited} == {("A", "B")}


@pytest.mark.parametrize(
    ("gap", "expected"),
    [(" lives in ", True), (" never lived in ", False), (" , mayor of ", False), (" as red-haired ", False)],
)
def test_only_an_affirmative_gap_with_a_verb_is_simple(gap, expected):
    assert Clause("", "A", gap, "B", "", is_head_first=True).is_simple == expected


def test_overlapping_mentions_are_no_clause():
    row = {"text": "New York City", "head_start": 0, "head_end": 13, "tail_start": 0, "tail_end": 8}
    assert Clause.from_row(row) is None
