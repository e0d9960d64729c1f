"""Estimates, from the corpus alone, how far repeated mentions of a pair are noise."""

import numpy as np

from prrl.label_model.sentences import Sentences

_PRIOR_BAGS = 100  # a relation's correlation is shrunk toward the corpus's by this many bags
MAX_REDUNDANCY = 3.0
_FULL_DILUTION = 0.08  # in a large corpus, a negligible correlation is significant too


def estimate_dilution(sentences: Sentences, typicality: np.ndarray) -> np.ndarray:
    """For each relation, the correlation of small bags with typical wording, or 0 if it is negative."""
    moments = _compute_moments(sentences, typicality)
    bag_counts = sentences.sum_by_relation(rows=sentences.bags.first_rows)
    weight = bag_counts / (bag_counts + _PRIOR_BAGS)
    return (weight * _correlate(moments) + (1 - weight) * _correlate(moments.sum(1))).clip(0)


def estimate_redundancy(sentences: Sentences, typicality: np.ndarray) -> float:
    """The mean log bag size, or 0 unless large bags are significantly less typical."""
    correlation = _correlate(_compute_moments(sentences, typicality).sum(1))
    z_score = correlation * len(sentences.claims) ** 0.5
    mean_log_size = min(np.log(sentences.bag_sizes[sentences.claims]).mean(), MAX_REDUNDANCY)
    return float(mean_log_size * np.clip(min(z_score - 2, correlation / _FULL_DILUTION), 0, 1))


def _compute_moments(sentences: Sentences, typicality: np.ndarray) -> np.ndarray:
    """[3, relation]: the covariance and the variances of typicality and negative log bag size."""
    first, second = (
        sentences.center_by_relation(values) * (sentences.labels > 0)
        for values in (typicality, -np.log(sentences.bag_sizes))
    )
    return np.stack([sentences.sum_by_relation(terms) for terms in (first * second, first**2, second**2)])


def _correlate(moments: np.ndarray) -> np.ndarray:
    return moments[0] / np.sqrt(moments[1] * moments[2] + 1e-9)
