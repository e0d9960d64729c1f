"""Sources of frames: the formats of `prrl.io.records`, plus RDF, WikiBio infoboxes and directories."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, product
from pathlib import Path
from typing import Any

import numpy as np

from prrl.content.config import FrameConfig
from prrl.content.frames.values import parse_number
from prrl.io.files import FilePath, get_suffix, is_path, read_text, strip_compression_suffix
from prrl.io.line_blocks import read_lines
from prrl.io.records import Container, RecordBlock, Records, detect_container, read_blocks, read_records
from prrl.io.sources import RecordSource, list_directory
from prrl.io.uris import resolve_location
from prrl.io.values import BATCH_ROWS
from prrl.utils.errors import InputError

ROWS_KEY = "rows"
_RDF_SYNTAX = {".nt": "nt", ".ttl": "turtle", ".rdf": "xml", ".owl": "xml", ".xml": "xml"}
_TOTAL_LABEL = re.compile(
    r"(?:grand |sub-? ?)?(?:totals?|totale|totaal|sum|summe|gesamt|[合总總][计計]|итого)\b(?: ?\(.*\))?:?",
    re.I,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordList:
    """A block of parsed records with their locations."""

    items: tuple[tuple[str, dict[str, Any]], ...]

    def records(self) -> Records:
        return iter(self.items)


def get_source_path(source: object) -> FilePath | None:
    return source if is_path(source) else None


def is_directory(source: object) -> bool:
    return is_path(source) and resolve_location(source).is_dir()


def read_frame_blocks(source: RecordSource, config: FrameConfig) -> Iterator[RecordBlock | RecordList]:
    """Stream blocks of records for workers to parse."""
    if is_path(source) and is_directory(source):
        records = _read_directory(source, config)
    elif is_path(source) and (syntax := _RDF_SYNTAX.get(get_suffix(source))):
        from prrl.content.frames.rdf import read_rdf  # rdflib is slow to import

        records = read_rdf(source, syntax, config)
    elif is_path(source) and get_suffix(source) == ".box":
        records = _read_wikibio(source)
    elif detect_container(source) in (Container.DELIMITED, Container.XLSX):
        records = _drop_total_rows(list(read_records(source)), source)
    else:
        return read_blocks(source)
    return map(RecordList, batched(records, BATCH_ROWS, strict=False))


def _read_directory(directory: FilePath, config: FrameConfig) -> Records:
    """Yield a record for each file name without its extension: a table or a JSON object, and a text."""
    files_by_id: dict[str, list[str]] = {}
    for file in list_directory(directory):
        path = strip_compression_suffix(file.removeprefix(str(resolve_location(directory))).lstrip("/"))
        files_by_id.setdefault(Path(path).with_suffix("").as_posix(), []).append(file)
    for name, files in files_by_id.items():
        record: dict[str, Any] = {}
        for file in files:
            fields = _read_frame_file(file, config)
            if repeated := record.keys() & fields.keys():
                raise InputError(f"another file of the frame {name!r} also holds its {min(repeated)!r}", file)
            record |= fields
        yield Path(files[0]).name, {config.id_field: name} | record


def _read_frame_file(file: str, config: FrameConfig) -> dict[str, Any]:
    if (suffix := get_suffix(file)) in (".txt", ".text", ".md"):
        return {config.text_field: read_text(file)}
    if suffix in (".csv", ".tsv", ".xlsx"):
        return {ROWS_KEY: [row for _, row in _drop_total_rows(list(read_records(file)), file)]}
    if suffix == ".json":
        rows = [row for _, row in read_records(file)]
        return (
            rows[0] if detect_container(file) is Container.JSON_LINES and len(rows) == 1 else {ROWS_KEY: rows}
        )
    cause = "in a directory, each file is one frame's table (.csv, .tsv, .xlsx, .json) or text (.txt, .md)"
    raise InputError(f"{cause}; pass a file of several frames by its own name", file)


def _drop_total_rows(rows: list[tuple[str, dict[str, Any]]], source: object) -> Records:
    """Skip rows labelled "Total" if a cell is the sum of the rows above. Otherwise it may be a name."""
    kept: list[dict[str, Any]] = []
    section_start = 0
    for location, row in rows:
        label = next((cell.strip() for cell in row.values() if any(map(str.isalpha, cell))), "")
        if match := _TOTAL_LABEL.match(label):
            # Cells before the label are ignored, since the row number 3 is the sum of 1 and 2.
            amounts = dict([*row.items()][[*map(str.strip, row.values())].index(label) :])
            is_sum = any(_is_column_sum(amounts, kept[start:]) for start in {0, section_start})
            # A longer label may be a name, such as "Total Recall", so its row is never left out.
            is_total = is_sum and match.end() == len(label)
            if is_sum or match.end() == len(label):
                outcome = "was left out" if is_total else "is read as a frame; delete it if it is a total"
                _log.warning(f"{source}, {location}: the row {label!r} {outcome}")
            if is_total:
                section_start = len(kept)
                continue
        kept.append(row)
        yield location, row


def _is_column_sum(total: dict[str, Any], rows: list[dict[str, Any]]) -> bool:
    def parse_amount(cell: str, decimal_mark: str) -> float:
        return parse_number(re.sub(rf"[^-\d{decimal_mark}]", "", cell).replace(",", "."))

    for column, mark in product(total, ".,"):
        if (expected := parse_amount(total[column], mark)) and not np.isnan(expected):
            actual = np.nansum([parse_amount(row.get(column, ""), mark) for row in rows])
            if len(rows) > 1 and abs(actual - expected) <= 1e-3 * abs(expected):
                return True
    return False


def _read_wikibio(path: FilePath) -> Records:
    """Read infoboxes with one word per cell: `name_1:ada<TAB>name_2:byron<TAB>image:<none>`."""
    for location, line in read_lines(path):
        words: dict[str, list[str]] = {}
        for cell in line.split("\t"):
            name, colon, word = cell.partition(":")
            if not colon:
                raise InputError(f"expected cells like name_1:word, not {cell[:40]!r}", path, location)
            field, _, number = name.rpartition("_")
            if word != "<none>":
                words.setdefault(field if number.isdigit() else name, []).append(word)
        yield location, {field: " ".join(value) for field, value in words.items()}
