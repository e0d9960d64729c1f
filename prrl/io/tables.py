"""Writes a table in the format that its file's extension names."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prrl.io.files import FilePath
from prrl.utils.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_TEXT_FORMATS = (*_SEPARATORS, ".jsonl")
_BATCH_ROWS = 50_000
# A spreadsheet evaluates a cell that starts like this. Leading apostrophes match too, so that escaping
# is reversible.
_FORMULA = r"('*(?:\s*[=+\-@]|[\t\r]))"


def get_table_format(path: FilePath, extra_formats: tuple[str, ...] = ()) -> str:
    """Return the format that the extension names, or raise InputError. Call it before the work starts.

    >>> get_table_format("facts.CSV.gz")
    '.csv'
    """
    name = Path(path).name.lower()
    if name.endswith((".parquet", *extra_formats)) or name.removesuffix(".gz").endswith(_TEXT_FORMATS):
        return "." + name.removesuffix(".gz").rpartition(".")[2]
    raise InputError(f"end the name with {', '.join(extra_formats + _TEXT_FORMATS)} or .parquet", path)


def write_table(table: pa.Table, path: Path) -> None:
    """Write a table, compressed for `.gz`. In CSV and TSV, an apostrophe escapes formula-like text."""
    batches = (table.slice(start, _BATCH_ROWS) for start in range(0, len(table) or 1, _BATCH_ROWS))
    if get_table_format(path) == ".parquet":
        write_parquet(batches, path)
        return
    with path.open("wb") as file:
        file.writelines(encode_part(batch, path, header=index == 0) for index, batch in enumerate(batches))


def write_parquet(batches: Iterator[pa.Table], path: Path) -> None:
    first = next(batches)
    with create_parquet_writer(path, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def create_parquet_writer(sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(sink, schema, compression="zstd")


def encode_part(content: pa.Table | bytes, path: Path, *, header: bool) -> bytes:
    """Return a part of the file `path`, or a whole Parquet file. Gzip members may be concatenated."""
    if isinstance(content, pa.Table):
        if (kind := get_table_format(path)) == ".parquet":
            with create_parquet_writer(sink := io.BytesIO(), content.schema) as writer:
                writer.write_table(content)
            return sink.getvalue()
        content = (
            _encode_json_lines(content) if kind == ".jsonl" else _encode_delimited(content, kind, header)
        )
    return pa.compress(content, "gzip", asbytes=True) if path.suffix == ".gz" else content


def unescape_formulas(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Restore the text of a string column that `write_table` wrote as CSV or TSV.

    >>> unescape_formulas(pa.array(["'-12", "''@ada", "'tis"])).to_pylist()
    ['-12', "'@ada", "'tis"]
    """
    return pc.replace_substring_regex(column, f"^'{_FORMULA}", r"\1", max_replacements=1)


def _encode_json_lines(table: pa.Table) -> bytes:
    return b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in table.to_pylist())


def _encode_delimited(table: pa.Table, kind: str, header: bool) -> bytes:
    frame = pa.table(list(map(_escape_formulas, table.columns)), table.column_names).to_pandas()
    return frame.to_csv(sep=_SEPARATORS[kind], header=header, index=False, lineterminator="\r\n").encode()


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return (
        pc.replace_substring_regex(column, f"^{_FORMULA}", r"'\1", max_replacements=1) if is_text else column
    )
