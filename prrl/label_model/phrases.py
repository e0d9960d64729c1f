"""Hashed n-gram features of a sentence. The entities are masked, as their types would reveal the relation.

Stored selectors depend on the hash values.
"""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numba import njit

from prrl.corpus import ragged
from prrl.corpus.hashes import hash_strings
from prrl.patterns.masked import MaskedTokens
from prrl.utils.random import mix_key

_MAX_DISTANCE = 40  # words further than this from both entities are not read
_WINDOW = 4
_SHORT_GAP, _PHRASE_GAP = 12, 4
_FIXED_FEATURES = 5 + _SHORT_GAP + 4 * (3 + _WINDOW)
_LAYOUT, _ANYWHERE, _BETWEEN, _WHOLE_GAP, _NEIGHBOR, _NGRAM = range(6)
_BOUNDARY = 1


class Phrases(NamedTuple):
    """Sentence i has the distinct features `ids[offsets[i]:offsets[i + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray

    def take(self, rows: np.ndarray) -> Phrases:
        items, offsets = ragged.select_segments(self.offsets, rows)
        return Phrases(self.ids[items], offsets)

    @staticmethod
    def concatenate(parts: list[Phrases]) -> Phrases:
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return Phrases(np.concatenate([part.ids for part in parts]), ragged.compute_offsets(lengths))


def extract_phrases(masked: MaskedTokens) -> Phrases:
    words = hash_strings(pc.replace_substring_regex(masked.words, "[0-9]", "0")).view(np.int64)
    features = np.empty(len(masked.ids) + _FIXED_FEATURES * len(masked.markers), np.int32)
    ends = np.zeros(len(masked.offsets), np.int64)
    # Arrays are allocated here, since numba compiles each NumPy function that a kernel calls.
    hashes = np.empty(np.diff(masked.offsets).max(initial=0) + _FIXED_FEATURES, np.int64)
    seen = np.full((1 << 16, 2), -1, np.int32)
    _extract_phrases(words[masked.ids], masked.offsets, masked.markers, hashes, seen, features, ends)
    return Phrases(features[: ends[-1]].copy(), ends)


@njit(cache=True, nogil=True)
def _extract_phrases(
    words: np.ndarray,
    offsets: np.ndarray,
    markers: np.ndarray,
    hashes: np.ndarray,
    seen: np.ndarray,
    features: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Fill in `features` and `ends`. `seen` has the last (row, feature) of each slot, to skip duplicates."""
    for row in range(len(markers)):
        size = ends[row]
        for index in range(_hash_sentence(words[offsets[row] : offsets[row + 1]], markers[row], hashes)):
            feature, slot = hashes[index] >> 32, hashes[index] & 0xFFFF
            if seen[slot, 0] != row or seen[slot, 1] != feature:
                seen[slot, 0], seen[slot, 1], features[size] = row, feature, feature
                size += 1
        ends[row + 1] = size


@njit
def _hash_sentence(sentence: np.ndarray, markers: np.ndarray, hashes: np.ndarray) -> int:
    """Write the hashes of the sentence's features to `hashes`, and return their count."""
    order = int(markers[0] < markers[1])
    first, last = markers[1 - order], markers[order]
    gap_length = last - first - 1
    distance, lead = int(1.5 * np.log2(gap_length + 1)), min(first, 3)
    values, count = (order, distance, 2 * distance + order, 2 * lead + order), 4
    for kind in range(count):
        hashes[kind] = mix_key(mix_key(_LAYOUT, kind), values[kind])
    for position in range(max(0, first - _MAX_DISTANCE), min(len(sentence), last + _MAX_DISTANCE + 1)):
        if 0 < min(abs(position - first), abs(position - last)) <= _MAX_DISTANCE:
            hashes[count], count = mix_key(_ANYWHERE, sentence[position]), count + 1
    if gap_length <= _SHORT_GAP:
        gap_hash = mix_key(_WHOLE_GAP, order)
        for position in range(first + 1, last):
            hashes[count], count = mix_key(mix_key(_BETWEEN, order), sentence[position]), count + 1
            gap_hash = mix_key(gap_hash, sentence[position])
        if gap_length <= _PHRASE_GAP:
            hashes[count], count = gap_hash, count + 1
    for side in range(4):  # before and after each entity
        neighbor, ngram = mix_key(_NEIGHBOR, 2 * side), mix_key(_NGRAM, 2 * side)
        for length in range(1, _WINDOW + 1):
            position = markers[side // 2] + (2 * (side % 2) - 1) * length
            word = sentence[position] if 0 <= position < len(sentence) else _BOUNDARY
            hashes[count], count = mix_key(neighbor, word), count + 1
            if length < _WINDOW:
                ngram = mix_key(ngram, word)
                hashes[count], count = ngram, count + 1
    return count
