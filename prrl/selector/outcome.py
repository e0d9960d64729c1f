"""A finished cleaning, and the tables that describe it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from prrl.corpus.judgments import UNJUDGED
from prrl.corpus.labels import (
    NULL_LIKE_ADVICE,
    SIMILAR_RELATIONS_ADVICE,
    find_null_like_relations,
    find_similar_relations,
)
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.worker_group import LocalWorkerGroup, WorkerGroup
from prrl.judge.active_sampling import Judgments
from prrl.judge.external import JudgeRecord
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.mining import MinedPattern
from prrl.selector.alternatives import Alternatives
from prrl.selector.config import CleanConfig
from prrl.selector.constraints import Constraints
from prrl.selector.job import Selection
from prrl.selector.new_facts import NewFacts
from prrl.selector.reinforce import EpisodeMetrics
from prrl.selector.store import StoredSelector
from prrl.selector.verdicts import RowScores, Verdicts, build_verdicts, choose_reasons, compute_scores
from prrl.utils.formatting import format_list

BAG_SIZES = {1: "1", 2: "2", 3: "3 to 5", 6: "6 to 20", 21: "over 20"}
_MIN_CALIBRATION_ANSWERS = 30


@dataclass(frozen=True)
class CleaningOutcome:
    """The verdicts of a corpus, and what they were drawn from.

    Attributes:
        scored: Marks the corpus's rows that are the `sentences`.
        answers: The user's, by row of the corpus.
        thresholds: By relation, where they are not the default.
        selector: The selector, if it was trained on this corpus.
    """

    config: CleanConfig
    corpus: ShardedCorpus
    scored: np.ndarray
    answers: np.ndarray
    thresholds: Mapping[str, float]
    sentences: Sentences
    row_scores: RowScores
    constraints: Constraints
    mined: list[MinedPattern]
    history: list[EpisodeMetrics] = field(default_factory=list)
    selector: StoredSelector | None = None

    @classmethod
    def from_selection(
        cls,
        config: CleanConfig,
        corpus: ShardedCorpus,
        scored: np.ndarray,
        answers: np.ndarray,
        thresholds: Mapping[str, float],
        sentences: Sentences,
        selection: Selection,
        judgments: Judgments | None = None,
        judge_record: JudgeRecord | None = None,
        mined: list[MinedPattern] | None = None,
    ) -> CleaningOutcome:
        """Score and explain the `sentences` from a selector's results. By default, patterns are mined."""
        constraints, alternatives, record = (
            selection.constraints,
            selection.alternatives,
            judge_record or JudgeRecord(),
        )
        mined = sentences.mine_patterns(selection.logits) if mined is None else mined
        reasons = choose_reasons(
            sentences, selection, mined, judgments.scores if judgments else SparseLogits()
        )
        record.explain_verdicts(reasons, selection.logits >= 0)
        row_scores = RowScores(
            compute_scores(sentences, selection),
            reasons,
            alternatives or Alternatives.create_unchecked(len(sentences)),
        )
        outcome = cls(config, corpus, scored, answers, thresholds, sentences, row_scores, constraints, mined)
        if not selection.history:
            return outcome
        patterns = list(constraints.matches.patterns), constraints.pattern_weights
        selector = StoredSelector(
            selection.selector, *patterns, judgments, record, row_scores.alternatives.model
        )
        return replace(outcome, history=selection.history, selector=selector)

    @property
    def judgments(self) -> Judgments | None:
        return self.selector.judgments if self.selector else None

    @property
    def judge_record(self) -> JudgeRecord:
        return self.selector.judge_record if self.selector else JudgeRecord()

    @cached_property
    def verdicts(self) -> Verdicts:
        return build_verdicts(
            self.corpus.problems, self.scored, self.sentences, self.row_scores, self.answers, self.thresholds
        )

    @cached_property
    def new_facts(self) -> NewFacts:
        is_suggested = self.verdicts.suggestion[self.scored] > 0
        return NewFacts.rank(self.sentences, self.row_scores.alternatives, is_suggested)

    def count_rows(self) -> dict[str, int]:
        keep, usable, suggestion = self.verdicts.keep, self.corpus.usable, self.verdicts.suggestion
        claims = self.sentences.claims
        claims_kept = int(keep[self.scored][claims].sum())
        return {
            "rows": len(keep),
            "kept": int(keep.sum()),
            "dropped": int((~keep & usable).sum()),
            "unusable": int((~keep & ~usable).sum()),
            "claims": len(claims),
            "claims_kept": claims_kept,
            "null_rows": len(self.sentences) - len(claims),
            "null_kept": int(keep[self.scored].sum()) - claims_kept,
            "suggested_relations": int((suggestion > 0).sum()),
            "suggested_reversed": int(self.verdicts.alternatives.is_reversed[suggestion > 0].sum()),
            "suggested_null": int((suggestion == 0).sum()),
            "new_facts": len(self.new_facts),
            "answers": int((self.answers != UNJUDGED).sum()),
            "judge_questions": self.judgments.query_count if self.judgments else 0,
        }

    def summarize_relations(self) -> list[dict[str, Any]]:
        """The most frequent first."""
        rows, kept = (
            self.sentences.sum_by_relation(),
            self.sentences.sum_by_relation(self.verdicts.keep[self.scored]),
        )
        labels = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]
        return [
            {"name": self.sentences.relations[i], "rows": int(rows[i]), "kept": int(kept[i])} for i in labels
        ]

    def summarize_bag_sizes(self) -> list[dict[str, Any]]:
        claims = self.sentences.claims
        group = np.digitize(self.sentences.bag_sizes[claims], list(BAG_SIZES)) - 1
        keep = self.verdicts.keep[self.scored][claims]
        return [
            {"name": name, "rows": int((group == i).sum()), "kept": int(keep[group == i].sum())}
            for i, name in enumerate(BAG_SIZES.values())
            if (group == i).any()
        ]

    def summarize_patterns(self) -> list[dict[str, Any]]:
        constraints, keep = self.constraints, self.verdicts.keep[self.scored]
        matches = zip(
            constraints.matches.patterns,
            constraints.matches.rows,
            constraints.pattern_weights.tolist(),
            strict=True,
        )
        return [
            {"name": str(pattern), "rows": len(rows), "kept": int(keep[rows].sum()), "trust": trust}
            for pattern, rows, trust in matches
        ]

    def summarize_hypotheses(self) -> list[dict[str, Any]]:
        if self.judgments is None:
            return []
        asked = self.sentences.sum_by_relation(rows=self.judgments.scores.rows)
        return [
            {"name": self.sentences.relations[label], "asked": int(asked[label]), **vars(calibration)}
            | {"symmetric": bool(self.sentences.is_symmetric[label])}
            for label, calibration in self.judgments.calibrations.items()
        ]

    def _list_score_notes(self) -> Iterator[str]:
        if self.config.method != "best":
            yield "Scores are the policy's probabilities of keeping a row. They only rank."
            if not self.verdicts.keep[self.scored][self.sentences.claims].any():
                yield "The policy keeps nothing, as its classifier is weak. Try more --epochs."
            return
        if not self.history:
            return
        answers = self.constraints.answers.filter_rows(self.sentences.labels > 0)
        if len(answers.rows) and not answers.has_both_classes:
            yield "The answers are nearly all of one class, so they count on their own rows only."
        is_calibrated = answers.has_both_classes and len(answers.rows) >= _MIN_CALIBRATION_ANSWERS
        is_calibrated |= len(self.judge_record.answers.rows) >= _MIN_CALIBRATION_ANSWERS
        if not is_calibrated and not (self.judgments and len(self.judgments.scores.rows)):
            yield (
                "With no judge and few or no answers, scores only rank, and rows are dropped only if pairs "
                "repeat and their large bags are less typical. `prrl review` sets the threshold."
            )

    def list_notes(self) -> list[str]:
        """Return the caveats of these verdicts."""
        return list_notes(LocalWorkerGroup([self]))

    def _list_selector_notes(self) -> list[str]:
        notes = [*self._list_score_notes(), *self.judge_record.notes]
        if names := find_similar_relations(self.sentences.relations):
            notes.append(
                f"Some relations differ only in case or punctuation: {format_list(names)}. "
                + SIMILAR_RELATIONS_ADVICE
            )
        if names := find_null_like_relations(self.sentences.relations):
            notes.append(f"A label is taken as a real relation: {format_list(names)}. {NULL_LIKE_ADVICE}")
        problems: dict[str, list[str]] = {}
        for entry in self.summarize_hypotheses():
            if entry["problem"]:
                problems.setdefault(entry["problem"], []).append(entry["name"])
        notes += [
            f"The judge has no weight for {format_list(names)}: {problem}."
            for problem, names in problems.items()
        ]
        named = {pattern.relation for pattern in self.constraints.matches.patterns}
        if absent := sorted(named - set(self.sentences.relations[1:])):
            notes.append(
                f"Some patterns are for relations that the corpus does not claim: {format_list(absent)}."
            )
        return notes

    def _list_untrained_relations(self) -> list[str]:
        if not (untrained := self.corpus.usable & ~self.scored).any():
            return []
        return self.corpus.rows.gather_column("relation").filter(untrained).unique().to_pylist()


def list_notes(outcomes: WorkerGroup[CleaningOutcome]) -> list[str]:
    """Return the caveats of the verdicts of a corpus whose rows are divided among `outcomes`."""
    first, *others = outcomes.run_all(CleaningOutcome._list_selector_notes)
    notes = [note for note in first if all(note in other for other in others)]
    if unknown := sorted(set().union(*outcomes.run_all(CleaningOutcome._list_untrained_relations))):
        notes.append(f"The selector was not trained on {format_list(unknown)}, so those rows are kept.")
    return notes


def select_answers(answers: np.ndarray, scored: np.ndarray) -> SparseLogits:
    """Return the answers about the `scored` rows, indexed among those."""
    rows = np.flatnonzero(answers[scored] != UNJUDGED)
    return SparseLogits.from_answers(rows, answers[scored][rows] == 1)
