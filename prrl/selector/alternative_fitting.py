"""Fits the alternatives of a corpus, and calibrates them with a part of the judge's budget."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from prrl.judge.active_sampling import Judgments
from prrl.judge.cache import CachedJudge
from prrl.judge.calibration import Calibration
from prrl.judge.hypotheses import reverse_template
from prrl.judge.premises import build_premises
from prrl.label_model.relation_model import Candidates
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.selector.alternatives import AlternativeModel, Alternatives
from prrl.utils.random import derive_key

_MAX_BUDGET_FRACTION, _SUGGESTION_BUDGET_FRACTION = 0.2, 0.05
_RANDOM_FRACTION = 0.4  # of a group's queries; the others go to its likeliest rows
_MIN_QUERIES = 15  # for a group that has more rows
_FEATURE_WEIGHTS = np.array([0.3, 0.35, 1.0, 0.0])
_JUDGE_WEIGHT, _MAX_JUDGE_LOGIT = 0.35, 6.0
_L2_PENALTIES = np.diag([10.0, 10.0, 10.0, 0.0])
_MIN_BIASES = -1.0, 0.0  # by group; a suggestion does less harm than a dropped row
# How often a false and a true candidate reach the median logit of the correct rows, relative to those rows.
_FALSE_RATE, _TRUE_RATE = 0.1, 0.9
_MAX_JUDGE_PRECISION = 0.85


def count_reserved_queries(sentences: Sentences, budget: int) -> int:
    """Return the part of the judge's `budget` to leave for `fit_alternatives`."""
    null_count = len(sentences) - len(sentences.claims)
    return int(min(null_count + _SUGGESTION_BUDGET_FRACTION * budget, _MAX_BUDGET_FRACTION * budget))


def fit_alternatives(
    sentences: Sentences,
    logits: np.ndarray,
    seed: int,
    judge: CachedJudge | None = None,
    judgments: Judgments | None = None,
) -> Alternatives:
    """Find each row's alternative, and its probability.

    Args:
        sentences: The corpus.
        logits: That each row's label is correct. Those of the null relation are ignored.
        seed: Of the samples.
        judge: Scores some null-relation and dropped rows, with at most a fifth of its budget.
        judgments: What the judge said about the rows' own labels.

    Returns:
        The alternatives, with their model.
    """
    model, candidates = AlternativeModel.fit(sentences, logits, seed)
    if not (judge and judgments and len((correct := judgments.scores.filter_rows(logits >= 0)).rows)):
        return model.predict(sentences, candidates)

    is_trusted = sentences.sum_by_relation(rows=judgments.scores.rows) > 0
    null_rows, dropped_rows = (
        np.flatnonzero(mask & is_trusted[candidates.labels])
        for mask in (sentences.labels == 0, (sentences.labels > 0) & (logits < 0))
    )
    budget = min(judge.remaining_budget, int(_MAX_BUDGET_FRACTION * judge.budget))
    null_count = min(len(null_rows), budget - min(len(dropped_rows), budget // 4))
    generator = np.random.default_rng(derive_key(seed, "alternatives"))
    is_judged, weights, residuals = model.is_judged.copy(), model.weights.copy(), model.residuals
    for group, (pool, count) in enumerate([(null_rows, null_count), (dropped_rows, budget - null_count)]):
        if not len(pool) or count < min(len(pool), _MIN_QUERIES):
            continue
        pool, sample_size = generator.permutation(pool), int(_RANDOM_FRACTION * count)
        if len(pool) <= count:
            sample_size = len(pool)
        sample, others = np.split(pool, [sample_size])
        priors = model.build_features(candidates, others) @ _FEATURE_WEIGHTS
        if len(others):
            others = others[np.argpartition(-priors, count - sample_size)]
        pool = np.r_[sample, others]
        judged = _judge_candidates(judge, judgments.calibrations, sentences, candidates, pool[:count])
        prevalence = estimate_prevalence(judged[:sample_size], correct.logits.clip(max=_MAX_JUDGE_LOGIT))
        weights[group], shifts = _fit_weights(
            model.build_features(candidates, pool), judged, prevalence, _MIN_BIASES[group]
        )
        is_judged[group] = is_trusted
        residuals = residuals.concatenate(SparseLogits(pool[:count], shifts))
    model = replace(model, is_judged=is_judged, weights=weights, residuals=residuals)
    return model.predict(sentences, candidates)


def estimate_prevalence(sample_logits: np.ndarray, correct_logits: np.ndarray) -> float:
    """Mixture proportion estimation: the fraction of a random sample of rows that state their candidates.

    The judge accepts too readily for a count of its acceptances, so the rows are compared with correct ones.

    Args:
        sample_logits: The judge's, for the candidates of the sample.
        correct_logits: The judge's, for the labels of kept rows.
    """
    cutoff = max(np.median(correct_logits), 0)
    rate, correct_rate = np.mean(sample_logits >= cutoff), max(np.mean(correct_logits >= cutoff), 0.5)
    lower_bound = rate - np.sqrt(rate * (1 - rate) / len(sample_logits))
    estimate = (lower_bound / correct_rate - _FALSE_RATE) / (_TRUE_RATE - _FALSE_RATE)
    return float(np.clip(estimate, 0, _MAX_JUDGE_PRECISION * np.mean(sample_logits > 0)))


def _judge_candidates(
    judge: CachedJudge,
    calibrations: Mapping[int, Calibration],
    sentences: Sentences,
    candidates: Candidates,
    rows: np.ndarray,
) -> np.ndarray:
    """Return the judge's logits for the candidates of `rows`, less their relations' thresholds."""
    chosen = [calibrations[label] for label in candidates.labels[rows].tolist()]
    templates = (
        reverse_template(calibration.templates[0]) if is_reversed else calibration.templates[0]
        for calibration, is_reversed in zip(chosen, candidates.is_reversed[rows], strict=True)
    )
    pairs = zip(build_premises(sentences, rows), templates, strict=True)
    logits = judge.score_queries([premise.build_query(template) for premise, template in pairs])
    logits -= [calibration.threshold for calibration in chosen]
    return logits.clip(-_MAX_JUDGE_LOGIT, _MAX_JUDGE_LOGIT)


def _fit_weights(
    features: np.ndarray, judged: np.ndarray, prevalence: float, min_bias: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a group's weights, and the residuals of its first rows, whose logits are `judged`.

    A ridge regression predicts the judge's logit on the other rows. The mean score is `prevalence`.
    """
    inputs = features[: len(judged)].astype(float)
    distilled = np.linalg.solve(inputs.T @ inputs + _L2_PENALTIES, inputs.T @ judged)
    residuals = _JUDGE_WEIGHT * (judged - inputs @ distilled)
    weights = _FEATURE_WEIGHTS + _JUDGE_WEIGHT * distilled
    logits = features @ weights
    logits[: len(judged)] += residuals

    def compute_excess(bias: float) -> float:
        return expit(logits + bias).mean() - prevalence

    weights[-1] += min_bias if compute_excess(min_bias) >= 0 else brentq(compute_excess, min_bias, 100)
    return weights, residuals
