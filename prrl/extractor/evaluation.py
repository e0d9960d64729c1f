"""Evaluates a classifier on entity pairs that it was not trained on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prrl.corpus.bags import PAIR_COLUMNS, compute_group_ids
from prrl.corpus.labels import list_gold_labels
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.schema import Corpus, describe_first_problem, find_indices
from prrl.evaluation.extraction import Metrics, compute_ranking_metrics
from prrl.extractor.model import Classifier
from prrl.extractor.scoring import ModelReplicas, score_pairs, score_sentences
from prrl.utils.errors import InputError


@dataclass(frozen=True)
class HeldOutMetrics(Metrics):
    """Ranking metrics, with counts of the evaluated and the excluded data."""

    pairs: int
    facts: int
    unusable_rows: int
    first_problem: str | None
    shared_rows: int  # rows whose entity pair occurs in the training data
    unknown_relations: list[str]  # their facts count as false negatives


@dataclass(frozen=True)
class SentenceMetrics:
    """Agreement with judgments. A label is predicted correct if it is the argmax for its sentence."""

    sentences: int
    errors: int
    accuracy: float
    auroc: float | None  # None if all judgments are the same


def evaluate_classifier(
    model: Classifier,
    corpus: Corpus,
    replicas: ModelReplicas | None = None,
    *,
    keep_shared_pairs: bool = False,
) -> HeldOutMetrics:
    """Rank every pair and relation of a corpus, and compare the ranking with its labels.

    Args:
        model: A trained classifier.
        corpus: Labelled test data.
        replicas: Replicas of `model` for inference. By default it runs in this process.
        keep_shared_pairs: Include the entity pairs that `model` was trained on.

    Raises:
        InputError: If no row remains, or none has a relation.
    """
    held_out = find_held_out_rows(model, corpus)
    mask = corpus.usable if keep_shared_pairs else held_out
    rows = corpus.rows.filter(mask)
    if not len(rows):
        cause = "the model was trained on all of these entity pairs; use others, or pass --keep-shared-pairs"
        raise InputError(cause, corpus.sources[0].name)
    label_rows, labels = list_gold_labels(corpus, mask)
    unknown = sorted(set(labels.unique().to_pylist()) - set(model.spec.relations))
    relations = model.spec.relations + unknown
    pair_ids = compute_group_ids(rows, PAIR_COLUMNS)
    truth = np.zeros((pair_ids.max() + 1, len(relations)), bool)
    truth[pair_ids[label_rows], find_indices(labels, relations)] = True
    facts = int(truth[:, 1:].sum())
    if not facts:
        raise InputError("no held-out pair has a relation, so recall is undefined", corpus.sources[0].name)
    scores = score_pairs(model, rows, replicas)
    metrics = compute_ranking_metrics(scores[:, 1:], truth[:, 1:], relations[1:])
    return HeldOutMetrics(
        **vars(metrics),
        pairs=len(scores),
        facts=facts,
        unusable_rows=int((~corpus.usable).sum()),
        first_problem=describe_first_problem(corpus.rows),
        shared_rows=int((corpus.usable & ~held_out).sum()),
        unknown_relations=unknown,
    )


def evaluate_sentences(model: Classifier, rows: pa.Table, correct: np.ndarray) -> SentenceMetrics:
    """Measure how well `model` predicts the boolean judgments `correct` of the labels of `rows`."""
    from sklearn.metrics import roc_auc_score  # slow to import

    probabilities = score_sentences(model, rows)
    labels = find_indices(rows["relation"], model.spec.relations)
    label_scores = np.where(labels >= 0, probabilities[np.arange(len(rows)), labels], 0)
    errors = int(((probabilities.argmax(1) == labels) != correct).sum())
    auroc = float(roc_auc_score(correct, label_scores)) if 0 < correct.sum() < len(rows) else None
    return SentenceMetrics(len(rows), errors, 1 - errors / len(rows), auroc)


def find_held_out_rows(model: Classifier, corpus: Corpus, keep_shared_pairs: bool = False) -> np.ndarray:
    """Return the mask of usable rows whose unordered entity pair is not in the training data."""
    if keep_shared_pairs:
        return corpus.usable
    return corpus.usable & ~np.isin(hash_pairs(corpus.rows), model.spec.training_pairs)
