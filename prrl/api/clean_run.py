"""Writes and reads the directory of a cleaning run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prrl.api import run_files as files
from prrl.api.clean_content import RunContent
from prrl.api.clean_tables import ALTERNATIVE_COLUMNS, serialize_new_facts, serialize_verdicts, write_rows
from prrl.corpus.judgments import UNJUDGED, match_stored_answers
from prrl.corpus.originals import write_originals
from prrl.corpus.schema import NULL_RELATION, SCHEMA, Corpus, Source
from prrl.corpus.sharding import ShardedTable
from prrl.distributed.worker_group import Runtime
from prrl.io.files import FilePath
from prrl.io.manifest import find_command_files
from prrl.io.metadata import write_metadata
from prrl.io.output import finish_publication
from prrl.io.uris import fetch_directory, resolve_location
from prrl.io.values import BATCH_ROWS
from prrl.report.cleaning import MAX_FACTS, describe_counts, render_cleaning_report
from prrl.report.page import render_table
from prrl.selector.alternatives import Alternatives
from prrl.selector.classifier_training import train_on_selection
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.outcome import CleaningOutcome
from prrl.selector.store import StoredSelector
from prrl.selector.verdicts import ANSWER_REASON, OVERRIDE_PREFIX, RowScores
from prrl.utils.errors import InputError

if TYPE_CHECKING:
    from prrl.api.extractor import Extractor

_SUGGESTIONS_VERSION = 3


@dataclass(frozen=True)
class CleanResult:
    """The result of `clean` or `review`.

    Attributes:
        summary: The contents of run.json: counts, keep rates, patterns, hypotheses, the judge's calls and
            tokens, and the learning curve.
        notes: Caveats about the verdicts.
        parquet: The bytes of verdicts.parquet.
        new_facts_parquet: The bytes of new-facts.parquet.
        model: The classifier that was trained on the verdicts, if any.
    """

    summary: dict[str, Any]
    notes: list[str]
    parquet: pa.Buffer = field(repr=False)
    new_facts_parquet: pa.Buffer = field(repr=False)
    model: Extractor | None = None

    @cached_property
    def verdicts(self) -> pa.Table:
        """For each input row: `id`, `keep`, `score`, `reason`, the suggestion and the record's fields."""
        return pq.read_table(pa.BufferReader(self.parquet))

    @cached_property
    def new_facts(self) -> pa.Table:
        """The facts that the sentences state and the labels lack, best first, each with its best sentence."""
        return pq.read_table(pa.BufferReader(self.new_facts_parquet))

    def _repr_html_(self) -> str:
        rows = (
            [r["name"], f"{r['rows']:,}", f"{r['kept'] / r['rows']:.0%}"] for r in self.summary["relations"]
        )
        return render_table(
            ["relation", "rows", "kept"], rows, describe_counts(self.summary["counts"]) + self.notes
        )


@dataclass(frozen=True)
class RunInputs:
    """The arguments of `clean` that a later `review` needs. `answers` excludes those in answers.jsonl."""

    answers: np.ndarray
    notes: list[str]
    keep_format: bool
    sharded: bool


def merge_answers(answers: np.ndarray, overrides: np.ndarray) -> np.ndarray:
    return np.where(overrides == UNJUDGED, answers, overrides)


def train_final_model(job: Job, outcome: CleaningOutcome) -> Extractor | None:
    """Train a classifier on the verdicts, if the config asks for one and any row is kept."""
    keep = outcome.verdicts.keep[outcome.scored]
    if not job.config.train_model or not keep.any():
        return None
    from prrl.api.extractor import Extractor  # imports torch

    scores = outcome.verdicts.score[outcome.scored]
    return Extractor(train_on_selection(job, outcome.sentences.rows, keep, scores))


def finish_run(
    staging: Path | None,
    content: RunContent,
    inputs: RunInputs,
    notes: list[str],
    model: Extractor | None,
    **summary_overrides: Any,
) -> CleanResult:
    """Build the result, and write the run's files to `staging` unless it is None."""
    summary = content.summarize() | {"notes": notes} | summary_overrides
    result = CleanResult(summary, notes, serialize_verdicts(content), serialize_new_facts(content), model)
    if staging:
        _write_run(staging, content, inputs, result)
    return result


def _write_run(staging: Path, content: RunContent, inputs: RunInputs, result: CleanResult) -> None:
    corpus, sources = content.corpus, content.corpus.sources
    (staging / files.VERDICTS_FILE).write_bytes(result.parquet)
    (staging / files.NEW_FACTS_FILE).write_bytes(result.new_facts_parquet)
    write_rows(staging, content, inputs.answers, inputs.sharded)
    if inputs.keep_format:
        kept = corpus.gather_table("origins").filter(
            np.concatenate([ref.get()["keep"] for ref in content.columns])
        )
        write_originals(sources, kept, staging / files.ORIGINALS_DIRECTORY)
        sources = tuple(replace(s, name=str(resolve_location(s.name).resolve())) for s in sources)
    (staging / files.MINED_FILE).write_text("".join(f"{p}\n" for p in content.mined), encoding="utf-8")
    report = render_cleaning_report(
        content.outcomes,
        result.summary,
        sources=[source.name for source in corpus.sources],
        mined=content.mined,
        new_facts=next(content.iter_new_facts(MAX_FACTS)).to_pylist(),
    )
    (staging / files.REPORT_FILE).write_text(report, encoding="utf-8")
    if content.selector:
        content.selector.save(staging / files.SELECTOR_DIRECTORY)
    if result.model:
        result.model.classifier.save(staging / files.MODEL_DIRECTORY)
    metadata = result.summary | {
        "sources": list(map(asdict, sources)),
        "labels": content.relations,
        "fields": corpus.get_field_names(),
        "keep_format": inputs.keep_format,
        "sharded": inputs.sharded,
        "remarks": inputs.notes,
    }
    write_metadata(staging / files.RUN_FILE, files.RUN_KIND, files.FORMAT_VERSION, metadata)


@dataclass(frozen=True)
class StoredRun:
    """Reads a run that `clean` wrote.

    Attributes:
        path: The run's path or URI.
        directory: The run's directory, or a local copy of it.
        metadata: The contents of run.json.
    """

    path: FilePath
    directory: Path
    metadata: dict[str, Any]

    @classmethod
    def open(cls, path: FilePath) -> StoredRun:
        """Open a run, and raise InputError if it is not one or has an unknown format version."""
        finish_publication(resolve_location(path))
        directory = fetch_directory(path)
        return cls(path, directory, files.read_run_metadata(directory))

    @cached_property
    def config(self) -> CleanConfig:
        return CleanConfig.load(self.metadata["config"])

    @cached_property
    def selector(self) -> StoredSelector:
        if not self.metadata["episodes"]:
            raise InputError("this run only applied another run's selector; use that run", self.path)
        return StoredSelector.load(self.directory / files.SELECTOR_DIRECTORY)

    @property
    def thresholds(self) -> dict[str, float]:
        return self.metadata.get("thresholds", {})

    @property
    def relations(self) -> list[str]:
        """The selector's relations by label, the null one first."""
        names = {relation["name"] for relation in self.metadata["relations"]} - {NULL_RELATION}
        return self.metadata.get("labels") or [NULL_RELATION, *sorted(names)]

    @property
    def has_suggestions(self) -> bool:
        return self.metadata["format_version"] >= _SUGGESTIONS_VERSION

    def copy_files(self, staging: Path, *directories: str) -> None:
        """Stage the files that `clean` wrote to these subdirectories, so that they are kept."""
        for name in find_command_files(self.directory, "clean"):
            if name.partition("/")[0] in directories:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (self.directory / name).copy(staging / name)

    def read_verdict_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's `keep` and `score`, or raise InputError if they are not about the stored rows."""
        with self._translate_errors():
            table = pq.read_table(self.directory / files.VERDICTS_FILE, columns=["id", "keep", "score"])
            if (
                not table["id"]
                .cast(pa.string())
                .equals(self._read_column(files.ROWS_FILE, "id").cast(pa.string()))
            ):
                raise InputError(
                    f"{files.VERDICTS_FILE} and {files.ROWS_FILE} list different rows", self.path
                )
            keep, scores = table["keep"].cast(pa.bool_()).fill_null(False), table["score"].cast(pa.float64())
        return keep.to_numpy(), np.nan_to_num(scores.to_numpy())

    def read_answered(self) -> np.ndarray:
        """Mark the rows whose stored verdict is an answer, which may since have been deleted."""
        if self.has_suggestions:
            return self._read_column(files.ROWS_FILE, "answered").to_numpy()
        return self._read_column(files.VERDICTS_FILE, "reason").to_numpy() == ANSWER_REASON

    def read_row_scores(self, scored: np.ndarray) -> RowScores:
        """Return the selector's results for the `scored` rows, without the effects of the thresholds."""
        reasons = self._read_column(files.VERDICTS_FILE, "reason").filter(scored).fill_null("")
        reasons = pc.replace_substring_regex(reasons, f"^{OVERRIDE_PREFIX}", "")
        alternatives = Alternatives.create_unchecked(len(reasons))
        if self.has_suggestions:
            columns = (self._read_column(files.ROWS_FILE, name) for name in ALTERNATIVE_COLUMNS)
            labels, is_reversed, scores = (column.to_numpy()[scored] for column in columns)
            alternatives = Alternatives(labels, is_reversed, scores)
        # Dictionary encoding gives one object for each distinct reason.
        return RowScores(
            self.read_verdict_columns()[1][scored], pc.dictionary_encode(reasons).to_numpy(), alternatives
        )

    def read_corpus(self) -> Corpus:
        """Return the corpus as it was cleaned."""
        with self._translate_errors():
            rows = pq.read_table(self.directory / files.ROWS_FILE)
            verdicts = pq.read_table(self.directory / files.VERDICTS_FILE)
        names, columns = self.metadata["fields"], verdicts.columns[7 if self.has_suggestions else 4 :]
        if len(columns) < len(names):  # the `id` field is stored once, as the verdicts' id
            columns.insert(names.index("id"), verdicts["id"])
        origins = {n.removeprefix("origin_"): rows[n] for n in rows.column_names if n.startswith("origin_")}
        sources = tuple(map(Source.from_dict, self.metadata["sources"]))
        return Corpus(rows.select(SCHEMA.names), pa.table(columns, names=names), pa.table(origins), sources)

    def read_verdicts(self, runtime: Runtime) -> tuple[ShardedTable, np.ndarray, np.ndarray]:
        """Return the rows, sharded among the workers, and each row's stored `keep` and `score`."""
        with self._translate_errors():
            file = pq.ParquetFile(self.directory / files.ROWS_FILE)
            batches = file.iter_batches(BATCH_ROWS, columns=SCHEMA.names)
            rows = ShardedTable(runtime.create_group(pa.table, ((batch.cast(SCHEMA),) for batch in batches)))
        keep, scores = self.read_verdict_columns()
        return rows, keep, scores.astype(np.float32)

    def read_answers(self, rows: ShardedTable) -> tuple[np.ndarray, np.ndarray]:
        """Return, by row, the answers that were passed to `clean` and those in answers.jsonl."""
        provided = self._read_column(files.ROWS_FILE, "answer").to_numpy()
        if not (self.directory / files.ANSWERS_FILE).exists():
            return provided, np.full_like(provided, UNJUDGED)
        return provided, match_stored_answers(Path(self.path, files.ANSWERS_FILE), rows)[0]

    def _read_column(self, file: str, name: str) -> pa.ChunkedArray:
        with self._translate_errors():
            return pq.read_table(self.directory / file, columns=[name])[name]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"this run of `prrl clean` is incomplete or damaged: {error}", self.path
            ) from None
