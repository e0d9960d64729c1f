"""Held-out ranking metrics of relation extraction, as OpenNRE defines them."""

from dataclasses import dataclass

import numpy as np

RANKS = 100, 200, 300
THRESHOLD = 0.5
_SORT_BLOCK_SIZE = 1 << 21


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """Precision and recall at the first and last rank, and before and after each true positive.

    Recall is constant between those ranks, so omitting the others changes neither the curve nor its area.
    """

    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray, truth: np.ndarray) -> PrecisionRecallCurve:
        """Build the curve from nonnegative `scores` and a boolean `truth` of the same shape."""
        return cls.from_ranks(compute_true_ranks(scores, truth), scores.size, int(truth.sum()))

    @classmethod
    def from_ranks(cls, hits: np.ndarray, candidate_count: int, fact_count: int) -> PrecisionRecallCurve:
        """Build the curve from the ranks of the true candidates. `fact_count` includes unranked facts."""
        ranks = np.unique(np.r_[1, hits - 1, hits, candidate_count].clip(1))
        true_positives = np.searchsorted(hits, ranks, "right")
        return cls(true_positives / ranks, true_positives / max(fact_count, 1))

    @property
    def auc(self) -> float:
        """The trapezoidal area, with no point added at recall 0. It differs from average precision."""
        return float(np.trapezoid(self.precision, self.recall))

    @property
    def max_f1(self) -> float:
        return float(_compute_f1(self.precision, self.recall).max(initial=0))

    def downsample(self, points: int = 1000) -> PrecisionRecallCurve:
        """Downsample to at most `points` points, evenly spaced in recall."""
        kept = np.unique(np.searchsorted(self.recall, np.linspace(0, self.recall[-1], points)))
        return PrecisionRecallCurve(self.precision[kept], self.recall[kept])


@dataclass(frozen=True)
class RelationMetrics:
    """Metrics of one relation. Scores above THRESHOLD count as predictions."""

    relation: str
    facts: int
    predicted: int
    precision: float
    recall: float
    f1: float
    auc: float


@dataclass(frozen=True)
class Metrics:
    """Metrics over all relations but the null relation. `precision_at` omits ranks past the last one."""

    auc: float
    max_f1: float
    micro_f1: float
    macro_f1: float
    precision_at: dict[int, float]
    relations: list[RelationMetrics]
    curve: PrecisionRecallCurve


def compute_ranking_metrics(scores: np.ndarray, truth: np.ndarray, relations: list[str]) -> Metrics:
    """Compute the held-out metrics.

    Args:
        scores: Probabilities with shape [pair, relation], without the null relation.
        truth: Boolean labels. Columns beyond those of `scores` are relations that are never predicted.
        relations: The name of each column of `truth`.
    """
    scored_count = scores.shape[1]
    predicted = np.nonzero(scores > THRESHOLD)
    facts, predictions, hits = (
        np.bincount(indices, minlength=len(relations))
        for indices in (np.nonzero(truth)[1], predicted[1], predicted[1][truth[predicted]])
    )
    ranks = compute_true_ranks(scores, truth[:, :scored_count])
    curve = PrecisionRecallCurve.from_ranks(ranks, scores.size, int(facts.sum()))
    precision, recall = hits / predictions.clip(1), hits / facts.clip(1)
    f1 = _compute_f1(precision, recall)
    aucs = [
        PrecisionRecallCurve.from_scores(scores[:, r], truth[:, r]).auc if r < scored_count else 0.0
        for r in range(len(relations))
    ]
    columns = (column.tolist() for column in (facts, predictions, precision, recall, f1))
    return Metrics(
        auc=curve.auc,
        max_f1=curve.max_f1,
        micro_f1=float(2 * hits.sum() / max(int(facts.sum() + predictions.sum()), 1)),
        macro_f1=float(f1.mean()),
        precision_at={rank: int((ranks <= rank).sum()) / rank for rank in RANKS if rank <= scores.size},
        relations=[RelationMetrics(*row) for row in zip(relations, *columns, aucs, strict=True)],
        curve=curve,
    )


def compute_true_ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the sorted ranks of the true candidates, from 1. Ties are broken by index.

    Candidates are sorted in blocks to bound the memory, since there may be hundreds per pair.

    >>> compute_true_ranks(np.array([0.2, 0.9, 0.2, 0.5]), np.array([False, True, True, False]))
    array([1, 4])
    """
    true_keys = np.sort(_build_sort_keys(scores[truth], np.flatnonzero(truth)))
    ranks, width = np.zeros(len(true_keys), np.int64), scores[:1].size or 1
    step = _SORT_BLOCK_SIZE // width or 1
    for start in range(0, len(scores), step):
        block = scores[start : start + step].ravel()
        keys = np.sort(_build_sort_keys(block, start * width + np.arange(len(block))))
        ranks += np.searchsorted(keys, true_keys, "right")
    return ranks


def _build_sort_keys(probabilities: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Order by descending probability, then position. Nonnegative floats sort like their bit patterns."""
    descending = ~probabilities.astype(np.float32).view(np.uint32)
    return descending.astype(np.uint64) << 32 | positions.astype(np.uint64)


def _compute_f1(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return 2 * precision * recall / (precision + recall + 1e-20)
