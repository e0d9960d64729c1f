"""Predicts which relation a sentence states other than its label, from the rows that are probably correct.

The index retrieves a few classes for each row, and two out-of-fold text models rank them, so the cost of a
row hardly depends on the number of relations.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from prrl.corpus.bags import PAIR_COLUMNS
from prrl.distributed.exchange import ROW, gather_columns, run_on_worker, shuffle_rows, submit_group
from prrl.distributed.worker_group import LocalWorkerGroup, ObjectRef
from prrl.label_model.features import FeatureWorker
from prrl.label_model.phrases import Phrases
from prrl.label_model.relation_index import (
    INDEX_SLOTS,
    PairFeatures,
    build_index,
    extract_pair_features,
    find_tail_first_rows,
    retrieve_classes,
)
from prrl.label_model.sentences import Sentences
from prrl.label_model.text_model import Examples, TextModel, fit_text_model
from prrl.utils.random import derive_key, draw_uniform, mix_key

_MAX_SAMPLE_ROWS = np.array([50_000, 80_000])  # of the null relation, and of the others
_NULL_CLASSES = 2
_LAYOUT_WEIGHTS = {"gap": -0.6, "lead": -0.3, "length": -0.2, "pairs": -0.4}


class Candidates(NamedTuple):
    """For each row, the best relation and direction other than its own.

    Attributes:
        labels: The relation, or 0 if the row has no candidate.
        is_reversed: Whether it holds from the row's tail to its head.
        logits: That a row with these features is a correct row of the candidate.
        wording: The score of the wording alone.
        layout: A prior from the entities' distance and position, and the sentence's length and pairs.
        margins: `logits` less the same logit for the row's own label.
    """

    labels: np.ndarray
    is_reversed: np.ndarray
    logits: np.ndarray
    wording: np.ndarray
    layout: np.ndarray
    margins: np.ndarray


class _Sample(NamedTuple):
    """The training rows. `importance` undoes the different sampling rates of null and other rows."""

    pair_keys: np.ndarray
    classes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    importance: np.ndarray


@dataclass(frozen=True)
class RelationModel:
    """A class's logit is `weights @ (wording score, entity score) + offsets[class]`.

    Attributes:
        index: See `build_index`.
        priors: The weighted count of each class's correct rows.
    """

    index: sparse.csr_array
    priors: np.ndarray
    wording: TextModel
    entities: TextModel
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, sentences: Sentences, probabilities: np.ndarray, seed: int) -> RelationModel:
        """Fit to a sample of bounded size, on one worker.

        Args:
            sentences: The corpus.
            probabilities: That each row's label is correct; 0 under the null relation.
            seed: Of the sample and the order of the examples.
        """
        strata = np.sign(sentences.labels)
        rates = np.minimum(1, _MAX_SAMPLE_ROWS / np.bincount(strata, minlength=2).clip(1))
        draws = draw_uniform(derive_key(seed, "relations"), np.arange(len(sentences)))
        rows = np.flatnonzero(draws < rates[strata])
        sample = _Sample(
            sentences.pair_keys[rows],
            _get_classes(sentences)[0][rows],
            probabilities[rows],
            sentences.bag_sizes[rows] ** -0.5,
            rates[1] / rates[strata[rows]],
        )
        partitions, local_rows = sentences.rows.locate(rows)
        workers = sentences.feature_workers.select_workers(partitions)
        parts = workers.derive_group(extract_pair_features, zip(local_rows))
        arguments = submit_group(parts), sample, hash_facts(sentences), 2 * len(sentences.relations), seed
        return run_on_worker(parts, cls._fit_sample, *arguments)

    @classmethod
    def _fit_sample(
        cls,
        parts: ObjectRef[list[PairFeatures]],
        sample: _Sample,
        facts: pa.Array,
        class_count: int,
        seed: int,
    ) -> RelationModel:
        features = PairFeatures(*(Phrases.concatenate(list(part)) for part in zip(*parts.get(), strict=True)))
        pair_keys, classes, targets, weights, importance = sample
        priors = np.bincount(classes, targets * weights, class_count)
        index = build_index(features, classes, (targets > 0.5) * targets * weights, class_count)

        # The negatives are the retrieved classes, unless the pair has that relation in another row.
        candidates = np.c_[classes, retrieve_classes(index, features, priors)]
        keys = mix_key(pair_keys[:, None], candidates // 2)
        is_example = ~pc.is_in(keys.ravel(), facts).to_numpy(False).reshape(keys.shape)
        is_example |= candidates == classes[:, None] ^ 1
        is_example[:, 0] = True
        positions, columns = np.nonzero(is_example & (candidates >= _NULL_CLASSES))
        examples = Examples(
            positions, candidates[positions, columns], targets[positions] * (columns == 0), weights[positions]
        )
        wording, entities = (_fit_ranker(phrases, pair_keys, examples, seed) for phrases in features)
        model = cls(index, priors, wording, entities, np.ones(2), np.zeros(class_count))
        scores = model._score_classes(features, pair_keys, candidates)[positions, columns]
        return model._calibrate(scores, examples._replace(weights=(weights * importance)[positions]))

    def predict(self, sentences: Sentences) -> Candidates:
        """Return every row's candidate."""
        classes, is_tail_first = _get_classes(sentences)
        buckets = shuffle_rows(sentences.rows.key_partitions, "pair").derive_group(_find_mirrored_pairs)
        [is_mirrored] = gather_columns(buckets, ["is_mirrored"]).values()
        columns = sentences.rows.split(classes, is_tail_first, is_mirrored, sentences.counts["text_pairs"])
        arguments = ((self, sentences.is_symmetric, *local) for local in columns)
        parts = sentences.feature_workers.run_each(_predict_partition, arguments)
        return Candidates(*map(np.concatenate, zip(*parts, strict=True)))

    def _score_classes(
        self, features: PairFeatures, pair_keys: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        """Return [row, candidate, text model]."""
        models = list(zip((self.wording, self.entities), features, strict=True))
        scores = [
            [model.score_phrases(phrases, pair_keys, column.copy()) for model, phrases in models]
            for column in classes.T
        ]
        return np.transpose(scores, (2, 0, 1))

    def _calibrate(self, scores: np.ndarray, examples: Examples) -> RelationModel:
        """Fit a logistic regression on the text models' scores and the frequencies of the classes."""
        _, classes, targets, weights = examples
        totals = np.bincount(classes, weights, len(self.priors))
        frequencies = np.c_[
            logit((self.priors + 0.1) / (totals + 2)), np.log(self.priors + 0.1), np.ones(len(totals))
        ]
        inputs = np.c_[scores, frequencies[classes]]

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logits = inputs @ parameters
            loss = weights @ (np.logaddexp(0, logits) - targets * logits) + parameters @ parameters / 2
            return loss, (weights * (expit(logits) - targets)) @ inputs + parameters

        # In a small corpus, out-of-fold scores can correlate negatively with the targets.
        bounds = [(0.1, None)] * 2 + [(None, None)] * 3
        parameters = minimize(compute_loss, [1, 1, 0, 0, 0], jac=True, bounds=bounds).x
        return replace(self, weights=parameters[:2], offsets=frequencies @ parameters[2:])

    def get_arrays(self) -> dict[str, np.ndarray]:
        index = self.index.tocoo()
        arrays = {"index.votes": index.data, "index.coords": np.array(index.coords, np.int32)}
        arrays |= {name: getattr(self, name) for name in ("priors", "weights", "offsets")}
        arrays |= {name: getattr(self, name).table for name in PairFeatures._fields}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> RelationModel:
        shape = INDEX_SLOTS, len(arrays["priors"])
        index = sparse.csr_array((arrays["index.votes"], tuple(arrays["index.coords"])), shape)
        wording, entities = (TextModel(arrays[n], False) for n in PairFeatures._fields)
        return cls(index, arrays["priors"], wording, entities, arrays["weights"], arrays["offsets"])


def hash_facts(sentences: Sentences) -> pa.Array:
    """Return `mix_key(pair key, label)` for each fact of the corpus, whatever its direction."""
    claims = sentences.claims
    return pa.array(mix_key(sentences.pair_keys[claims], sentences.labels[claims])).unique()


def _get_classes(sentences: Sentences) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class, and whether its tail is mentioned first."""
    is_tail_first = np.concatenate(sentences.feature_workers.run_all(find_tail_first_rows))
    return 2 * sentences.labels + (is_tail_first & ~sentences.is_symmetric[sentences.labels]), is_tail_first


def _fit_ranker(phrases: Phrases, pair_keys: np.ndarray, examples: Examples, seed: int) -> TextModel:
    def fetch_phrases(rows: np.ndarray) -> LocalWorkerGroup[Phrases]:
        return LocalWorkerGroup([phrases.take(rows)])

    return fit_text_model(fetch_phrases, pair_keys, examples, seed, shared=False, learning_rate=0.4, epochs=2)


def _find_mirrored_pairs(keys: pa.Table) -> pa.Table:
    heads, tails = (keys[name].to_numpy() for name in PAIR_COLUMNS)
    is_mirrored = pc.is_in(mix_key(tails, heads), pa.array(mix_key(heads, tails)))
    return pa.table({ROW: keys[ROW], "is_mirrored": is_mirrored})


def _predict_partition(
    worker: FeatureWorker,
    model: RelationModel,
    is_symmetric: np.ndarray,
    classes: np.ndarray,
    is_tail_first: np.ndarray,
    is_mirrored: np.ndarray,
    text_pairs: np.ndarray,
) -> Candidates:
    rows = np.arange(len(classes))
    features = extract_pair_features(worker, rows)
    candidates = np.c_[classes, retrieve_classes(model.index, features, model.priors)]
    scores = model._score_classes(features, worker.pair_keys, candidates)
    logits = (scores @ model.weights + model.offsets[candidates]).astype(np.float32)
    is_reversed = (candidates % 2 != is_tail_first[:, None]) & ~is_symmetric[candidates // 2]
    is_valid = (model.priors[candidates] > 0) & (candidates != classes[:, None])
    # If the corpus lists the reversed pair too, the null relation describes this direction only.
    is_valid &= ~(is_reversed & (is_mirrored & (classes < _NULL_CLASSES))[:, None])
    best = rows, np.where(is_valid, logits, -np.inf).argmax(1)
    labels = (candidates[best] // 2 * is_valid[best]).astype(np.int32)
    signals = worker.compute_layout_signals() | {"pairs": np.log(text_pairs)}
    layout = np.sum([weight * signals[name] for name, weight in _LAYOUT_WEIGHTS.items()], 0, np.float32)
    wording = scores[best][:, 0].astype(np.float32)
    return Candidates(labels, is_reversed[best], logits[best], wording, layout, logits[best] - logits[:, 0])
