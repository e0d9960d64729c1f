"""Turns scores, thresholds and answers into a verdict, a reason and a suggestion for every row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit

from prrl.corpus.judgments import UNJUDGED
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.mining import MinedPattern
from prrl.selector.alternatives import Alternatives
from prrl.selector.job import Selection

DEFAULT_THRESHOLD = 0.5
NO_SUGGESTION = -1
ANSWER_REASON, OVERRIDE_PREFIX = "your answer", "the threshold overrides this: "
_MIN_NULL_SUGGESTION_SCORE = 0.6


@dataclass(frozen=True)
class RowScores:
    """What the selector says about each of its sentences, before any threshold.

    Attributes:
        scores: The probability that the row's label is correct.
        reasons: For the verdict at the default threshold.
        alternatives: The likeliest other relation.
    """

    scores: np.ndarray
    reasons: np.ndarray
    alternatives: Alternatives


@dataclass(frozen=True)
class Verdicts:
    """One entry per row of the corpus. `suggestion` is a label of the sentences, or NO_SUGGESTION."""

    keep: np.ndarray
    score: np.ndarray
    reason: np.ndarray
    suggestion: np.ndarray
    suggestion_score: np.ndarray
    alternatives: Alternatives


def build_verdicts(
    problems: pa.ChunkedArray,
    scored: np.ndarray,
    sentences: Sentences,
    row_scores: RowScores,
    answers: np.ndarray,
    thresholds: Mapping[str, float],
) -> Verdicts:
    """Decide about every row of a corpus.

    Args:
        problems: Why each row cannot be used, or null.
        scored: Marks the rows that are the `sentences`.
        sentences: The rows that the selector scored.
        row_scores: Its results.
        answers: The user's, by row. They always win.
        thresholds: The lowest score of a kept row, by relation, where it is not the default.
    """

    def extend(values: np.ndarray, default: np.ndarray | float | None = None) -> np.ndarray:
        column = np.full(len(scored), 0 if default is None else default, values.dtype)
        column[scored] = values
        return column

    usable, answered = problems.is_null().to_numpy(), answers != UNJUDGED
    score = extend(row_scores.scores, DEFAULT_THRESHOLD)
    reason = extend(row_scores.reasons, np.array("the selector was not trained on this relation", object))
    reason[~usable] = problems.drop_null().to_numpy()
    keep = usable.copy()
    keep[scored] = row_scores.scores >= get_thresholds(sentences, thresholds)[sentences.labels]
    overridden = np.flatnonzero(scored & (keep != (score >= DEFAULT_THRESHOLD)))
    prefixed = {text: OVERRIDE_PREFIX + text for text in set(reason[overridden])}
    reason[overridden] = list(map(prefixed.__getitem__, reason[overridden]))
    # Nothing is known about an unusable row, so it gets the mean score of the other dropped rows.
    dropped = score[scored & ~answered & (score < DEFAULT_THRESHOLD)]
    score[~usable] = dropped.mean() if len(dropped) else 0
    keep[answered] = score[answered] = answers[answered]
    reason[answered] = ANSWER_REASON

    local = row_scores.alternatives
    alternatives = Alternatives(extend(local.labels), extend(local.is_reversed), extend(local.scores))
    # A label of the null relation is wrong exactly if the row states a relation, so that is never suggested.
    null_scores = ((1 - score) * (1 - alternatives.scores) * extend(sentences.labels > 0)).astype(np.float32)
    is_checked, is_stated = ~keep & (alternatives.labels > 0), alternatives.scores > DEFAULT_THRESHOLD
    conditions = [is_checked & is_stated, is_checked & (null_scores >= _MIN_NULL_SUGGESTION_SCORE)]
    suggestion = np.select(conditions, [alternatives.labels, 0], NO_SUGGESTION)
    suggestion_score = np.where(is_stated, alternatives.scores, null_scores)
    return Verdicts(keep, score, reason, suggestion, suggestion_score, alternatives)


def get_thresholds(sentences: Sentences, thresholds: Mapping[str, float]) -> np.ndarray:
    """Return the threshold of each label."""
    return np.array([thresholds.get(name, DEFAULT_THRESHOLD) for name in sentences.relations])


def compute_scores(sentences: Sentences, selection: Selection) -> np.ndarray:
    """Return the probability that each label is correct: for the null relation, that no other is stated."""
    other_scores = selection.alternatives.scores if selection.alternatives else 0
    return np.where(sentences.labels > 0, expit(selection.logits), 1 - np.asarray(other_scores, float))


def choose_reasons(
    sentences: Sentences, selection: Selection, mined: list[MinedPattern], judged: SparseLogits
) -> np.ndarray:
    """For each row, the most direct reason that agrees with its verdict. Later kinds take precedence."""
    reasons, keep, constraints = selection.reasons.copy(), selection.logits >= 0, selection.constraints
    matches = sentences.match_patterns([pattern.pattern for pattern in reversed(mined)])
    for pattern, rows in zip(matches.patterns, matches.rows, strict=True):
        reasons[rows[keep[rows]]] = f"has the telling phrase “{pattern.phrase}”"
    agreed = judged.rows[(judged.logits >= 0) == keep[judged.rows]]
    reasons[agreed] = np.where(
        keep[agreed], "the judge finds the fact stated", "the judge does not find the fact stated"
    )
    for index in np.argsort(constraints.pattern_weights):
        pattern, rows = constraints.matches.patterns[index], constraints.matches.rows[index]
        if constraints.pattern_weights[index] > 0:
            reasons[rows[keep[rows] != pattern.negated]] = f"matches your pattern “{pattern.phrase}”"
    is_null = sentences.labels == 0
    if not (alternatives := selection.alternatives):
        reasons[is_null] = "claims no relation, so it is kept unchecked"
        return reasons
    reasons[is_null] = "no relation of the corpus is found stated"
    rows = np.flatnonzero(is_null & (alternatives.scores > DEFAULT_THRESHOLD))
    texts = [[f"seems to state {name}{end}" for end in ("", ", reversed")] for name in sentences.relations]
    reasons[rows] = np.array(texts, object)[alternatives.labels[rows], alternatives.is_reversed[rows] * 1]
    return reasons
