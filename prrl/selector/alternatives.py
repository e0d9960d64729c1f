"""The probability that a row states a relation other than its label.

That is the verdict of a null-relation row, and the suggestion for a dropped row. docs/null-rows.md gives the
formulas.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from prrl.io.checkpoint import State
from prrl.label_model.relation_model import Candidates, RelationModel
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits

_FEATURE_COUNT = 4
_ARRAY_FIELDS = "is_refutable", "is_judged", "weights"
_MARGIN, _MARGIN_ROWS = 0.5, 250  # without the judge; it grows by up to 1 if few rows are correct
_MIN_ACCURACY = 0.5  # of the relation model, for a rejected candidate to suggest the null relation
_ANSWER_L2_PENALTY = 0.25
# A candidate can refute a label only if the relation model knows that label well.
_MIN_REFUTABLE_ROWS, _MIN_REFUTABLE_ACCURACY = 50, 0.7
_REVERSAL_MARGIN, _RELATION_MARGIN, _MIN_REFUTING_LOGIT, _MAX_REFUTATION = 3.0, 4.5, -0.5, 6.0


@dataclass(frozen=True)
class Alternatives:
    """For each row, the likeliest relation and direction other than its own.

    Attributes:
        labels: The relation, or 0 if the row was not checked.
        is_reversed: Whether it holds from the row's tail to its head.
        scores: The probability that the sentence states it.
        refutations: That a label is correct, on the few rows whose alternative fits far better.
        model: What computed them, unless they were read from a run.
    """

    labels: np.ndarray
    is_reversed: np.ndarray
    scores: np.ndarray
    refutations: SparseLogits = field(default_factory=SparseLogits)
    model: AlternativeModel | None = None

    @classmethod
    def create_unchecked(cls, row_count: int) -> Alternatives:
        return cls(np.zeros(row_count, np.int32), np.zeros(row_count, bool), np.zeros(row_count, np.float32))

    def refute_labels(self, logits: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return keep logits that `refutations` bound. A constraint's positive shift raises the bound."""
        rows, bounded = self.refutations.rows, logits.copy()
        bounded[rows] = np.minimum(logits[rows], self.refutations.logits + shifts[rows].clip(0))
        return bounded

    def add_answers(self, sentences: Sentences, answers: SparseLogits) -> Alternatives:
        """Refit the null-relation rows' bias to the answers about them, if those include both classes."""
        is_null = (sentences.labels == 0) & (self.labels > 0)
        answers = answers.filter_rows(is_null)
        if not self.model or not answers.has_both_classes:
            return self
        logits = logit(self.scores.clip(1e-6, 1 - 1e-6))

        def compute_gradient(shift: float) -> float:
            errors = expit(logits[answers.rows] + shift) - (answers.logits < 0)
            return errors.sum() + _ANSWER_L2_PENALTY * shift

        shift = brentq(compute_gradient, -100, 100)
        scores = np.where(is_null, expit(logits + shift), self.scores)
        return replace(self, scores=scores, model=replace(self.model, null_shift=shift))


@dataclass(frozen=True)
class AlternativeModel:
    """Turns candidates into probabilities, by one formula with the judge and a stricter one without.

    A row's group is 0 under the null relation, and 1 otherwise.

    Attributes:
        relations: Proposes the candidates.
        layout_mean: The mean layout score of the correct rows.
        accuracy: The fraction of correct rows whose label `relations` ranks first.
        margin: What is subtracted from a null-relation row's candidate without the judge.
        is_refutable: By label.
        is_judged: [group, label]: whether the formula with the judge applies.
        weights: [group, feature]: of that formula, over the columns of `build_features`.
        residuals: What the judge adds on the rows that it scored, in the corpus that this was fitted to.
        null_shift: What the answers add on the null-relation rows.
    """

    relations: RelationModel
    layout_mean: float
    accuracy: float
    margin: float
    is_refutable: np.ndarray
    is_judged: np.ndarray
    weights: np.ndarray
    residuals: SparseLogits
    null_shift: float = 0.0

    @classmethod
    def fit(cls, sentences: Sentences, logits: np.ndarray, seed: int) -> tuple[AlternativeModel, Candidates]:
        """Return the model without the judge, and the rows' candidates.

        Args:
            sentences: The corpus.
            logits: That each row's label is correct. Those of the null relation are ignored.
            seed: Of the relation model.
        """
        probabilities = expit(logits).clip(1e-6) * (sentences.labels > 0)
        relations = RelationModel.fit(sentences, probabilities, seed)
        candidates = relations.predict(sentences)
        # Where most rows are correct claims, a model without any evidence gives every row a high logit.
        prior_odds = probabilities.sum() / max(len(sentences) - probabilities.sum(), 1)
        totals = sentences.sum_by_relation(probabilities)
        hits = sentences.sum_by_relation(
            probabilities * ((candidates.margins <= 0) | (candidates.labels == 0))
        )
        model = cls(
            relations,
            layout_mean=float(np.average(candidates.layout, weights=probabilities)),
            accuracy=float(hits.sum() / totals.sum()),
            margin=float(_MARGIN + min(_MARGIN_ROWS / totals.sum(), 1) + np.log(max(prior_odds, 1))),
            is_refutable=(totals >= _MIN_REFUTABLE_ROWS) & (hits >= _MIN_REFUTABLE_ACCURACY * totals),
            is_judged=np.zeros((2, len(sentences.relations)), bool),
            weights=np.zeros((2, _FEATURE_COUNT)),
            residuals=SparseLogits(),
        )
        return model, candidates

    def build_features(self, candidates: Candidates, rows: np.ndarray | slice) -> np.ndarray:
        """Return [row, feature]: the candidate's logit, its wording, the centered layout, and 1."""
        layout = candidates.layout[rows] - np.float32(self.layout_mean)
        return np.stack([candidates.logits[rows], candidates.wording[rows], layout, np.ones_like(layout)], 1)

    def predict(self, sentences: Sentences, candidates: Candidates | None = None) -> Alternatives:
        """Return the alternatives of the rows. For another corpus, first clear `residuals`."""
        candidates = candidates or self.relations.predict(sentences)
        features, is_null = self.build_features(candidates, slice(None)), sentences.labels == 0
        logits = np.where(
            self.is_judged[np.sign(sentences.labels), candidates.labels],
            np.where(is_null, *(features @ weights for weights in self.weights.astype(np.float32))),
            candidates.logits + (np.minimum(features[:, 2], 0) - np.float32(self.margin)) * is_null,
        )
        logits[self.residuals.rows] += self.residuals.logits
        logits[is_null] += self.null_shift
        refutations = self._find_refutations(sentences, candidates)
        logits[refutations.rows] = np.maximum(logits[refutations.rows], -refutations.logits)
        is_checked = (candidates.labels > 0) & (is_null | (logits > 0) | (self.accuracy >= _MIN_ACCURACY))
        labels, is_reversed, scores = (
            values * is_checked for values in (candidates.labels, candidates.is_reversed, expit(logits))
        )
        return Alternatives(labels, is_reversed, scores, refutations, self)

    def _find_refutations(self, sentences: Sentences, candidates: Candidates) -> SparseLogits:
        rows = np.flatnonzero((candidates.margins > _REVERSAL_MARGIN) & (candidates.labels > 0))
        labels, is_reversal = sentences.labels[rows], candidates.labels[rows] == sentences.labels[rows]
        excess = candidates.margins[rows] - np.where(is_reversal, _REVERSAL_MARGIN, _RELATION_MARGIN)
        strength = 2 * np.minimum(excess, candidates.logits[rows] - _MIN_REFUTING_LOGIT)
        # One sentence may state several relations of a pair.
        is_exclusive = is_reversal | (sentences.counts["pair_facts"][rows] == 1)
        is_refuted = (strength > 0) & is_exclusive & self.is_refutable[labels]
        return SparseLogits(rows[is_refuted], -strength[is_refuted].clip(max=_MAX_REFUTATION))

    def state_dict(self) -> State:
        values = {name: getattr(self, name) for name in ("layout_mean", "accuracy", "margin", "null_shift")}
        arrays = {name: getattr(self, name) for name in _ARRAY_FIELDS} | vars(self.residuals)
        return State(values, arrays | {f"relations.{k}": v for k, v in self.relations.get_arrays().items()})

    @classmethod
    def from_state_dict(cls, state: State) -> AlternativeModel:
        arrays = state.arrays
        relations = {k.removeprefix("relations."): v for k, v in arrays.items() if k.startswith("relations.")}
        fields: dict[str, Any] = state.values | {name: arrays[name] for name in _ARRAY_FIELDS}
        return cls(
            RelationModel.from_arrays(relations),
            residuals=SparseLogits(arrays["rows"], arrays["logits"]),
            **fields,
        )
