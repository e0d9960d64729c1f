"""Reads records from any supported file or in-memory table. A file's format is detected from its content."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import batched, count
from typing import Any, Protocol

import pyarrow as pa

from prrl.io.delimited import batch_rows, read_delimited_batches
from prrl.io.files import NOT_UTF8, FilePath, add_error_context, get_suffix, is_path, open_bytes
from prrl.io.json_records import find_group_keys, split_json_document, split_json_lines
from prrl.io.memory import convert_table, is_table
from prrl.io.schemas import concat_tables
from prrl.io.sources import RecordSource
from prrl.io.values import BATCH_ROWS, to_records, to_table
from prrl.io.xlsx import read_sheet_rows
from prrl.utils.errors import InputError

type Records = Iterator[tuple[str, dict[str, Any]]]

_PREFIX_BYTES = 1 << 16
_WRAPPED_ARRAY = re.compile(rb'\s*\{\s*"[^"]*"\s*:\s*\[\s*\{')


class Container(StrEnum):
    """How a source stores its records. Runs store these values."""

    TABLE = "table"
    PARQUET = "Parquet"
    DELIMITED = "CSV or TSV"
    XLSX = "Excel"
    JSON_LINES = "JSON Lines"
    JSON_ARRAY = "JSON"
    JSON_WRAPPED = "JSON array in an object"


class RecordBlock(Protocol):
    """Some thousands of records. A block can be pickled, so that a worker parses it."""

    def records(self) -> Records:
        """Yield each record's location ("line 3" or "record 3") and fields."""

    def to_table(self) -> pa.Table: ...


@dataclass(frozen=True)
class ParsedBlock:
    """A table or a sequence of dicts, and the number of each row, counted in `unit`."""

    rows: pa.Table | Sequence[dict[str, Any]]
    numbers: Sequence[int]
    unit: str = "record"
    path: FilePath | None = None

    def records(self) -> Records:
        records = to_records(self.rows) if isinstance(self.rows, pa.Table) else self.rows
        return zip((f"{self.unit} {number}" for number in self.numbers), records, strict=True)

    def to_table(self) -> pa.Table:
        with add_error_context(self.path):
            return self.rows if isinstance(self.rows, pa.Table) else to_table(self.rows)


def read_prefix(path: FilePath) -> bytes:
    """Return the first 64 KB of a file, without a byte order mark."""
    with open_bytes(path) as stream:
        return stream.read(_PREFIX_BYTES).removeprefix(codecs.BOM_UTF8)


def detect_container(source: RecordSource) -> Container:
    """Detect how `source` stores its records. Text that is not JSON is DELIMITED.

    Raises:
        InputError: If the file is missing, empty, XML or binary, or `source` has an unsupported type.
    """
    if not is_path(source):
        if is_table(source) or (isinstance(source, Iterable) and not isinstance(source, Mapping)):
            return Container.TABLE
        raise InputError(f"expected a path, a table or a list of dicts, not a {type(source).__name__}")
    prefix, suffix = read_prefix(source), get_suffix(source)
    if not prefix.strip() and len(prefix) < _PREFIX_BYTES - len(codecs.BOM_UTF8):
        raise InputError("the file is empty", source)
    if prefix.startswith(b"PAR1"):
        return Container.PARQUET
    if prefix.startswith(b"PK\x03\x04"):
        return Container.XLSX
    if prefix.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an old or encrypted workbook; save it as .xlsx or CSV", source)
    if prefix.startswith(b"\x1f\x8b"):
        raise InputError("this is compressed with gzip; end its name with .gz, or decompress it", source)
    if b"\0" in prefix[:4]:
        raise InputError(NOT_UTF8, source)
    if suffix == ".xml" or prefix.lstrip().startswith((b"<?xml", b"<!DOCTYPE", b"<html")):
        raise InputError("this is XML or HTML, not a table of records", source)
    first_byte = b"" if suffix in (".csv", ".tsv") else prefix.lstrip()[:1]
    if first_byte == b"[":
        return Container.JSON_ARRAY
    if first_byte == b"{" or suffix in (".json", ".jsonl", ".ndjson"):
        is_wrapped = (
            suffix not in (".jsonl", ".ndjson") and _WRAPPED_ARRAY.match(prefix) and _has_one_key(source)
        )
        return Container.JSON_WRAPPED if is_wrapped else Container.JSON_LINES
    return Container.DELIMITED


def read_blocks(source: RecordSource, *, header: bool = True) -> Iterator[RecordBlock]:
    """Stream the records of one file or table in blocks. JSON is parsed only when a block is used.

    Args:
        source: A file, a pipe, "-" for standard input, an in-memory table, or an iterable of dicts.
        header: Whether CSV, TSV and xlsx have a header. If not, columns are "column 1", "column 2", ...

    Raises:
        InputError: If the source is malformed or exceeds a limit. The message names the file and record.
    """
    with add_error_context(source):
        yield from _open_blocks(source, detect_container(source), header)


def is_empty_file(path: FilePath) -> bool:
    """Return whether a file is blank, or holds only a header, a schema or `[]`."""
    prefix = read_prefix(path)
    if len(prefix) >= _PREFIX_BYTES - len(codecs.BOM_UTF8):
        return False
    return not prefix.strip() or not any(map(len, read_tables(path)))


def read_tables(source: RecordSource, *, header: bool = True) -> Iterator[pa.Table]:
    """Stream one table per block of `read_blocks`. Their schemas may differ."""
    return (block.to_table() for block in read_blocks(source, header=header))


def read_table(source: RecordSource, *, header: bool = True) -> pa.Table:
    """Read all blocks into one table. A column of mixed types holds JSON text: see `to_values`."""
    with add_error_context(source):
        return concat_tables(list(read_tables(source, header=header)))


def read_records(source: RecordSource) -> Records:
    """Stream each record's location ("line 3" or "record 3") and fields."""
    return (record for block in read_blocks(source) for record in block.records())


def batch_records(records: Iterable[dict[str, Any]], path: FilePath | None = None) -> Iterator[ParsedBlock]:
    """Group parsed records into blocks."""
    first = 1
    for batch in batched(records, BATCH_ROWS, strict=False):
        yield ParsedBlock(batch, range(first, first + len(batch)), path=path)
        first += len(batch)


@contextmanager
def open_parquet(path: FilePath) -> Iterator[Any]:
    """Yield a ParquetFile, and report Arrow's errors as InputError."""
    import pyarrow.parquet as pq  # slow to import

    try:
        with (
            add_error_context(path),
            open_bytes(path) as stream,
            pq.ParquetFile(stream if stream.seekable() else pa.BufferReader(stream.read())) as file,
        ):
            yield file
    except pa.ArrowException as error:
        raise InputError(f"not a readable Parquet file: {error}", path) from None


def read_row_groups(path: FilePath, groups: list[int] | None = None, first: int = 1) -> Iterator[ParsedBlock]:
    """Yield the blocks of some row groups of a Parquet file, with records numbered from `first`."""
    with open_parquet(path) as file:
        batches = file.iter_batches(BATCH_ROWS, groups) if file.metadata.num_rows else [file.read()]
        tables = (pa.table(batch).replace_schema_metadata(file.schema_arrow.metadata) for batch in batches)
        yield from _number_rows(map(convert_table, tables), first)


def _convert_record(record: Any, number: int) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise InputError(f"expected a dict, not a {type(record).__name__}", None, f"record {number}")
    return dict(record)


def _open_blocks(source: Any, container: Container, header: bool) -> Iterator[RecordBlock]:
    match container:
        case Container.JSON_LINES:
            return split_json_lines(source)
        case Container.JSON_ARRAY | Container.JSON_WRAPPED:
            return split_json_document(source, nesting=1 if container is Container.JSON_ARRAY else 2)
        case Container.DELIMITED:
            return (ParsedBlock(*batch, "line") for batch in read_delimited_batches(source, header=header))
        case Container.XLSX:
            return (
                ParsedBlock(*batch, "row") for batch in batch_rows(read_sheet_rows(source), source, header)
            )
        case Container.PARQUET:
            return read_row_groups(source)
    if not is_table(source):
        return batch_records(map(_convert_record, source, count(1), strict=False))
    table = convert_table(source)
    return _number_rows(table.slice(start, BATCH_ROWS) for start in range(0, len(table) or 1, BATCH_ROWS))


def _number_rows(tables: Iterable[pa.Table], first: int = 1) -> Iterator[ParsedBlock]:
    for table in tables:
        yield ParsedBlock(table, range(first, first + len(table)))
        first += len(table)


def _has_one_key(path: FilePath) -> bool:
    """Return whether the file is `{"key": [records]}`, and not a record that starts with a list."""
    with suppress(InputError):
        separators = (text for block in split_json_document(path, nesting=2) for text in block.separators)
        next(separators, None)
        return not any(map(find_group_keys, separators)) and _read_tail(path).endswith(b"}]}")
    return False


def _read_tail(path: FilePath) -> bytes:
    tail = b""
    with open_bytes(path) as stream:
        while chunk := stream.read(_PREFIX_BYTES):
            tail = tail[-100:] + chunk
    return b"".join(tail.split())
