import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.extractor.windows import MAX_DISTANCE, crop_windows


def crop_sentence(length, span, context, limit):
    tokens = np.arange(length, dtype=np.int32)
    return crop_windows(tokens, np.array([0, length]), np.array([span], np.int32), context, limit)


def test_crop_keeps_context_outside_and_twice_that_between_entities():
    cropped = crop_sentence(30, [5, 7, 20, 21], 1, 70)
    assert cropped.tokens.tolist() == [4, 5, 6, 7, 8, 18, 19, 20, 21]
    assert (cropped.distances[:, 0] - MAX_DISTANCE).tolist() == [-1, 0, 0, 1, 2, 12, 13, 14, 15]


def test_an_empty_sentence_gets_one_token():
    assert crop_sentence(0, [0, 0, 0, 0], 3, 8).lengths.tolist() == [1]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 200), min_size=4, max_size=4), st.integers(0, 100), st.integers(8, 70))
def test_both_entities_survive_any_limit(numbers, context, limit):
    head, head_length, tail, tail_length = numbers
    cropped = crop_sentence(402, [head, head + head_length + 1, tail, tail + tail_length + 1], context, limit)
    assert len(cropped.tokens) <= limit
    assert (cropped.distances == MAX_DISTANCE).any(0).all()
    assert (np.diff(cropped.tokens) > 0).all()
