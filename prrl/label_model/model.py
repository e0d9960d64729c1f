"""Combines the weak signals into the logit that each label is right."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from prrl.label_model.config import LabelModelConfig
from prrl.label_model.encodings import SparseFeatures, center_by_label
from prrl.label_model.noise import estimate_dilution, estimate_redundancy
from prrl.label_model.pseudo_labels import build_bag_size_examples, build_contrastive_examples
from prrl.label_model.sentences import Sentences
from prrl.label_model.signals import SIGNAL_INDEX, SIGNALS, TextSignal, compute_signals
from prrl.label_model.sparse_logits import SparseLogits
from prrl.label_model.text_model import Examples, fit_text_model

# The judge is overconfident, so its soft targets are taken at this temperature.
_DISTILLATION_TEMPERATURE = 2.5
_ENCODING_L2_PENALTY = 25


@dataclass(frozen=True)
class LabelModel:
    """A linear model: a row's logit is `signals[row] @ weights + offsets[label]`, plus its encoding's term.

    Attributes:
        text_signals: The text models that have been fitted so far, by signal name.
        signals: [row, signal], in the order of SIGNALS.
        disabled: Signals that stay zero, for ablations.
        redundancy: See `estimate_redundancy`.
        judge_residuals: What the judge adds to the logits of the rows that it scored.
        encodings: The features of the same rows, which `encoding_weights` multiply.
    """

    sentences: Sentences
    config: LabelModelConfig
    seed: int
    text_signals: dict[str, TextSignal]
    signals: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    disabled: tuple[str, ...] = ()
    redundancy: float = 0.0
    judge_residuals: SparseLogits = SparseLogits()  # noqa: RUF009  # frozen
    encodings: SparseFeatures = field(default_factory=SparseFeatures)
    encoding_weights: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def logits(self) -> np.ndarray:
        logits = self.signals @ self.weights.astype(np.float32) + self.offsets[self.sentences.labels]
        logits[self.encodings.rows] += self.encodings.values @ self.encoding_weights
        return logits

    def get_signal(self, name: str) -> np.ndarray:
        return self.signals[:, SIGNAL_INDEX[name]]

    @classmethod
    def from_corpus(
        cls,
        sentences: Sentences,
        pattern_logits: np.ndarray,
        config: LabelModelConfig,
        seed: int,
        disabled: tuple[str, ...] = (),
    ) -> LabelModel:
        """Fit the signals that need neither a judge nor answers.

        Args:
            sentences: The corpus.
            pattern_logits: What the user's patterns add to each row's logit.
            config: The tuned constants.
            seed: Of the sampling and shuffling of examples.
            disabled: Signals to leave at zero.
        """
        labels, claims = sentences.labels, sentences.claims
        signals, offsets = compute_signals(sentences, {}, disabled), np.zeros(len(sentences.relations))
        model = cls(sentences, config, seed, {}, signals, np.zeros(len(SIGNALS)), offsets, disabled)
        model = model._fit_signal("typical", build_contrastive_examples(sentences, seed), 0.2, epochs=2)
        dilution = estimate_dilution(sentences, model.get_signal("typical"))
        model = model._fit_signal("lone", build_bag_size_examples(sentences), 0.3, epochs=2, scale=dilution)

        weights = np.zeros(len(SIGNALS))
        weights[SIGNAL_INDEX["typical"]], weights[SIGNAL_INDEX["lone"]] = 1, config.dilution_weight
        for name, weight in (
            ("gap", config.gap_weight),
            ("bag_size", 2 * dilution[labels[claims]].mean()),
            ("other_relations", 1),
        ):
            weights[SIGNAL_INDEX[name]] = -weight
            offsets = offsets + weight * model.get_signal(name)[claims].mean()
        offsets -= config.dilution_weight * (dilution - dilution[labels[claims]].mean())
        teacher = replace(model, weights=weights, offsets=offsets)

        # Self-training carries the teacher's scores, and the patterns, over to similar sentences.
        targets = expit(teacher.logits + 2 * pattern_logits)[claims]
        examples = Examples(claims, labels[claims], targets, sentences.bag_sizes[claims] ** -0.5)
        model = teacher._fit_signal("consensus", examples, 0.2, epochs=1, shared=True)
        weights[SIGNAL_INDEX["consensus"]] = 2

        redundancy = estimate_redundancy(sentences, model.get_signal("typical"))
        scale = config.text_weight * max(redundancy, 1) / 3
        intercept = config.keep_prior - config.redundancy_penalty * redundancy**2
        return replace(
            model, weights=scale * weights, offsets=scale * model.offsets + intercept, redundancy=redundancy
        )

    def add_judge(self, judged: SparseLogits) -> LabelModel:
        """Add a model that is distilled from the judge's logits, and the residuals on the judged rows."""
        if not len(judged.rows):
            return self
        config, temperature = self.config, _DISTILLATION_TEMPERATURE
        student = replace(self, weights=0 * self.weights, offsets=0 * self.offsets)
        student = student._refit("judge", judged.rows, expit(judged.logits / temperature), l2_penalty=1)
        residuals = config.judge_weight * (judged.logits - temperature * student.logits[judged.rows])
        scale = config.distilled_weight * temperature
        model = replace(
            student,
            weights=self.weights + scale * student.weights,
            offsets=self.offsets + scale * student.offsets,
            judge_residuals=SparseLogits(judged.rows, residuals),
        )
        # A relation that the judge never scored keeps its mean logit.
        is_unjudged = self.sentences.sum_by_relation(rows=judged.rows) == 0
        drift = self.sentences.average_by_relation(model.logits - self.logits)
        return replace(model, offsets=model.offsets - is_unjudged * drift)

    def add_encodings(self, encodings: np.ndarray) -> LabelModel:
        """Self-train a head on the judge's encodings of the rows that it scored, and blend it in.

        The head sees only the sentence, so it keeps what the sentence explains of the posterior. The first
        feature moves a row toward its relation's mean, from which the head's prediction starts.
        """
        rows, residuals = self.judge_residuals.rows, self.judge_residuals.logits
        if not encodings.size or "encodings" in self.disabled:
            return self
        inputs, fraction = encodings.astype(np.float64), self.config.encoding_weight
        targets = center_by_label(self.logits[rows] + residuals, self.sentences.labels[rows])
        gram = inputs.T @ inputs + _ENCODING_L2_PENALTY * np.eye(inputs.shape[1])
        return replace(
            self,
            judge_residuals=SparseLogits(rows, (1 - fraction) * residuals),
            encodings=SparseFeatures(rows, np.c_[residuals - targets, inputs].astype(np.float32)),
            encoding_weights=fraction * np.r_[1, np.linalg.solve(gram, inputs.T @ targets)],
        )

    def add_answers(self, answers: SparseLogits) -> LabelModel:
        """Refit to answers, if they include both classes. Their logits are log-likelihood ratios."""
        answers = answers.filter_rows(self.sentences.labels > 0)
        if not answers.has_both_classes:
            return self
        penalty = self.config.answer_l2_penalty
        return self._refit("answers", answers.rows, expit(answers.logits), penalty, answers.logits)

    def _refit(
        self,
        signal: str,
        rows: np.ndarray,
        targets: np.ndarray,
        l2_penalty: float,
        evidence: np.ndarray | None = None,
    ) -> LabelModel:
        """Fit a text model to `targets`, and then a penalized logistic correction of all the weights."""
        labels = self.sentences.labels[rows]
        model = replace(self, signals=self.signals.copy())
        model = model._fit_signal(signal, Examples(rows, labels, targets, np.ones(len(rows))), 0.4, 3, True)
        initial = (model.logits + self.judge_residuals.to_dense(len(self.sentences)))[rows]
        mean = model.signals[rows].mean(0, dtype=np.float64)
        inputs = np.c_[model.signals[rows] - mean, self.encodings.take(rows), np.ones(len(rows))]
        penalties = np.r_[np.full(inputs.shape[1] - 1, l2_penalty), np.ones(1 + len(self.offsets))]

        def compute_loss(delta: np.ndarray) -> tuple[float, np.ndarray]:
            shared, by_relation = np.split(delta, [inputs.shape[1]])
            logits = initial + inputs @ shared + by_relation[labels]
            if evidence is None:
                errors, fit = expit(logits) - targets, targets * logits
            else:  # the marginal likelihood of answers that may be wrong
                errors = expit(logits) - expit(logits + evidence)
                fit = np.logaddexp(0, logits + evidence) - np.logaddexp(0, evidence)
            loss = (np.logaddexp(0, logits) - fit).sum() + penalties @ delta**2 / 2
            gradient = np.r_[errors @ inputs, np.bincount(labels, errors, len(by_relation))]
            return loss, gradient + penalties * delta

        delta = minimize(compute_loss, np.zeros(len(penalties)), jac=True, method="L-BFGS-B").x
        splits = np.cumsum([len(mean), len(self.encoding_weights), 1])
        weights, encoding_weights, [bias], offsets = np.split(delta, splits)
        offsets += bias - mean @ weights
        return replace(
            model,
            weights=self.weights + weights,
            offsets=self.offsets + offsets,
            encoding_weights=self.encoding_weights + encoding_weights,
        )

    def _fit_signal(
        self,
        name: str,
        examples: Examples,
        learning_rate: float,
        epochs: int,
        shared: bool = False,
        scale: float | np.ndarray = 1.0,
    ) -> LabelModel:
        """Add a text signal. Its column of `self.signals` is overwritten, since a copy would be large."""
        if name in self.disabled:
            return self
        sentences = self.sentences
        text_model = fit_text_model(
            sentences.fetch_phrases,
            sentences.pair_keys,
            examples,
            self.seed,
            shared=shared,
            learning_rate=learning_rate,
            epochs=epochs,
        )
        signal = TextSignal(text_model, np.full(len(self.offsets), scale), np.zeros(len(self.offsets)))
        self.signals[:, SIGNAL_INDEX[name]] = signal.score_sentences(sentences)
        return replace(self, text_signals={**self.text_signals, name: signal})


def sample_uncertain_rows(
    logits: np.ndarray, pool: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Uncertainty sampling: the rows of `pool` nearest the threshold, with Gumbel noise for diversity."""
    return pool[np.argsort(np.abs(logits[pool]) - generator.gumbel(0, 0.3, len(pool)))[:count]]
