"""The policy reads the judge's encodings. Here the text says nothing, and one latent direction everything."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from prrl.corpus.read import read_corpus
from prrl.io.checkpoint import Checkpoint
from prrl.judge.active_sampling import Judgments
from prrl.judge.cache import CachedJudge
from prrl.label_model.encodings import reduce_encodings
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.pipeline import prepare_selector, train_selector

ROW_COUNT = 600
CORRECT = np.arange(ROW_COUNT) % 2 == 0


@pytest.fixture(scope="module")
def inputs():
    records = [
        {"text": f"a{i} , b{i}", "head": f"a{i}", "tail": f"b{i}", "relation": "r"} for i in range(600)
    ]
    sentences = Sentences(read_corpus(pa.Table.from_pylist(records)).rows)
    return prepare_selector(Job(CleanConfig.load(judge=False)), sentences, sentences.match_patterns([]), {})


def compute_auroc(inputs, judge_accuracy, answers=None, **settings):
    generator = np.random.default_rng(0)
    logits = np.where((generator.random(ROW_COUNT) < judge_accuracy) == CORRECT, 4.0, -4.0)
    encodings = generator.normal(size=(ROW_COUNT, 40)) + np.outer(CORRECT, generator.normal(size=40))
    scores, reduced = SparseLogits(np.arange(ROW_COUNT), logits), reduce_encodings(encodings, 0 * CORRECT)
    inputs = replace(inputs, judgments=Judgments({}, scores, ROW_COUNT, reduced))
    config = CleanConfig.load(**settings)
    inputs = replace(inputs, label_model=replace(inputs.label_model, config=config.label_model))
    return roc_auc_score(CORRECT[100:], train_selector(Job(config), inputs, answers).logits[100:])


def test_the_policy_learns_from_the_encodings_where_the_judge_errs(inputs):
    assert compute_auroc(inputs, 0.8, label_model={"encoding_weight": 0}) < 0.85
    assert compute_auroc(inputs, 0.8) > 0.92


def test_answers_carry_over_to_rows_with_similar_encodings(inputs):
    assert compute_auroc(inputs, 0.5) < 0.7
    assert compute_auroc(inputs, 0.5, SparseLogits.from_answers(np.arange(100), CORRECT[:100])) > 0.9


def test_a_resumed_judge_returns_the_same_encodings_without_scoring(tmp_path):
    queries = [("a", "b"), ("aa", "b"), ("aaa", "b")]
    judge = CachedJudge(lambda q: np.array([[len(p), 1, -len(p)] for p, _ in q]), 9, Checkpoint(tmp_path, {}))
    judge.score_queries(queries[:2])
    judge.encode_queries(queries[1:])
    judge.encode_queries(queries[:1])
    logits, encodings = CachedJudge(None, 9, Checkpoint(tmp_path, {}, resume=True)).encode_queries(queries)
    assert logits.tolist() == [1, 2, 3]
    assert encodings.tolist() == [[1, -1], [1, -2], [1, -3]]
