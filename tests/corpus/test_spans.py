import numpy as np
import pyarrow as pa
import pytest

from prrl.corpus.spans import repair_spans

MISSING = -1, -1


def repair_row(text, head, tail, head_span=MISSING, tail_span=MISSING):
    columns = (pa.array([value], pa.large_string()) for value in (text, head, tail))
    return [tuple(span) for span in repair_spans(*columns, np.array([[head_span, tail_span]]))[0].tolist()]


@pytest.mark.parametrize(
    ("text", "name", "span", "expected"),
    [
        ("x saw Paris", "Paris", (6, 11), (6, 11)),
        ("x saw Paris", "Paris", (5, 10), (6, 11)),
        ("x saw Paris", "Paris", (6, 10), (6, 11)),
        ("x saw Paris", "Paris", (60, 65), (6, 11)),
        ("x saw Paris", "Paris", (0, 5), (6, 11)),  # shifted onto whole words
        ("x éé Paris, Paris", "Paris", (14, 17), (12, 17)),  # counted in bytes: the nearer one
        ("x saw Lee , or Ann Lee", "Ann Lee", (6, 9), (6, 9)),  # another mention
        ("x saw Robert Pearce", "Robert P. Lee", (6, 15), (6, 15)),  # cuts a word, but the name is absent
        ("x saw PARIS", "paris", MISSING, (6, 11)),
        ("x İİ paris", "Paris", MISSING, (5, 10)),
        ("x told us , the US", "US", MISSING, (16, 18)),
        ("x saw Bogota\u0301 .", "Bogotá", MISSING, (6, 13)),
        ("x saw Washington , D.C.", "Washington, D.C.", MISSING, (6, 23)),
        ("x new_york or york", "york", MISSING, (14, 18)),
        ("x 住在北京市", "北京", MISSING, (4, 6)),
        ("x saw Parisians", "Paris", MISSING, MISSING),
        ("x , it's", "S", MISSING, MISSING),
        ("x , y", ",", MISSING, MISSING),
    ],
)
def test_a_span_is_kept_moved_or_missing(text, name, span, expected):
    assert repair_row(text, "x", name, (0, 1), span) == [(0, 1), expected]


def test_of_two_occurrences_the_one_near_the_other_entity_is_taken():
    assert repair_row("Bo left and then Ann met Bo", "Ann", "Bo") == [(17, 20), (25, 27)]


def test_entities_nest_only_if_they_must():
    assert repair_row("New York is not York", "New York", "York") == [(0, 8), (16, 20)]
    assert repair_row("New York is big", "New York", "York") == [(0, 8), (4, 8)]
    assert set(repair_row("Bo begat Bo", "Bo", "Bo")) == {(0, 2), (9, 11)}
