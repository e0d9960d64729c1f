"""Asks about a run's most informative sentences, and updates the run with the answers."""

import html
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from prrl.api import run_files as files
from prrl.api.clean_content import RunContent
from prrl.api.clean_run import (
    CleanResult,
    RunInputs,
    StoredRun,
    finish_run,
    merge_answers,
    train_final_model,
)
from prrl.corpus.judgments import UNJUDGED, compute_row_stamp, is_label_studio_export, match_stored_answers
from prrl.corpus.marking import mark_entities
from prrl.corpus.originals import get_original_names
from prrl.corpus.schema import find_indices
from prrl.corpus.sharding import ShardedCorpus, ShardedTable
from prrl.distributed.worker_group import Runtime
from prrl.io.files import FilePath
from prrl.io.manifest import MANIFEST_NAME, find_command_files
from prrl.io.output import stage_output_directory, stage_output_file
from prrl.io.uris import fetch_file, resolve_location
from prrl.judge.questions import Question, StopReview, build_question
from prrl.label_model.model import sample_uncertain_rows
from prrl.label_model.sentences import Sentences
from prrl.selector.job import Job
from prrl.selector.outcome import CleaningOutcome, select_answers
from prrl.selector.pipeline import SelectorInputs, create_predictor, fit_label_model, train_selector
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_path
from prrl.utils.random import derive_key

_QUESTIONS_PER_REFIT = 10
_LABELING_CONFIG = """<View>
  <Style>mark.head { background: #d7e8ff; } mark.tail { background: #ffe2bd; }</Style>
  <HyperText name="sentence" value="$html" inline="true"/>
  <Header value="Does the sentence state this?" size="5"/>
  <Text name="claim" value="$claim"/>
  <Choices name="correct" toName="sentence" choice="single" required="true">
    <Choice value="Yes"/>
    <Choice value="No"/>
  </Choices>
</View>
"""


@dataclass(frozen=True)
class ExportResult:
    """The result of `export_questions`.

    Attributes:
        task_count: The number of tasks that were written.
        config_file: The labeling config for the Label Studio project.
    """

    task_count: int
    config_file: Path


def review(
    run: FilePath,
    answer: Callable[[Question], bool | None],
    *,
    questions: int = 100,
    pool: Collection[str] | None = None,
    answers_file: FilePath | None = None,
    train_model: bool = True,
) -> CleanResult:
    """Ask about the least certain rows of a run, and update its verdicts, report, selector and model.

    Args:
        run: The directory of a `clean` run with the method `best`.
        answer: Returns whether a row's label is correct, or None to skip it. May raise StopReview.
        questions: The maximum number of questions. With 0, the saved answers are applied.
        pool: The ids that may be asked about. With None, all may.
        answers_file: The file that each answer is appended to at once; by default RUN/answers.jsonl.
            A Label Studio export is only read, and its answers are appended to the default file.
        train_model: Whether a model that the answers make stale is retrained. If not, it is deleted.

    Returns:
        The updated run. Its `model` is None unless the model was retrained.

    Raises:
        InputError: If the run cannot be reviewed, is locked, or has answers about other sentences.
    """
    location = resolve_location(run)
    if not location.is_dir():
        raise InputError("there is no such directory", run)
    with stage_output_directory(run, command="clean", inputs=[answers_file], overwrite=True) as staging:
        stored = StoredRun.open(run)
        reviewer = _Reviewer(stored)
        corpus, keep_format = reviewer.corpus, stored.metadata["keep_format"]
        if keep_format:
            get_original_names(corpus.sources)
        provided, saved = stored.read_answers(corpus.rows)
        answers = merge_answers(provided, saved)
        if answers_file and resolve_location(answers_file).exists():
            imported, _ = match_stored_answers(answers_file, corpus.rows)
            answers = merge_answers(answers, imported)
            if is_label_studio_export(answers_file):
                answers_file, new = None, np.flatnonzero((imported != UNJUDGED) & (imported != saved))
                records = zip(corpus.rows.take(new).to_pylist(), (imported[new] == 1).tolist(), strict=True)
                _append_answers(Path(run, files.ANSWERS_FILE), records)

        log = answers_file or Path(run, files.ANSWERS_FILE)
        with suppress(StopReview):
            for index in reviewer.choose_rows(answers, pool, questions):
                if (correct := ask_question(corpus.rows, index, answer, log)) is not None:
                    answers[index] = correct

        if answers_file:  # the run keeps them, since a later command may not be passed that file
            provided = np.where(saved == UNJUDGED, answers, provided)
        outcome = reviewer.refit(answers)
        inputs = RunInputs(
            provided, stored.metadata["remarks"], keep_format, stored.metadata.get("sharded", False)
        )
        notes, model = [*inputs.notes, *outcome.list_notes()], None
        model_files = [n for n in find_command_files(location, "clean") if n.startswith("model/")]
        previous_keep = pq.read_table(stored.directory / files.VERDICTS_FILE, columns=["keep"])["keep"]
        if files.is_model_current(location) and previous_keep.equals(
            pa.chunked_array([outcome.verdicts.keep])
        ):
            stored.copy_files(staging, files.MODEL_DIRECTORY)
        elif model_files:
            model = train_final_model(reviewer.job, outcome) if train_model else None
        elif (location / files.MODEL_DIRECTORY).is_dir():
            notes.append(
                f"The run's model predates the answers; `prrl train {format_path(run)}` trains a new one."
            )
        result = finish_run(staging, RunContent.from_outcome(outcome), inputs, notes, model)
        if model:
            files.write_provenance(staging / files.MODEL_DIRECTORY, files.compute_answers_digest(location))
    return result


def export_questions(
    run: FilePath, output: FilePath, *, questions: int = 100, overwrite: bool = False
) -> ExportResult:
    """Write the least certain rows of a run as Label Studio tasks. `review` reads their export.

    Args:
        run: The directory of a `clean` run with the method `best`. It is not changed.
        output: The `.json` file of tasks. The labeling config is written beside it, as `.xml`.
        questions: The maximum number of tasks.
        overwrite: Whether those two files may be replaced.

    Returns:
        The number of tasks and the config's path.

    Raises:
        InputError: If the run cannot be reviewed, or an output cannot be replaced safely.
    """
    if Path(output).suffix != ".json":
        raise InputError("Label Studio imports tasks from a name that ends in .json", output)
    stored, config_file = StoredRun.open(run), Path(output).with_suffix(".xml")
    inputs = [Path(run, name) for name in (*find_command_files(stored.directory, "clean"), MANIFEST_NAME)]
    with (
        stage_output_file(output, overwrite=overwrite, inputs=inputs) as tasks_staging,
        stage_output_file(config_file, overwrite=overwrite, inputs=inputs) as config_staging,
    ):
        reviewer = _Reviewer(stored)
        rows = reviewer.corpus.rows
        chosen = np.fromiter(
            reviewer.choose_rows(merge_answers(*stored.read_answers(rows)), None, questions), int
        )
        tasks = list(map(_build_task, rows.take(chosen).to_pylist()))
        tasks_staging.write_bytes(orjson.dumps(tasks, option=orjson.OPT_INDENT_2))
        config_staging.write_text(_LABELING_CONFIG)
    return ExportResult(len(tasks), config_file)


def _build_task(row: dict[str, Any]) -> dict[str, Any]:
    marked = "".join(
        f'<mark class="{role}">{html.escape(text)}</mark>' if role else html.escape(text)
        for text, role in mark_entities(row)
    )
    claim = "{head_name} → {relation} → {tail_name}".format_map(row)
    return {
        "data": {
            "row_id": row["id"],
            "stamp": compute_row_stamp(row),
            "html": f"<p>{marked}</p>",
            "claim": claim,
        }
    }


def ask_question(
    rows: ShardedTable, index: int, answer: Callable[[Question], bool | None], log: FilePath
) -> bool | None:
    """Ask about a row, and append the answer to `log` unless the row is skipped."""
    [row] = rows.take(np.array([index])).to_pylist()
    if (correct := answer(build_question(row))) is None:
        return None
    _append_answers(log, [(row, bool(correct))])
    return bool(correct)


def find_unique_ids(rows: ShardedTable) -> np.ndarray:
    """Mark the rows whose id is unique. An answer is stored under an id, so only these can have one."""
    ids = rows.gather_column("id")
    codes = find_indices(ids, ids.unique())
    return np.bincount(codes)[codes] == 1


def read_current_verdicts(run: StoredRun, runtime: Runtime) -> tuple[ShardedTable, np.ndarray, np.ndarray]:
    """As `StoredRun.read_verdicts`, but including the answers of an interrupted review."""
    rows, keep, scores = run.read_verdicts(runtime)
    if not (run.directory / files.ANSWERS_FILE).exists():
        return rows, keep, scores
    provided, saved = run.read_answers(rows)
    answers = merge_answers(provided, saved)
    answered = answers != UNJUDGED
    if answered.sum() == run.metadata["counts"]["answers"] and (keep == saved)[saved != UNJUDGED].all():
        return rows, keep, scores
    if run.config.method == "best" and run.metadata["episodes"]:
        verdicts = _Reviewer(run).refit(answers).verdicts
        return rows, verdicts.keep, verdicts.score.astype(np.float32)
    return (
        rows,
        np.where(answered, answers == 1, keep),
        np.where(answered, answers, scores).astype(np.float32),
    )


class _Reviewer:
    """Refits the label model of a stored run to answers, and chooses the rows to ask about."""

    def __init__(self, run: StoredRun) -> None:
        if run.config.method != "best":
            raise InputError("only a run of --method best can be reviewed", run.path)
        self.job, self.corpus = Job(run.config), ShardedCorpus.from_corpus(run.read_corpus())
        self.thresholds = run.thresholds
        self.sentences = sentences = Sentences(self.corpus.rows.filter(self.corpus.usable))
        matches = sentences.match_patterns(run.selector.patterns)
        label_model = fit_label_model(self.job, sentences, matches)
        stored = run.selector
        model = stored.alternative_model and replace(stored.alternative_model, null_shift=0)
        self.inputs = SelectorInputs(
            sentences,
            matches,
            label_model,
            stored.judgments,
            judge_record=stored.judge_record,
            alternatives=model.predict(sentences) if model else None,
        )

    def refit(self, answers: np.ndarray) -> CleaningOutcome:
        usable, judgments = self.corpus.usable, self.inputs.judgments
        selection = train_selector(self.job, self.inputs, select_answers(answers, usable))
        return CleaningOutcome.from_selection(
            self.job.config,
            self.corpus,
            usable,
            answers,
            self.thresholds,
            self.sentences,
            selection,
            judgments,
            self.inputs.judge_record,
        )

    def choose_rows(self, answers: np.ndarray, pool: Collection[str] | None, count: int) -> Iterator[int]:
        """Yield row indices. The caller updates `answers` in place, which informs the later choices."""
        predict, seed = create_predictor(self.job, self.inputs), self.job.config.seed
        usable, claims, ids = self.corpus.usable, self.sentences.claims, self.corpus.rows.gather_column("id")
        row_indices, eligible = (
            np.flatnonzero(usable),
            (answers == UNJUDGED) & find_unique_ids(self.corpus.rows),
        )
        if pool is not None:
            eligible &= find_indices(ids, list(map(str, pool))) >= 0
        remaining = claims[eligible[row_indices[claims]]]
        if count and not len(remaining) and (answers == UNJUDGED).all():
            raise InputError("there is no row to ask about: each must claim a relation and have a unique id")
        generator = np.random.default_rng(derive_key(seed, "review", int((answers != UNJUDGED).sum())))
        for asked in range(0, count, _QUESTIONS_PER_REFIT):
            logits = predict(select_answers(answers, usable))
            chosen = sample_uncertain_rows(
                logits, remaining, min(_QUESTIONS_PER_REFIT, count - asked), generator
            )
            if not len(chosen):
                return
            remaining = np.setdiff1d(remaining, chosen)
            yield from row_indices[chosen].tolist()


def _append_answers(path: FilePath, answers: Iterable[tuple[dict[str, Any], bool]]) -> None:
    with stage_output_file(path, overwrite=True) as file:
        lines = fetch_file(path).read_bytes().splitlines() if resolve_location(path).exists() else []
        for row, correct in answers:
            lines.append(orjson.dumps({"id": row["id"], "correct": correct, "stamp": compute_row_stamp(row)}))
        file.write_bytes(b"\n".join([*lines, b""]))
