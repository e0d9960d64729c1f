"""Token sequences with each entity replaced by one marker: the input of patterns and text models."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numba import njit

from prrl.corpus.tokens import Tokens

HEAD, TAIL = "{head}", "{tail}"
_MARKER_COUNT = 2


@dataclass(frozen=True)
class MaskedTokens:
    """Sentence i is `ids[offsets[i]:offsets[i + 1]]`, as indices into `words`.

    `markers[i]` holds the token indices of its head and tail markers.
    """

    words: pa.Array
    ids: np.ndarray
    offsets: np.ndarray
    markers: np.ndarray


def mask_entities(tokens: Tokens) -> MaskedTokens:
    """Replace each entity span by its marker. Overlapping entities become two adjacent markers."""
    words = pa.concat_arrays([pa.array([HEAD, TAIL]), tokens.words])
    ids = np.empty(len(tokens.ids) + _MARKER_COUNT * len(tokens), np.int32)
    offsets, markers = np.zeros(len(tokens) + 1, np.int64), np.zeros((len(tokens), _MARKER_COUNT), np.int32)
    _mask_spans(tokens.ids, tokens.offsets, tokens.spans, ids, offsets, markers)
    return MaskedTokens(words, ids[: offsets[-1]], offsets, markers)


@njit(cache=True, nogil=True)
def _mask_spans(
    ids: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
    masked: np.ndarray,
    masked_offsets: np.ndarray,
    markers: np.ndarray,
) -> None:
    size = 0
    for row in range(len(spans)):
        length, span = offsets[row + 1] - offsets[row], spans[row]
        for index in range(length + 1):
            for marker in range(_MARKER_COUNT):
                if index == span[2 * marker]:
                    masked[size], markers[row, marker] = marker, size - masked_offsets[row]
                    size += 1
            if index < length and not (span[0] <= index < span[1] or span[2] <= index < span[3]):
                masked[size] = ids[offsets[row] + index] + _MARKER_COUNT
                size += 1
        masked_offsets[row + 1] = size
