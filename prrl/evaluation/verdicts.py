"""Scores verdicts against reference judgments."""

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score

from prrl.corpus.judgments import UNJUDGED


def compute_verdict_metrics(keep: np.ndarray, scores: np.ndarray, judgments: np.ndarray) -> dict[str, float]:
    """Over the judged rows. Noise F1 takes "the label is wrong" as the positive class.

    >>> keep, scores = np.array([1, 1, 0, 0], bool), np.array([0.9, 0.6, 0.4, 0.1])
    >>> compute_verdict_metrics(keep, scores, np.array([1, 0, 1, -1]))
    {'auroc': 0.5, 'accuracy': 0.3333333333333333, 'noise_f1': 0.0}
    """
    judged = judgments != UNJUDGED
    keep, right = keep[judged], judgments[judged] == 1
    return {
        "auroc": float(roc_auc_score(right, scores[judged])) if 0 < right.mean() < 1 else np.nan,
        "accuracy": float((keep == right).mean()),
        "noise_f1": float(f1_score(~right, ~keep, zero_division=0)),
    }


def compute_calibration_error(scores: np.ndarray, judgments: np.ndarray, bin_count: int = 10) -> float:
    """The expected calibration error over the judged rows, in bins of equal width.

    >>> compute_calibration_error(np.array([0.75, 0.75, 0.25, 0.25]), np.array([1, 1, 1, 0]))
    0.25
    """
    scores, labels = scores[judgments != UNJUDGED], judgments[judgments != UNJUDGED]
    bins = np.minimum(scores * bin_count, bin_count - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores - labels)).sum() / len(scores))
