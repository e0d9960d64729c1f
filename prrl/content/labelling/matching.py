"""The exact match pipeline: vectorized search for values in one shard of the texts."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np

from prrl.content.columns import (
    compute_run_positions,
    create_code_table,
    encode_values,
    expand_ranges,
    is_member,
    sort_unique,
    split_sorted,
)
from prrl.content.labelling.spellings import MAX_ENDING, Phrase, find_stem_range
from prrl.content.labelling.tokens import Tokens
from prrl.corpus import ragged

MENTION = np.dtype([("query", "i8"), ("start", "i8"), ("end", "i8"), ("kind", "i1"), ("coverage", "f4")])
"""A token span that matches a query, and the fraction of the value's words that it contains."""

_MAX_APPROXIMATE_WORDS = 24  # longer values are prose, for which a partial match is no evidence
_MAX_GAP = 2  # maximum number of other words between two words of a value
_BLOCK_HITS = 1 << 20  # bounds memory
_MAX_MENTIONS = 50  # of one spelling in one text


class MatchKind(IntEnum):
    EXACT = 0
    INFLECTED = 1
    PARTIAL = 2
    LEARNED = 3


class ValueQueries(NamedTuple):
    """Query q searches text `text[q]` for value `value[q]`."""

    text: np.ndarray
    value: np.ndarray


def find_phrases(
    tokens: Tokens, queries: ValueQueries, spellings: Sequence[Sequence[Phrase]], kind: MatchKind
) -> np.ndarray:
    """Find every verbatim occurrence of one of a value's spellings."""
    codes = {word: code for code, word in enumerate(tokens.vocabulary)}
    is_in_vocabulary = set(codes).issuperset
    spellings = [[*filter(is_in_vocabulary, phrases)] for phrases in spellings]
    query, phrase = _expand_items(queries.value, spellings)
    lengths = np.fromiter(map(len, chain(*spellings)), np.int64)
    words, first = encode_values(chain.from_iterable(chain(*spellings)), codes), np.cumsum(lengths) - lengths

    # Start from each phrase's rarest word, then check the others.
    rarest = np.lexsort((np.bincount(tokens.word)[words], np.repeat(first, lengths)))[first]
    text, anchor, found = queries.text[query], words[rarest][phrase], []
    for row, position in WordIndex(tokens).find_hits(query, text, anchor, anchor + 1):
        start, length = position - (rarest - first)[phrase[row]], lengths[phrase[row]]
        matches = (start >= tokens.offsets[text[row]]) & (start + length <= tokens.offsets[text[row] + 1])
        pending, offset = np.flatnonzero(matches), 0
        while len(pending):
            expected = words[first[phrase[row[pending]]] + offset]
            matches[pending] = tokens.word[start[pending] + offset] == expected
            offset += 1
            pending = pending[matches[pending] & (length[pending] > offset)]
        kept = np.flatnonzero(matches)[compute_run_positions(row[matches]) < _MAX_MENTIONS]
        found.append(_build_mentions(query[row[kept]], start[kept], (start + length)[kept], kind, 1))
    return np.concatenate(found)


def find_approximate_matches(
    tokens: Tokens,
    queries: ValueQueries,
    value_words: Sequence[Phrase],
    required_words: Sequence[str],
    rarity: Mapping[str, float],
    min_coverage: float,
    exact: np.ndarray,
) -> np.ndarray:
    """Find runs of tokens, outside `exact` matches, with `min_coverage` of a value's words in any form.

    A run must contain the value's entry of `required_words`, unless that is "".
    """
    value_words = [
        (*dict.fromkeys(words),) if len(words) <= _MAX_APPROXIMATE_WORDS else () for words in value_words
    ]
    owner, codes = np.repeat(np.arange(len(value_words)), [*map(len, value_words)]), create_code_table()
    code = encode_values(chain.from_iterable(value_words), codes)
    satisfies = np.array(
        [need in ("", w) for need, words in zip(required_words, value_words, strict=True) for w in words],
        bool,
    )
    weight = np.array([rarity[word] for word in codes])[code]
    weight /= np.bincount(owner, weight)[owner]
    stems = np.array([find_stem_range(word, tokens.vocabulary) for word in codes], np.int64)
    low, high = stems.reshape(-1, 2)[code].T
    longest = np.fromiter(map(len, codes), np.int64)[code] + MAX_ENDING
    token_lengths = np.fromiter(map(len, tokens.vocabulary), np.int64)[tokens.word]
    index, size = WordIndex(tokens, _MAX_MENTIONS), len(tokens.word)
    span, matched = expand_ranges(exact["start"], exact["end"])
    matched += exact["query"][span] * size

    def find_unmatched_hits(query: np.ndarray, word: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        for row, position in index.find_hits(query, queries.text[query], low[word], high[word]):
            key = query[row] * size + position
            kept = np.flatnonzero((token_lengths[position] <= longest[word[row]]) & ~is_member(key, matched))
            kept = kept[np.argsort(key[kept], kind="stable")]
            yield query[row[kept]], word[row[kept]], position[kept]

    # Most queries have no hit on any word that a match needs, and are dropped early.
    query_index, words = _expand_items(queries.value, value_words)
    is_cue = _mark_cue_words(owner, weight, min_coverage)[words]
    cue_hits = find_unmatched_hits(query_index[is_cue], words[is_cue])
    promising = is_member(query_index, np.concatenate([hits[0] for hits in cue_hits]))
    found = []
    for query, word, position in find_unmatched_hits(query_index[promising], words[promising]):
        starts = _find_run_starts(query, position, query * len(weight) + word)
        coverage, end = np.add.reduceat(weight[word], starts), np.maximum.reduceat(position, starts) + 1
        kind = np.where(coverage > 0.999, MatchKind.INFLECTED, MatchKind.PARTIAL)
        mentions = _build_mentions(query[starts], position[starts], end, kind, coverage)
        has_required = np.logical_or.reduceat(satisfies[word], starts)
        found.append(mentions[has_required & (coverage >= min_coverage - 1e-9)])
    return np.concatenate(found)


def _mark_cue_words(owner: np.ndarray, weight: np.ndarray, min_coverage: float) -> np.ndarray:
    """Mark all but each value's lightest words, whose total weight is below `min_coverage`."""
    order = np.lexsort((weight, owner))
    cumulative = np.cumsum(weight[order])
    cumulative -= (cumulative - weight[order])[np.searchsorted(owner, owner)]
    return (cumulative >= min_coverage - 1e-6)[np.argsort(order)]


def _expand_items(value: np.ndarray, items: Sequence[Sequence[object]]) -> tuple[np.ndarray, np.ndarray]:
    """Pair each query with the flat index of each item of its value."""
    item, offsets = ragged.select_segments(np.cumsum([0, *map(len, items)]), value)
    return ragged.get_segment_ids(offsets), item


def _find_run_starts(query: np.ndarray, position: np.ndarray, word: np.ndarray) -> np.ndarray:
    """Return the start of each run of hits. A run ends with its query, at a gap, or at a repeated word."""
    size = len(position)
    is_start = (np.diff(query, prepend=-1) != 0) | (np.diff(position, prepend=0) > _MAX_GAP + 1)
    is_start = np.append(is_start, True)
    run_limit = np.where(is_start[1:], np.arange(1, size + 1), size)  # the first hit outside each hit's run
    order = np.argsort(word, kind="stable")
    repeated = np.flatnonzero(np.diff(word[order]) == 0)
    run_limit[order[repeated]] = np.minimum(run_limit[order[repeated]], order[repeated + 1])
    next_run = np.minimum.accumulate(run_limit[::-1])[::-1]
    starts = np.flatnonzero(is_start[:-1])
    while len(starts := next_run[starts][~is_start[next_run[starts]]]):
        is_start[starts] = True
    return np.flatnonzero(is_start[:-1])


def _build_mentions(*columns: np.ndarray | int) -> np.ndarray:
    return np.asarray(np.rec.fromarrays(np.broadcast_arrays(*columns), MENTION))


class WordIndex:
    """Token indices sorted by (text, word), so that a word's or a stem's tokens are contiguous."""

    def __init__(self, tokens: Tokens, max_occurrences: int | None = None) -> None:
        """Index at most `max_occurrences` tokens of one word in one text."""
        self._vocabulary_size = len(tokens.vocabulary)
        keys = tokens.text * self._vocabulary_size + tokens.word
        self._positions = np.argsort(keys, kind="stable")
        if max_occurrences:
            self._positions = self._positions[compute_run_positions(keys[self._positions]) < max_occurrences]
        self._keys = keys[self._positions]

    def find_hits(
        self, query: np.ndarray, text: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield blocks of (row, token index) for the tokens of `text[row]` with a word in `[low, high)`.

        The rows of one query must be contiguous, and stay in one block.
        """
        base = text.astype(np.int64) * self._vocabulary_size
        first, end = np.searchsorted(self._keys, base + low), np.searchsorted(self._keys, base + high)
        filled = np.cumsum(end - first) // _BLOCK_HITS
        cuts = sort_unique(query[np.flatnonzero(np.diff(filled)) + 1]).tolist()
        for block in split_sorted(query, [0, *cuts, query.max(initial=0) + 1]):
            row, hit = expand_ranges(first[block], end[block])
            yield row + block.start, self._positions[hit]
