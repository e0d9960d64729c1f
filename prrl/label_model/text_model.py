"""Logistic regression on hashed phrases, always out of fold.

One table holds every fold's weights side by side, so one pass trains them all. A sentence is scored by the
fold that never saw its entity pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.optimize import brentq

from prrl.distributed.exchange import run_on_worker, submit_group
from prrl.distributed.worker_group import ObjectRef, WorkerGroup
from prrl.label_model.phrases import Phrases

FOLDS = 8
# One process trains a model, so its time and memory are capped.
MAX_EXAMPLES = 1 << 20
_SHARED = -1


class Examples(NamedTuple):
    """Weighted soft targets for (row, relation) pairs. The relation need not be the row's label."""

    rows: np.ndarray
    relations: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def subsample(self, limit: int, seed: int) -> Examples:
        """Sample down the largest relations until about `limit` examples remain."""
        chosen = sample_relations(self.relations, limit, seed)
        return Examples(*(column[chosen] for column in self))


def sample_relations(relations: np.ndarray, limit: int, seed: int) -> np.ndarray | slice:
    """Return an index of about `limit` items, which samples down the largest relations."""
    if len(relations) <= limit:
        return slice(None)
    counts = np.bincount(relations)
    quota = brentq(lambda quota: np.minimum(counts, quota).sum() - limit, 0, counts.max())
    return np.flatnonzero(np.random.default_rng(seed).random(len(relations)) * counts[relations] < quota)


@dataclass(frozen=True)
class TextModel:
    """Each phrase has a weight for each relation and, if `shared`, one more for all relations."""

    table: np.ndarray  # [slot, fold], rounded to float16, in which it is stored
    shared: bool

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.table.astype(np.float32, copy=False)  # numba has no float16

    def score_phrases(self, phrases: Phrases, pair_keys: np.ndarray, relations: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(pair_keys))
        _score_rows(
            phrases, pair_keys % FOLDS, relations.astype(np.int64), self._weights, self.shared, scores
        )
        return scores


def fit_text_model(
    fetch_phrases: Callable[[np.ndarray], WorkerGroup[Phrases]],
    pair_keys: np.ndarray,
    examples: Examples,
    seed: int,
    *,
    shared: bool,
    learning_rate: float,
    epochs: int,
) -> TextModel:
    """Train on one worker, which fetches the examples' phrases from the others."""
    examples, is_used = examples.subsample(MAX_EXAMPLES, seed), np.zeros(len(pair_keys), bool)
    is_used[examples.rows] = True
    parts = fetch_phrases(np.flatnonzero(is_used))
    arguments = submit_group(parts), pair_keys[is_used], examples, seed, shared, learning_rate, epochs
    return run_on_worker(parts, _train_model, *arguments)


def _train_model(
    parts: ObjectRef[list[Phrases]],
    pair_keys: np.ndarray,
    examples: Examples,
    seed: int,
    shared: bool,
    learning_rate: float,
    epochs: int,
) -> TextModel:
    phrases = Phrases.concatenate(parts.get())
    examples = examples._replace(rows=np.unique(examples.rows, return_inverse=True)[1])
    folds, row_count = pair_keys % FOLDS, len(pair_keys)
    slots = 2 ** int(np.ceil(np.log2(max(2**12, min(128 * row_count, max(2**19, 4 * row_count))))))
    table = _allocate_table(slots)
    generator = np.random.default_rng(seed)
    for _ in range(epochs):
        order = generator.permutation(len(examples.rows))
        shuffled = Examples(
            *(column[order].astype(kind) for column, kind in zip(examples, "qqff", strict=True))
        )
        _train_epoch(phrases, folds, shuffled, table, shared, learning_rate)
    return TextModel(table[:, 0].astype(np.float16), shared)


def _allocate_table(slots: int) -> np.ndarray:
    """[slot, 2, fold]: the weights, and Adagrad's sums of squares. Each slot fills one cache line."""
    floats = np.zeros((slots + 1) * 2 * FOLDS, np.float32)
    table = floats[-floats.ctypes.data % 64 // 4 :][: slots * 2 * FOLDS].reshape(slots, 2, FOLDS)
    table[:, 1] = 0.05
    return table


@njit(inline="always")
def _get_slot(feature: int, relation: int, slots: int) -> np.uint64:
    return np.uint64((feature + (relation + 1) * 100_003) & (slots - 1))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _train_epoch(
    phrases: Phrases,
    folds: np.ndarray,
    examples: Examples,
    table: np.ndarray,
    shared: bool,
    learning_rate: float,
) -> None:
    step = np.float32(learning_rate)
    logits, gradients = np.empty(FOLDS, np.float32), np.empty(FOLDS, np.float32)
    for number, row in enumerate(examples.rows):
        features = phrases.ids[phrases.offsets[row] : phrases.offsets[row + 1]]
        scale, relations = np.float32(len(features) ** -0.5), (examples.relations[number], _SHARED)
        logits[:] = 0
        for part in range(1 + shared):
            for feature in features:
                slot = _get_slot(feature, relations[part], len(table))
                for fold in range(FOLDS):
                    logits[fold] += table[slot, 0, fold]
        for fold in range(FOLDS):
            error = examples.targets[number] - 1 / (1 + np.exp(-scale * logits[fold]))
            gradients[fold] = examples.weights[number] * error * scale * (fold != folds[row])
        for part in range(1 + shared):
            for feature in features:
                slot = _get_slot(feature, relations[part], len(table))
                for fold in range(table.shape[2]):  # a constant count would not be vectorised
                    squares = table[slot, 1, fold] + gradients[fold] * gradients[fold]
                    table[slot, 1, fold] = squares
                    table[slot, 0, fold] += step * gradients[fold] / np.sqrt(squares)


@njit(cache=True, nogil=True)
def _score_rows(
    phrases: Phrases,
    folds: np.ndarray,
    relations: np.ndarray,
    table: np.ndarray,
    shared: bool,
    scores: np.ndarray,
) -> None:
    for row in range(len(folds)):
        features = phrases.ids[phrases.offsets[row] : phrases.offsets[row + 1]]
        for feature in features:
            scores[row] += table[_get_slot(feature, relations[row], len(table)), folds[row]]
            if shared:
                scores[row] += table[_get_slot(feature, _SHARED, len(table)), folds[row]]
        scores[row] /= np.sqrt(len(features))
