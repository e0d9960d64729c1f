"""The alternatives under a judge that knows what each sentence states."""

import numpy as np
import pandas as pd
import pytest

from prrl.corpus.read import read_corpus
from prrl.datasets.relations import generate_corpus
from prrl.io.checkpoint import Checkpoint, State
from prrl.judge.active_sampling import Judgments
from prrl.judge.cache import CachedJudge
from prrl.judge.calibration import Calibration
from prrl.judge.premises import build_premises
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.selector.alternative_fitting import estimate_prevalence, fit_alternatives
from prrl.selector.alternatives import AlternativeModel

GENERATED = generate_corpus(2000)
RECORDS = GENERATED.records.to_pandas()
IS_STATED = GENERATED.correct & (RECORDS.relation != "NA").to_numpy()


def fit_corpus(is_unlisted, budget=1000, checkpoint=None):
    """Return the sentences, their alternatives and the judge's queries, with `is_unlisted` rows as NA."""
    sentences = Sentences(read_corpus(RECORDS.assign(relation=RECORDS.relation.mask(is_unlisted, "NA"))).rows)
    premises, asked = build_premises(sentences, np.arange(len(sentences))), []
    templates = {name: f"{{head}} {name} {{tail}}" for name in sentences.relations}
    entailed = {premises[i].build_query(templates[RECORDS.relation[i]]) for i in np.flatnonzero(IS_STATED)}

    def score_queries(queries):
        asked.extend(queries)
        return np.array([4.0 if query in entailed else -4.0 for query in queries])

    logits, claims = np.where(IS_STATED, 4.0, -4.0), sentences.claims
    calibrations = dict(enumerate(map(Calibration, templates.values())))
    judgments = Judgments(calibrations, SparseLogits(claims, logits[claims]), 0, np.empty((0, 0)))
    judge = CachedJudge(score_queries, budget, checkpoint or Checkpoint())
    return sentences, fit_alternatives(sentences, logits, 0, judge, judgments), asked


def select_bags(fraction):
    return pd.factorize(RECORDS.h.str["id"])[0] % 100 < 100 * fraction


@pytest.mark.parametrize(("fraction", "recall"), [(0, 1), (0.05, 0.85), (0.8, 0.6)])
def test_null_rows_are_separated_however_incomplete_the_knowledge_base_is(fraction, recall):
    sentences, alternatives, asked = fit_corpus(select_bags(fraction))
    is_null, is_found = sentences.labels == 0, alternatives.scores > 0.5
    assert len(asked) <= 1000 / 5
    assert is_found[is_null & ~IS_STATED].mean() < 0.03
    assert is_found[is_null & IS_STATED].sum() >= recall * (is_null & IS_STATED).sum()
    found = is_found & IS_STATED & is_null
    assert (np.array(sentences.relations)[alternatives.labels] == RECORDS.relation)[
        found
    ].sum() > 0.97 * found.sum() - 1


def test_a_resumed_fit_asks_nothing_and_a_stored_model_predicts_the_same():
    checkpoint = Checkpoint()
    sentences, first, asked = fit_corpus(select_bags(0.3), checkpoint=checkpoint)
    _, resumed, asked_again = fit_corpus(select_bags(0.3), checkpoint=checkpoint)
    stored = AlternativeModel.from_state_dict(
        State.from_parts({"model": first.model.state_dict()}).parts()["model"]
    )
    assert asked and not asked_again
    for other in resumed, stored.predict(sentences):
        assert np.array_equal(first.scores, other.scores) and np.array_equal(first.labels, other.labels)


@pytest.mark.parametrize("prevalence", [0, 0.3, 0.7])
def test_the_prevalence_is_recovered_from_a_judge_that_accepts_too_readily(prevalence):
    generator = np.random.default_rng(0)
    sample = generator.normal(np.where(generator.random(4000) < prevalence, 3, 0.5), 1.5)
    assert np.mean(sample > 0) > 0.6
    assert estimate_prevalence(sample, generator.normal(3, 1.5, 4000)) == pytest.approx(prevalence, abs=0.08)
