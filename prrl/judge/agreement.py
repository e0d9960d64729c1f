"""Tests, without labels, whether an external judge's answers carry information."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, xlogy

# The label model's logits may be off by a scale and a shift, with these standard deviations.
_SCALE_STD, _SHIFT_STD = 0.25, 1.5
_ACCURACY_BOUNDS = 0.8, 0.99
_MAX_UNANIMOUS_ANSWERS = 19


def add_answer_noise(probabilities: np.ndarray, accuracy: float) -> np.ndarray:
    """Return the probabilities of yes after answers are flipped with probability `1 - accuracy`."""
    return 0.5 + (2 * accuracy - 1) * (probabilities - 0.5)


def compute_log_bayes_factor(logits: np.ndarray, rows: np.ndarray, answers: np.ndarray) -> float:
    """Compare a judge that mostly knows the truth with one that says yes at a fixed rate.

    Args:
        logits: The label model's logits before any answer.
        rows: The answered rows.
        answers: Their probabilities of yes.

    Returns:
        The log ratio of the two models' maximum posterior densities. It is positive if the first fits better.
    """
    if not len(rows):
        return 0.0
    if len(rows) > _MAX_UNANIMOUS_ANSWERS and len(np.unique(answers > 0.5)) == 1:
        return -np.inf

    def compute_cross_entropy(predicted: np.ndarray) -> float:
        return -(xlogy(answers, predicted) + xlogy(1 - answers, 1 - predicted)).sum()

    def compute_loss(parameters: np.ndarray) -> float:
        scale, shift, accuracy = parameters
        penalty = ((scale - 1) / _SCALE_STD) ** 2 / 2 + (shift / _SHIFT_STD) ** 2 / 2
        return (
            compute_cross_entropy(add_answer_noise(expit(scale * logits[rows] + shift), accuracy)) + penalty
        )

    fitted = minimize(compute_loss, [1, 0, 0.9], bounds=[(0, None), (None, None), _ACCURACY_BOUNDS])
    return compute_cross_entropy(answers.mean()) - fitted.fun
