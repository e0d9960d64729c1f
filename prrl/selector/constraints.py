"""Posterior constraints from patterns, the judge and answers: shifts of the keep logit, as in Eq. 6."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.matching import PatternMatches

# A Beta prior on a pattern's precision, which the judge and answers update.
_PRIOR_PRECISION, _PRIOR_MATCHES = 0.85, 3
_MAX_PATTERN_WEIGHT = 3


@dataclass(frozen=True)
class Constraints:
    """`pattern_weights[p]` is the size of pattern p's shift, and `shifts` is each row's total."""

    matches: PatternMatches
    pattern_weights: np.ndarray
    answers: SparseLogits
    shifts: np.ndarray


def build_constraints(
    row_count: int,
    matches: PatternMatches,
    pattern_weights: np.ndarray,
    answers: SparseLogits,
    judge_shifts: SparseLogits | None = None,
) -> Constraints:
    """Sum the shifts of the patterns and the judge. An answer replaces both."""
    shifts = matches.compute_logit_shifts(row_count, pattern_weights) + (
        judge_shifts or SparseLogits()
    ).to_dense(row_count)
    shifts[answers.rows] = answers.logits
    return Constraints(matches, pattern_weights, answers, shifts)


def estimate_pattern_weights(row_count: int, matches: PatternMatches, *checks: SparseLogits) -> np.ndarray:
    """Return the logit of each pattern's precision on the checked rows, or 0 if it is mostly wrong."""
    checked = np.full(row_count, np.nan)
    for check in checks:
        checked[check.rows] = expit(check.logits)
    weights = []
    for pattern, rows in zip(matches.patterns, matches.rows, strict=True):
        scores = checked[rows][~np.isnan(checked[rows])]
        correct = (1 - scores if pattern.negated else scores).sum() + _PRIOR_PRECISION * _PRIOR_MATCHES
        weights.append(logit(correct / (len(scores) + _PRIOR_MATCHES)))
    return np.clip(weights, 0, _MAX_PATTERN_WEIGHT)
