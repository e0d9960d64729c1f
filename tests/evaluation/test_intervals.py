import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from prrl.corpus.judgments import UNJUDGED
from prrl.evaluation import intervals

METRICS = "accuracy", "keep_all_accuracy", "precision", "recall"
# The mean and standard deviation of the true logits, and the factor that the scores apply to them.
POPULATIONS = {
    "calibrated": (0.5, 3, 1),
    "overconfident": (0.5, 1.5, 5),
    "nearly perfect": (0, 30, 5),
    "inverted": (1, 2, -1),
}


@pytest.mark.parametrize("successes", [0, 1, 17, 40])
def test_the_plain_interval_is_the_exact_binomial_interval(successes):
    mean, interval = intervals.estimate_proportion(np.arange(40) < successes)
    assert mean == successes / 40
    assert interval == pytest.approx(tuple(binomtest(successes, 40).proportion_ci()))


@pytest.mark.parametrize("sample_size", [30, 100])
@pytest.mark.parametrize("population", POPULATIONS)
def test_intervals_cover_the_population_values(population, sample_size, monkeypatch):
    monkeypatch.setattr(intervals, "compute_verdict_metrics", lambda *_: {"auroc": None})  # slow, and unused
    generator, (mean, deviation, factor) = np.random.default_rng(0), POPULATIONS[population]
    logits = generator.normal(mean, deviation, 5000)
    correct, scores = generator.random(len(logits)) < expit(logits), expit(factor * logits)
    keep = scores >= 0.5
    expected = np.array(
        [(keep == correct).mean(), correct.mean(), correct[keep].mean(), keep[correct].mean()]
    )
    estimates, bounds = [], []
    for _ in range(400):
        judgments = np.full(len(keep), UNJUDGED)
        sample = generator.choice(len(keep), sample_size, replace=False)
        judgments[sample] = correct[sample]
        metrics = intervals.estimate_quality(keep, scores, judgments, use_scores=True)
        estimates.append([metrics[name] for name in METRICS])
        bounds.append([metrics[f"{name}_interval"] or (0, 1) for name in METRICS])
    low, high = np.moveaxis(np.array(bounds), -1, 0)
    coverage = ((low <= expected) & (expected <= high)).mean(axis=0)
    print(f"{population}, {sample_size}: coverage {coverage}, width {(high - low).mean(axis=0).round(3)}")
    assert coverage.min() >= 0.93
    assert np.nanmean(np.array(estimates, float), axis=0) == pytest.approx(expected, abs=0.025)
    if population == "calibrated" and sample_size == 100:
        plain = intervals.estimate_proportion(np.arange(100) < 100 * correct.mean())[1]
        assert (high - low)[:, 1].mean() < 0.8 * (plain[1] - plain[0])
