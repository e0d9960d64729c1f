"""Logits on a subset of the rows."""

from dataclasses import dataclass, field

import numpy as np

_ANSWER_LOGIT = 30.0


@dataclass(frozen=True)
class SparseLogits:
    """The logits, from the judge or from the user, that the labels of `rows` are right."""

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    logits: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_answers(cls, rows: np.ndarray, correct: np.ndarray) -> SparseLogits:
        return cls(rows, np.where(correct, _ANSWER_LOGIT, -_ANSWER_LOGIT))

    @property
    def has_both_classes(self) -> bool:
        """Whether a model can be fitted to these. A list of errors alone is a biased sample."""
        minority_count = min(np.count_nonzero(self.logits > 0), np.count_nonzero(self.logits < 0))
        return int(minority_count) >= max(2, 0.1 * len(self.rows))

    def concatenate(self, other: SparseLogits) -> SparseLogits:
        return SparseLogits(np.r_[self.rows, other.rows], np.r_[self.logits, other.logits])

    def filter_rows(self, mask: np.ndarray) -> SparseLogits:
        return SparseLogits(self.rows[mask[self.rows]], self.logits[mask[self.rows]])

    def to_dense(self, row_count: int) -> np.ndarray:
        return np.bincount(self.rows, self.logits, row_count).astype(float)
