"""Pattern matching. A pattern is tested only on the sentences labelled with its relation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
from numba import njit

from prrl.corpus import ragged
from prrl.corpus.schema import find_indices
from prrl.patterns.language import FEW, GAP, Pattern
from prrl.patterns.masked import MaskedTokens

MAX_FEW_WORDS = 3
_ABSENT, _OPTIONAL, _GAP = -1, -2, -3
_FIRST_WORD = 2  # the ids below are the entities' markers


@dataclass(frozen=True)
class PatternMatches:
    """`rows[p]` are the rows that `patterns[p]` matches."""

    patterns: Sequence[Pattern]
    rows: Sequence[np.ndarray]

    @classmethod
    def from_hits(cls, patterns: Sequence[Pattern], hits: np.ndarray) -> PatternMatches:
        hits = hits[np.argsort(hits[:, 0], kind="stable")]
        ends = np.searchsorted(hits[:, 0], np.arange(len(patterns) + 1))
        return cls(patterns, [hits[start:end, 1] for start, end in pairwise(ends)])

    def compute_logit_shifts(self, count: int, strengths: np.ndarray) -> np.ndarray:
        """Return each of `count` rows' strongest positive match minus its strongest negated match."""
        strongest = np.zeros((2, count))
        for pattern, rows, strength in zip(self.patterns, self.rows, strengths, strict=True):
            side = strongest[int(pattern.negated)]
            side[rows] = np.maximum(side[rows], strength)
        return strongest[0] - strongest[1]


@dataclass(frozen=True)
class CompiledPatterns:
    """Patterns as arrays: p has the steps `offsets[p]` to `offsets[p + 1]`, each a word or a wildcard."""

    words: pa.Array
    steps: np.ndarray
    offsets: np.ndarray
    labels: np.ndarray

    @classmethod
    def compile(cls, patterns: Sequence[Pattern], relations: list[str]) -> CompiledPatterns:
        words = sorted({element for pattern in patterns for element in pattern.elements} - {FEW, GAP})
        codes = {word: [code] for code, word in enumerate(words)} | {
            FEW: [_OPTIONAL] * MAX_FEW_WORDS,
            GAP: [_GAP],
        }
        programs = [[code for element in pattern.elements for code in codes[element]] for pattern in patterns]
        return cls(
            pa.array([word.removeprefix("\\") for word in words], pa.string()),
            np.fromiter(chain.from_iterable(programs), np.int32),
            ragged.compute_offsets(np.fromiter(map(len, programs), np.int64)),
            find_indices(pa.array([pattern.relation for pattern in patterns], pa.string()), relations),
        )

    def find_matches(self, masked: MaskedTokens, labels: np.ndarray) -> np.ndarray:
        """Return (pattern, row) for each match. `labels` gives each sentence's relation."""
        word_ids = find_indices(self.words, masked.words, _ABSENT)
        steps = (
            np.where(self.steps < 0, self.steps, word_ids[self.steps.clip(0)])
            if len(word_ids)
            else self.steps
        )
        by_label = np.argsort(labels, kind="stable")
        ends = labels[by_label].searchsorted(np.stack([self.labels, self.labels + 1], 1))
        return _find_matches(
            steps, np.array(self.offsets), by_label, ends, masked.ids, masked.offsets
        ).reshape(-1, 2)


@njit(cache=True, nogil=True)
def _find_matches(
    steps: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """Pattern p is tested on `rows[ends[p, 0]:ends[p, 1]]`."""
    matches = []
    for pattern in range(len(ends)):
        program = steps[starts[pattern] : starts[pattern + 1]]
        # Word ids follow first occurrence, so the largest is rare and prefilters most sentences.
        rarest, is_possible = _GAP, True
        for element in program:
            rarest, is_possible = max(rarest, element), is_possible and element != _ABSENT
        if not is_possible:
            continue
        active_states = np.empty(len(program) + 1, np.bool_)
        for row in rows[ends[pattern, 0] : ends[pattern, 1]]:
            sentence, seen = ids[offsets[row] : offsets[row + 1]], rarest < 0
            for word in sentence:
                seen |= word == rarest
            if seen and _run_automaton(program, sentence, active_states):
                matches.append(pattern)
                matches.append(row)
    return np.array(matches)


@njit(inline="always")
def _run_automaton(program: np.ndarray, sentence: np.ndarray, active_states: np.ndarray) -> bool:
    """Simulate the pattern's NFA in linear time. State k has matched k elements."""
    active_states[:] = False
    for word in sentence:
        active_states[0] = True
        _skip_wildcards(program, active_states)
        for state in range(len(program), 0, -1):
            element = program[state - 1]
            accepts = element == word or (element == _OPTIONAL and word >= _FIRST_WORD)
            active_states[state] = (active_states[state - 1] and accepts) or (
                active_states[state] and element == _GAP
            )
        _skip_wildcards(program, active_states)
        if active_states[-1]:
            return True
    return False


@njit(inline="always")
def _skip_wildcards(program: np.ndarray, active_states: np.ndarray) -> None:
    for state in range(len(program)):
        if active_states[state] and program[state] < _ABSENT:
            active_states[state + 1] = True
