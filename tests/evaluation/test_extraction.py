import numpy as np
import pytest

from prrl.evaluation.extraction import PrecisionRecallCurve, compute_ranking_metrics


def test_metrics_match_opennre():
    pair, relation = np.arange(120)[:, None], np.arange(1, 4)
    truth = np.select([pair % 5 == 1, pair % 5 == 3], [1, 2]) == relation
    scores = (
        (37 * pair + 11 * relation) % 101 / 200
        + (3 * pair + relation) * 1e-6
        + 0.4 * (truth & (pair % 3 != 0))
    )
    metrics = compute_ranking_metrics(scores, truth, ["a", "b", "c"])
    actual = metrics.auc, metrics.max_f1, metrics.micro_f1, metrics.macro_f1
    assert actual == pytest.approx((0.665919, 0.666667, 0.631579, 0.432432), abs=1e-6)
    assert metrics.precision_at == pytest.approx({100: 0.37, 200: 0.20, 300: 0.16})
    assert [relation.facts for relation in metrics.relations] == [24, 24, 0]


def test_a_relation_with_no_scores_is_missed():
    truth = np.array([[True, False], [True, False], [False, True]])
    metrics = compute_ranking_metrics(np.array([[0.9], [0.8], [0.1]]), truth, ["a", "b"])
    assert metrics.curve.recall[-1] == pytest.approx(2 / 3)
    assert [relation.f1 for relation in metrics.relations] == [1, 0]
    assert metrics.precision_at == {}


def test_a_thinned_curve_has_about_the_same_area():
    generator = np.random.default_rng(0)
    scores = generator.random(50_000)
    curve = PrecisionRecallCurve.from_scores(scores, generator.random(50_000) < scores)
    assert len(curve.downsample().recall) <= 1000
    assert curve.downsample().auc == pytest.approx(curve.auc, abs=0.002)


@pytest.mark.parametrize("seed", range(5))
def test_the_curve_agrees_with_a_sort_of_all_candidates(seed, monkeypatch):
    monkeypatch.setattr("prrl.evaluation.extraction._SORT_BLOCK_SIZE", 50)
    generator = np.random.default_rng(seed)
    scores = generator.random((90, 7), np.float32).round(1)[:, 1:]  # with many ties
    truth = generator.random(scores.shape) < scores**4
    true_positives = np.cumsum(truth.ravel()[np.argsort(-scores.ravel(), kind="stable")])
    expected, curve = (
        PrecisionRecallCurve(true_positives / np.arange(1, scores.size + 1), true_positives / truth.sum()),
        PrecisionRecallCurve.from_scores(scores, truth),
    )
    assert (curve.auc, curve.max_f1) == pytest.approx((expected.auc, expected.max_f1))
    assert curve.downsample().precision.tolist() == expected.downsample().precision.tolist()
