"""Checks entity spans against entity names, and repairs those that are wrong or missing.

Spans are arrays of shape (rows, 2, 2): head and tail, start and end, in characters.
"""

from itertools import product
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from prrl.corpus.characters import LETTER, SPACE, decode_character, get_character_classes
from prrl.corpus.names import Span, find_name
from prrl.corpus.schema import get_utf8_buffers

# A span holds the name, holds other whole words, seems shifted, or is empty or out of range.
EXACT, OTHER_MENTION, MISALIGNED, MISSING = range(4)


def classify_spans(text: pa.LargeStringArray, names: pa.LargeStringArray, spans: np.ndarray) -> np.ndarray:
    """Return EXACT, OTHER_MENTION, MISALIGNED or MISSING for each span of one role."""
    buffers = *get_utf8_buffers(text), *get_utf8_buffers(names)
    classes = np.full(len(spans), MISSING, np.uint8)
    _classify_spans(*buffers, np.ascontiguousarray(spans), get_character_classes(), classes)
    return classes


def normalize_text(
    text: pa.LargeStringArray, heads: pa.LargeStringArray, tails: pa.LargeStringArray, spans: np.ndarray
) -> tuple[pa.LargeStringArray, np.ndarray]:
    """Return the text in NFC, and the spans adjusted to it.

    Spans that fit better unadjusted are kept: they were counted before a tool decomposed the text.
    """
    non_ascii = np.flatnonzero(pc.invert(pc.string_is_ascii(text)))
    before = text.take(non_ascii)
    after = pc.utf8_normalize(before, "NFC")
    changed = pc.not_equal(before, after)
    if not len(rows := non_ascii[np.asarray(changed)]):
        return text, spans
    before, after, adjusted = before.filter(changed), after.filter(changed), spans[rows]
    for sentence, offsets in zip(before.to_pylist(), adjusted.reshape(-1, 4), strict=True):
        offsets[:] = [len(normalize("NFC", sentence[:i])) if 0 < i <= len(sentence) else i for i in offsets]
    original_cost, adjusted_cost = (
        _classify_pairs(after, heads.take(rows), tails.take(rows), candidate).sum(axis=1)
        for candidate in (spans[rows], adjusted)
    )
    spans = spans.copy()
    spans[rows] = np.where((original_cost < adjusted_cost)[:, None, None], spans[rows], adjusted)
    return pc.replace_with_mask(text, np.isin(np.arange(len(text)), rows), after), spans


def repair_spans(
    text: pa.LargeStringArray, heads: pa.LargeStringArray, tails: pa.LargeStringArray, spans: np.ndarray
) -> np.ndarray:
    """Move each misaligned span to the nearest occurrence of its name, if there is one.

    An entity without a span takes the occurrence closest to the other entity, without overlap if possible.
    """
    kinds = _classify_pairs(text, heads, tails, spans)
    rows = np.flatnonzero((kinds >= MISALIGNED).any(axis=1))
    strings = (column.take(rows).to_pylist() for column in (text, heads, tails))
    invalid_rows = zip(*strings, spans[rows].tolist(), kinds[rows].tolist(), strict=True)
    found = [
        _find_closest_pair(
            _list_candidates(sentence, head, span[0], kind[0]),
            _list_candidates(sentence, tail, span[1], kind[1]),
        )
        for sentence, head, tail, span, kind in invalid_rows
    ]
    repaired = spans.copy()
    repaired[rows] = np.reshape(found, (-1, 2, 2))
    return repaired


def _classify_pairs(text: pa.Array, heads: pa.Array, tails: pa.Array, spans: np.ndarray) -> np.ndarray:
    return np.c_[classify_spans(text, heads, spans[:, 0]), classify_spans(text, tails, spans[:, 1])]


def _list_candidates(sentence: str, name: str, span: Span, kind: int) -> list[Span]:
    matches = find_name(sentence, name) if kind >= MISALIGNED else []
    if not matches:
        return [(-1, -1) if kind == MISSING else span]
    return matches if kind == MISSING else [min(matches, key=lambda match: abs(match[0] - span[0]))]


def _find_closest_pair(heads: list[Span], tails: list[Span]) -> tuple[Span, Span]:
    if len(heads) == len(tails) == 1:
        return heads[0], tails[0]
    return min(product(heads, tails), key=_measure_gap)


def _measure_gap(pair: tuple[Span, Span]) -> tuple[bool, int]:
    head, tail = pair
    gap = max(head[0] - tail[1], tail[0] - head[1])
    return gap < 0, gap


@njit(cache=True, nogil=True)
def _classify_spans(
    text_offsets: np.ndarray,
    text: np.ndarray,
    name_offsets: np.ndarray,
    names: np.ndarray,
    spans: np.ndarray,
    kinds: np.ndarray,
    classes: np.ndarray,
) -> None:
    for row in range(len(spans)):
        sentence, name = (
            text[text_offsets[row] : text_offsets[row + 1]],
            names[name_offsets[row] : name_offsets[row + 1]],
        )
        if not 0 <= spans[row, 0] < spans[row, 1]:
            continue
        start, before = _skip_characters(sentence, 0, spans[row, 0], kinds)
        end, last = _skip_characters(sentence, start, spans[row, 1] - spans[row, 0], kinds)
        if end > len(sentence):
            continue
        if _equals_ignoring_case(sentence[start:end], name):
            classes[row] = EXACT
            continue
        first = decode_character(sentence, start, kinds)[1]
        after = decode_character(sentence, end, kinds)[1] if end < len(sentence) else SPACE
        cuts_word = first == SPACE or last == SPACE or before == first == LETTER or last == after == LETTER
        # A shifted span keeps the name's length, which reveals it even where it fits other words.
        same_length = _skip_characters(name, 0, spans[row, 1] - spans[row, 0], kinds)[0] == len(name)
        classes[row] = MISALIGNED if cuts_word or same_length else OTHER_MENTION


@njit(inline="always")
def _skip_characters(text: np.ndarray, index: int, characters: int, kinds: np.ndarray) -> tuple[int, int]:
    """Return the offset after `characters` (past the end if there are too few), and the last one's kind."""
    kind = SPACE
    for _ in range(characters):
        if index >= len(text):
            return len(text) + 1, SPACE
        width, kind = decode_character(text, index, kinds)
        index += width
    return index, kind


@njit(inline="always")
def _equals_ignoring_case(first: np.ndarray, second: np.ndarray) -> bool:
    if len(first) != len(second):
        return False
    for index in range(len(first)):
        if first[index] != second[index] and (
            first[index] >= 0x80 or first[index] | 0x20 != second[index] | 0x20
        ):
            return False
    return True
