"""Reads judgments and answers, as JSON Lines or a Label Studio export, and matches them to rows."""

import codecs
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from prrl.corpus.id_history import CONTENT_COLUMNS, find_moved_rows
from prrl.corpus.schema import find_indices
from prrl.corpus.sharding import ShardedCorpus, ShardedTable
from prrl.io.files import FilePath, open_bytes, read_text
from prrl.io.line_blocks import read_json_lines
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError

UNJUDGED = -1

JudgmentSource = FilePath | Mapping[str, bool]

_BOOLEAN = TypeAdapter(bool)
_CHOICE_VOTES = {"Yes": 1, "No": -1}
_SNIFF_BYTES = 1024


class _Judgment(NamedTuple):
    id: str
    correct: bool
    stamp: str | None
    location: str


def compute_row_stamp(row: Mapping[str, object]) -> str:
    """Hash a row's text, relation and entity ids, which identify it when its id changes."""
    return compute_digest(orjson.dumps([row[name] for name in CONTENT_COLUMNS]))


def read_judgments(source: JudgmentSource) -> dict[str, bool]:
    """Return the judgment of each id. The last line for an id wins, so appending corrects an answer."""
    return {judgment.id: judgment.correct for judgment in _parse_judgments(source)}


def match_answers(source: JudgmentSource, corpus: ShardedCorpus) -> tuple[np.ndarray, list[str]]:
    """Match judgments to the sentences that they were made about.

    Args:
        source: A JSON Lines file, or a mapping from ids to booleans.
        corpus: The corpus, as just read from its files.

    Returns:
        For each row 1 if its label is correct, 0 if not, or UNJUDGED; and the ids that no row has.

    Raises:
        InputError: If a line is malformed, its id now names a different sentence, or no id matches.
    """
    if not isinstance(source, Mapping) and len(moved := find_moved_rows(corpus, source)):
        moved_ids = set(corpus.rows.gather_column("id").take(moved).to_pylist())
        for judgment in _parse_judgments(source):
            if judgment.stamp is None and judgment.id in moved_ids:
                raise InputError(
                    f"the id {judgment.id!r} is a record number, and that record has changed since this "
                    "file was saved; restore the data, or correct the ids and save this file again",
                    source,
                    judgment.location,
                )
    return match_stored_answers(source, corpus.rows)


def match_stored_answers(source: JudgmentSource, rows: ShardedTable) -> tuple[np.ndarray, list[str]]:
    """As `match_answers`, for rows whose files are not consulted. A stamped line follows its sentence."""
    if not (judgments := list(_parse_judgments(source))):
        return np.full(len(rows), UNJUDGED, np.int8), []
    ids = rows.gather_column("id")
    indices = find_indices(pa.array([j.id for j in judgments], pa.string()), ids.combine_chunks())
    stamped = [number for number, j in enumerate(judgments) if j.stamp is not None and indices[number] >= 0]
    current_stamps = dict(zip(stamped, _compute_stamps(rows.take(indices[stamped])), strict=True))
    moved = {n for n, j in enumerate(judgments) if j.stamp is not None and j.stamp != current_stamps.get(n)}
    ids_by_stamp = defaultdict(list)
    if moved:
        for stamp, row_id in zip(rows.map_partitions(_compute_stamps), ids.to_pylist(), strict=True):
            ids_by_stamp[stamp].append(row_id)

    by_id: dict[str, bool] = {}
    for number, judgment in enumerate(judgments):
        new_ids = ids_by_stamp[judgment.stamp] if number in moved else [judgment.id]
        if not new_ids and indices[number] >= 0:
            cause = f"this answer was about another sentence with the id {judgment.id!r}, now absent"
            raise InputError(f"{cause}; delete the line, or move the file away", source, judgment.location)
        by_id |= dict.fromkeys(new_ids or [judgment.id], judgment.correct)
    return _match_ids(by_id, ids, source)


def is_label_studio_export(path: FilePath) -> bool:
    """Whether the file is a JSON array, as Label Studio exports, rather than JSON Lines."""
    with open_bytes(path) as stream:
        return stream.read(_SNIFF_BYTES).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")


def _read_label_studio_export(path: FilePath) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each task's majority answer. Ground-truth annotations take precedence, and a tie is no answer."""
    try:
        tasks = orjson.loads(read_text(path))
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", path, f"line {error.lineno}") from None
    for number, task in enumerate(tasks, 1):
        try:
            record = {"id": task["data"]["row_id"], "stamp": task["data"]["stamp"]}
            annotations = [entry for entry in task["annotations"] if not entry.get("was_cancelled")]
            balance = sum(
                _CHOICE_VOTES[choice]
                for annotation in [entry for entry in annotations if entry.get("ground_truth")] or annotations
                for result in annotation["result"]
                if result.get("from_name") == "correct"
                for choice in result["value"]["choices"]
            )
        except KeyError, TypeError, AttributeError:
            cause = (
                "expected JSON Lines, or Label Studio's JSON export (not JSON-MIN) of the tasks from "
                "`prrl review --export`"
            )
            raise InputError(cause, path, f"item {number}") from None
        if balance:
            yield f"item {number}", record | {"correct": balance > 0}


def _parse_judgments(source: JudgmentSource) -> Iterator[_Judgment]:
    records: Iterator[tuple[str, dict[str, Any]]]
    if isinstance(source, Mapping):
        file, records = None, ((f"id {key}", {"id": key, "correct": value}) for key, value in source.items())
    else:
        file, records = (
            source,
            (_read_label_studio_export if is_label_studio_export(source) else read_json_lines)(source),
        )
    for location, record in records:
        try:
            value = record["correct"]
            correct = _BOOLEAN.validate_python(value.item() if isinstance(value, np.generic) else value)
            stamp = str(record["stamp"]) if record.get("stamp") else None
            yield _Judgment(str(record["id"]), correct, stamp, location)
        except KeyError, ValidationError:
            raise InputError('expected {"id": ..., "correct": true or false}', file, location) from None


def _compute_stamps(rows: pa.Table) -> np.ndarray:
    return np.array([compute_row_stamp(row) for row in rows.select(CONTENT_COLUMNS).to_pylist()], object)


def _match_ids(
    judgments: dict[str, bool], ids: pa.ChunkedArray, source: JudgmentSource
) -> tuple[np.ndarray, list[str]]:
    judged_ids, file = list(judgments), None if isinstance(source, Mapping) else source
    indices = find_indices(ids, judged_ids)
    row_counts = np.bincount(indices[indices >= 0], minlength=len(judged_ids))
    if judged_ids and not row_counts.any():
        raise InputError(
            f"none of its ids, such as {judged_ids[0]!r}, matches a row id, such as '{ids[0]}'", file
        )
    if row_counts.max(initial=0) > 1:
        raise InputError(
            f"several rows have the id {judged_ids[row_counts.argmax()]!r}; make ids unique", file
        )
    unknown_ids = [judged_ids[index] for index in np.flatnonzero(row_counts == 0)]
    return np.array([*judgments.values(), UNJUDGED], np.int8)[indices], unknown_ids
