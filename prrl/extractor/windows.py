"""Encoder inputs: the tokens near the two entities, and their distances to each."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from prrl.corpus import ragged

UNKNOWN_WORD = 0
MAX_DISTANCE = 60
DISTANCE_COUNT = 2 * MAX_DISTANCE + 1


@dataclass(frozen=True)
class Windows:
    """Sentence i is `features[offsets[i]:offsets[i + 1]]`: rows of (token, head distance, tail distance).

    Distances are offset by MAX_DISTANCE, which is therefore the value for the tokens of the entity.
    """

    features: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> np.ndarray:
        return self.features[:, 0]

    @property
    def distances(self) -> np.ndarray:
        return self.features[:, 1:]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take(self, rows: np.ndarray) -> Windows:
        indices, offsets = ragged.select_segments(self.offsets, rows)
        return Windows(self.features[indices], offsets)


def crop_windows(
    tokens: np.ndarray, offsets: np.ndarray, spans: np.ndarray, context: int, limit: int
) -> Windows:
    """Keep both entities and up to `limit` tokens in all. Distances refer to the uncropped sentence."""
    return Windows(*_crop_sentences(tokens, offsets, spans, context, limit))


@njit(cache=True, nogil=True)
def _crop_sentences(
    tokens: np.ndarray, offsets: np.ndarray, spans: np.ndarray, context: int, max_tokens: int
) -> tuple[np.ndarray, np.ndarray]:
    features = np.empty((min(len(tokens), len(spans) * max_tokens) + len(spans), 3), np.int32)
    kept_offsets = np.zeros(len(offsets), np.int64)
    size = 0
    for row in range(len(spans)):
        positions = _select_positions(offsets[row + 1] - offsets[row], spans[row], context, max_tokens)
        for position in positions:
            features[size, 0] = tokens[offsets[row] + position]
            features[size, 1] = _encode_distance(_compute_distance(position, spans[row, 0], spans[row, 1]))
            features[size, 2] = _encode_distance(_compute_distance(position, spans[row, 2], spans[row, 3]))
            size += 1
        if len(positions) == 0:  # encoders require at least one token
            features[size] = UNKNOWN_WORD, MAX_DISTANCE, MAX_DISTANCE
            size += 1
        kept_offsets[row + 1] = size
    return features[:size].copy(), kept_offsets


@njit(cache=True)
def _select_positions(length: int, span: np.ndarray, context: int, max_tokens: int) -> np.ndarray:
    costs = np.empty(length, np.int64)
    for position in range(length):
        to_head = _compute_distance(position, span[0], span[1])
        to_tail = _compute_distance(position, span[2], span[3])
        nearest = min(abs(to_head), abs(to_tail))
        if nearest == 0:  # a long entity can lose any token but its first
            costs[position] = -1 if position == span[0] or position == span[2] else min(2 * context, 2)
        else:
            costs[position] = nearest if to_head * to_tail < 0 else 2 * nearest
    positions = np.flatnonzero(costs <= 2 * context)
    if len(positions) > max_tokens:
        positions = np.sort(positions[np.argsort(costs[positions], kind="mergesort")[:max_tokens]])
    return positions


@njit(inline="always")
def _compute_distance(position: int, start: int, end: int) -> int:
    return position - start if position < start else max(0, position - end + 1)


@njit(inline="always")
def _encode_distance(distance: int) -> int:
    return max(-MAX_DISTANCE, min(MAX_DISTANCE, distance)) + MAX_DISTANCE
