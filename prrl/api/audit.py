"""Estimates how good a run's verdicts are, and redraws them at other thresholds."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from prrl.api import run_files as files
from prrl.api.clean_run import StoredRun, merge_answers
from prrl.api.review import ask_question, find_unique_ids
from prrl.api.thresholds import ThresholdUpdates, redraw_run
from prrl.corpus.judgments import UNJUDGED, JudgmentSource, match_answers, match_stored_answers
from prrl.corpus.schema import NULL_RELATION, find_indices
from prrl.corpus.sharding import ShardedCorpus
from prrl.evaluation.intervals import Interval, estimate_quality
from prrl.io.files import FilePath
from prrl.io.output import stage_output_directory
from prrl.io.uris import resolve_location
from prrl.judge.questions import Question, StopReview
from prrl.report.page import render_table
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list, format_path

_HEADINGS = {
    "accuracy": "accuracy",
    "keep_all_accuracy": "keep all",
    "precision": "precision",
    "recall": "recall",
}


@dataclass(frozen=True)
class AuditResult:
    """The result of `audit`. Intervals are at 95%. A metric that the judgments do not define is None.

    Attributes:
        rows: The audited rows: usable, outside the null relation, and without a training answer.
        kept: How many of them are kept.
        judged: How many of them are judged.
        accuracy: The fraction of verdicts that are right.
        keep_all_accuracy: The accuracy, and the precision, of keeping every row.
        precision: The fraction of kept rows whose label is correct.
        recall: The fraction of correctly labelled rows that are kept.
        auroc: How well the scores rank the judged rows.
        null_rows: The rows of the null relation that an audit can cover. They count in no field above.
        null_kept: How many of them are kept.
        relations: The same fields for each relation that has judgments, the null relation included.
        thresholds: The run's threshold for each relation where it is not 0.5.
        notes: Caveats about the estimates and the run.
    """

    rows: int
    kept: int
    judged: int
    accuracy: float | None
    accuracy_interval: Interval | None
    keep_all_accuracy: float | None
    keep_all_accuracy_interval: Interval | None
    precision: float | None
    precision_interval: Interval | None
    recall: float | None
    recall_interval: Interval | None
    auroc: float | None
    null_rows: int
    null_kept: int
    relations: dict[str, dict[str, Any]]
    thresholds: dict[str, float]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the header and the rows of a table of the estimates."""
        overall = f"overall, without {NULL_RELATION}" if self.null_rows else "overall"
        rows = [
            [name, f"{metrics['judged']:,}", *(_format_estimate(metrics, key) for key in _HEADINGS)]
            for name, metrics in [(overall, vars(self)), *self.relations.items()]
        ]
        return ["relation", "judged", *_HEADINGS.values()], rows

    def _repr_html_(self) -> str:
        return render_table(*self.format_table(), self.notes)


def audit(
    run: FilePath,
    answer: Callable[[Question], bool | None] | None = None,
    *,
    questions: int = 100,
    judged: JudgmentSource | None = None,
    null_rows: bool = False,
    threshold: ThresholdUpdates | None = None,
    seed: int = 0,
) -> AuditResult:
    """Estimate the quality of a run's verdicts from a random sample of its rows.

    Args:
        run: The directory of a `clean` run.
        answer: Returns whether a row's label is correct, or None to skip it. May raise StopReview. Its
            answers are appended to RUN/audit.jsonl, which trains nothing. With None, nothing is asked.
        questions: The maximum number of questions, which add to those of earlier audits.
        judged: Judgments to score instead of RUN/audit.jsonl, as a file or a mapping from ids to booleans.
        null_rows: Whether the questions are about rows of the null relation, instead of the others. Such a
            label is correct if the sentence states none of the corpus's relations.
        threshold: First rewrites the run to keep the rows with at least this score. In a mapping from
            relations to thresholds, the key None stands for the others, except the null relation.
        seed: The seed of the sample.

    Returns:
        The estimates, overall and by relation.

    Raises:
        InputError: If an argument is invalid, or no judgment is usable and there is no `threshold`.
    """
    if answer and judged is not None:
        raise InputError("--judged scores existing judgments, so it takes no questions")
    if null_rows and not answer:
        raise InputError("--null-rows chooses the questions, but none is asked; pass -n")
    if not resolve_location(run).is_dir():
        raise InputError("there is no such directory", run)
    audit_file, unknown_ids = Path(run, files.AUDIT_FILE), list[str]()
    with (
        nullcontext() if threshold is None else stage_output_directory(run, command="clean", overwrite=True)
    ) as staging:
        stored = StoredRun.open(run)
        corpus = ShardedCorpus.from_corpus(stored.read_corpus())
        judgments = np.full(len(corpus), UNJUDGED, np.int8)
        if judged is not None:
            judgments, unknown_ids = match_answers(judged, corpus)
        elif resolve_location(audit_file).exists():
            judgments, unknown_ids = match_stored_answers(audit_file, corpus.rows)
        if staging and threshold is not None:
            redraw_run(staging, stored, corpus, threshold)
    if staging:
        stored = StoredRun.open(run)

    (keep, scores), relations = stored.read_verdict_columns(), corpus.rows.gather_column("relation")
    answered = stored.read_answered() | (merge_answers(*stored.read_answers(corpus.rows)) != UNJUDGED)
    eligible = corpus.usable & ~answered & find_unique_ids(corpus.rows)
    claims = eligible & pc.not_equal(relations, NULL_RELATION).to_numpy()
    nulls = eligible & ~claims
    if answer:
        order = np.random.default_rng(seed).permutation(len(corpus))
        pool = (nulls if null_rows else claims) & (judgments == UNJUDGED)
        with suppress(StopReview):
            for index in order[pool[order]][:questions]:
                if (correct := ask_question(corpus.rows, index, answer, audit_file)) is not None:
                    judgments[index] = correct

    is_judged, notes = judgments != UNJUDGED, []
    if excluded_count := int((is_judged & answered).sum()):
        notes.append(f"Left out {excluded_count:,} judged rows whose answers trained the selector.")
    if excluded_count := int((is_judged & ~corpus.usable).sum()):
        notes.append(f"Left out {excluded_count:,} judged rows that could not be used.")
    if unknown_ids:
        notes.append(f"No row has these judgments' ids: {format_list(unknown_ids)}.")
    if threshold is None and not (is_judged & eligible).any():
        cause = "there is no judgment to score; answer some questions, or pass --judged."
        raise InputError(" ".join([cause, *notes]), run)
    if (stored.directory / files.MODEL_DIRECTORY).is_dir() and not files.is_model_current(stored.directory):
        notes.append(f"The run's model predates its verdicts; {files.describe_retraining(format_path(run))}.")

    def estimate(rows: np.ndarray) -> dict[str, Any]:
        # Scores adjust only our own sample, which is known to be uniform over the run's rows.
        columns = keep[rows], scores[rows], judgments[rows]
        return estimate_quality(*columns, use_scores=judged is None)

    names = sorted(
        relations.filter(is_judged & eligible).unique().to_pylist(),
        key=lambda name: (name == NULL_RELATION, name),
    )
    labels = find_indices(relations, names)
    by_relation = {name: estimate(eligible & (labels == label)) for label, name in enumerate(names)}
    return AuditResult(
        **estimate(claims),
        null_rows=int(nulls.sum()),
        null_kept=int(keep[nulls].sum()),
        relations=by_relation,
        thresholds=stored.thresholds,
        notes=notes,
    )


def _format_estimate(metrics: Mapping[str, Any], name: str) -> str:
    interval = metrics[f"{name}_interval"]
    return f"{metrics[name]:.0%} ({100 * interval[0]:.0f}–{100 * interval[1]:.0f})" if interval else "-"
