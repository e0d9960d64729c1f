"""Estimates a run's quality from a random sample of judged rows, with 95% confidence intervals."""

from typing import Any

import numpy as np
from scipy.stats import beta

from prrl.corpus.judgments import UNJUDGED
from prrl.evaluation.verdicts import compute_verdict_metrics

type Interval = tuple[float, float]

_TAIL_PROBABILITY = 0.025
_MIN_REGRESSION_ROWS = 30
# Added to both sums of squares, since a sample may contain none of the predictions' rare errors.
_PRIOR_SQUARED_ERROR = 2


def estimate_proportion(
    outcomes: np.ndarray, predictions: np.ndarray | None = None
) -> tuple[float, Interval] | tuple[None, None]:
    """Return the mean of binary `outcomes` and its Clopper-Pearson interval, or Nones for an empty sample.

    `predictions` are the sampled rows' predicted outcomes minus the population's mean prediction. With
    them, the mean is a regression (prediction-powered) estimate, and the interval uses its effective
    sample size.

    >>> mean, (low, high) = estimate_proportion(np.arange(100) < 90)
    >>> mean, round(low, 3), round(high, 3)
    (0.9, 0.824, 0.951)
    """
    if not len(outcomes):
        return None, None
    mean, size = float(outcomes.mean()), float(len(outcomes))
    if predictions is not None and size >= _MIN_REGRESSION_ROWS and predictions.var() > 0:
        slope = np.clip(np.cov(outcomes, predictions, ddof=0)[0, 1] / predictions.var(), 0, 1)
        corrected = outcomes - slope * predictions
        mean = float(np.clip(corrected.mean(), 0, 1))
        total, residual = (size * values.var() + _PRIOR_SQUARED_ERROR for values in (outcomes, corrected))
        size *= total / residual
    successes, failures = mean * size, (1 - mean) * size
    low = beta.ppf(_TAIL_PROBABILITY, successes, failures + 1) if successes else 0
    high = beta.isf(_TAIL_PROBABILITY, successes + 1, failures) if failures else 1
    return mean, (float(low), float(high))


def estimate_quality(
    keep: np.ndarray, scores: np.ndarray, judgments: np.ndarray, *, use_scores: bool
) -> dict[str, Any]:
    """Estimate the metrics of a population of rows, of which a uniform sample is judged.

    Args:
        keep: Each row's verdict.
        scores: Each row's predicted probability that its label is correct.
        judgments: 1 for a correct label, 0 for a wrong one, or UNJUDGED.
        use_scores: Whether the scores of all rows adjust the estimates and narrow the intervals.

    Returns:
        The row counts, `auroc`, and each proportion with its `NAME_interval`. An undefined metric is None.
    """
    judged, correct = judgments != UNJUDGED, judgments == 1

    def estimate(outcomes: np.ndarray, predictions: np.ndarray, rows: np.ndarray | slice) -> tuple[Any, Any]:
        sample, predictions = judged[rows], predictions[rows]
        centered = predictions[sample] - predictions.mean() if use_scores and sample.any() else None
        return estimate_proportion(outcomes[rows][sample], centered)

    estimates = {
        "accuracy": estimate(keep == correct, np.where(keep, scores, 1 - scores), slice(None)),
        "keep_all_accuracy": estimate(correct, scores, slice(None)),
        "precision": estimate(correct, scores, keep),
        "recall": estimate_proportion(keep[correct]),
    }
    has_both_classes = 0 < correct.sum() < judged.sum()
    metrics: dict[str, Any] = {"rows": len(keep), "kept": int(keep.sum()), "judged": int(judged.sum())}
    for name, (mean, interval) in estimates.items():
        metrics |= {name: mean, f"{name}_interval": interval}
    auroc = compute_verdict_metrics(keep, scores, judgments)["auroc"] if has_both_classes else None
    return metrics | {"auroc": auroc}
