import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from prrl.corpus.read import read_corpus
from prrl.datasets.relations import PATTERNS, generate_corpus
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.files import load_patterns
from prrl.selector.config import CleanConfig
from prrl.selector.constraints import estimate_pattern_weights
from prrl.selector.job import Job
from prrl.selector.pipeline import prepare_selector, train_selector


def run_selector(records, patterns=(), answers=None, **settings):
    """Return the keep logits, and the label model."""
    job = Job(CleanConfig.load(judge=False, **settings))
    sentences = Sentences(read_corpus(records).rows)
    inputs = prepare_selector(job, sentences, sentences.match_patterns(load_patterns(patterns)), {})
    return train_selector(job, inputs, answers).logits, inputs.label_model


def append_bag(generated, relation, texts):
    bag = [
        {"id": "x", "relation": relation, "text": t, "h": {"name": "Ann"}, "t": {"name": "Bex"}}
        for t in texts
    ]
    return [generated.records, pa.Table.from_pylist(bag)]


def test_planted_noise_is_removed():
    generated = generate_corpus(2000)
    assert generated.correct.mean() < 0.7
    assert ((run_selector(generated.records)[0] >= 0) == generated.correct).mean() > 0.97


@pytest.mark.parametrize("row_count", [30, 300, 2000])
def test_a_clean_corpus_is_kept(row_count):
    assert (run_selector(generate_corpus(row_count, noise=0).records)[0] >= 0).mean() >= 0.99


def test_without_a_judge_a_corpus_of_single_sentences_is_kept_but_ranked():
    generated = generate_corpus(2000)
    records = [{**r, "h": {**r["h"], "id": r["id"]}} for r in generated.records.to_pylist()]
    logits, _ = run_selector(records)
    assert (logits >= 0).mean() > 0.98
    assert np.median(logits[generated.correct]) > logits[~generated.correct].max()


def test_a_rare_relation_is_not_dropped_for_its_rarity():
    records = append_bag(generate_corpus(2000), "owner", ["Ann owns Bex .", "Ann bought all of Bex ."])
    assert (run_selector(records)[0][-2:] > 0).all()


def test_a_bag_may_be_dropped_whole():
    texts = ["Ann had never heard of Bex .", "Ann made a joke about Bex ."]
    assert (run_selector(append_bag(generate_corpus(2000), "spouse", texts))[0][-2:] < 0).all()


def test_a_relation_listed_in_both_directions_is_symmetric():
    generated = generate_corpus(1500)
    records = generated.records.to_pylist()
    spouses = [row for row, record in enumerate(records) if record["relation"] == "spouse"]
    mirrored = [
        {**records[row], "id": f"m{row}", "h": records[row]["t"], "t": records[row]["h"]} for row in spouses
    ]
    logits, model = run_selector(records + mirrored)
    assert np.array(model.sentences.relations)[model.sentences.is_symmetric].tolist() == ["spouse"]
    np.testing.assert_allclose(logits[len(records) :], logits[spouses], atol=0.1)
    assert (logits[len(records) :] >= 0)[generated.correct[spouses]].mean() > 0.95


def test_the_policy_learns_to_keep_with_the_label_models_probability():
    logits, model = run_selector(generate_corpus(2000).records)
    assert np.abs(logits - model.logits)[model.sentences.claims].mean() < 0.2


def test_patterns_help_on_a_small_corpus():
    generated = generate_corpus(400)
    plain, constrained = (run_selector(generated.records, p)[0] for p in ([], PATTERNS.splitlines()))
    assert roc_auc_score(generated.correct, constrained.clip(-9, 9)) > roc_auc_score(
        generated.correct, plain.clip(-9, 9)
    )


def test_an_answer_wins_on_its_row_even_against_a_pattern():
    records = append_bag(generate_corpus(500), "spouse", ["Ann married Bex .", "Ann made a joke about Bex ."])
    answers = SparseLogits.from_answers(np.array([500, 501]), np.array([False, True]))
    assert (run_selector(records, PATTERNS.splitlines(), answers)[0][-2:] > 0).tolist() == [False, True]


def test_a_pattern_that_answers_contradict_loses_its_weight():
    generated = generate_corpus(2000)
    sentences = Sentences(read_corpus(generated.records).rows)
    matches = sentences.match_patterns(
        load_patterns(["spouse: married", "spouse: a joke", "not spouse: a joke"])
    )
    prior = estimate_pattern_weights(len(sentences), matches)
    answers = SparseLogits.from_answers(np.arange(2000), generated.correct)
    right, wrong, negated = estimate_pattern_weights(len(sentences), matches, answers)
    assert wrong == 0 < prior[1] < min(right, negated)
