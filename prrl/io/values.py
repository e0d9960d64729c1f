"""Converts Python values to Arrow columns and back.

Values that have no common Arrow type, or that Parquet cannot store, are kept as JSON text.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.utils.errors import InputError

TEXT = pa.large_string()
JSON = pa.json_(TEXT)
MAX_FIELDS = 1_000
BATCH_ROWS = 10_000

# A deeper or wider object is a mapping keyed by data, and would give columns that are almost all null.
_MAX_STRUCT_DEPTH = 3
_MAX_STRUCT_FIELDS = 32
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_ESCAPE = re.compile(r"""\\(['"\\])""")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = json.JSONEncoder(
    ensure_ascii=False, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
)


def to_table(records: Sequence[dict[str, Any]]) -> pa.Table:
    names = collect_field_names(records)
    if not names:
        return pa.table({"record": ["{}"] * len(records)})  # a table without columns would lose its length
    columns = [to_array([record.get(name) for record in records]) for name in names]
    return pa.table(columns, names=_to_strings(map(str, names)).to_pylist())


def to_array(values: Sequence[Any], depth: int = _MAX_STRUCT_DEPTH) -> pa.Array:
    """Convert values of any mix of types.

    >>> to_array([{"a": 1}, {"b": ["x"]}]).type
    StructType(struct<a: int64, b: list<item: large_string>>)
    >>> to_array([1, "1", None]).to_pylist()
    ['1', '"1"', None]
    """
    typed = _to_typed_array(values, depth, in_list=False)
    return to_json_array(values) if typed is None else typed


def to_json_array(values: Sequence[Any]) -> pa.Array:
    return _to_strings(None if value is None else _ENCODER.encode(value) for value in values).cast(JSON)


def _to_typed_array(values: Sequence[Any], depth: int, in_list: bool = True) -> pa.Array | None:
    """Return None if the values have no common type. Arrow cannot `take` from JSON text inside a list."""
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        return _to_strings(values)
    if not types & {dict, list, tuple}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(values, from_pandas=True) if len(types) == 1 or types <= {int, float} else None
        return None
    mask = pa.array([value is None for value in values], pa.bool_())
    if depth and types == {dict}:
        keys = dict.fromkeys(chain.from_iterable(filter(None, values)))
        if 0 < len(keys) <= _MAX_STRUCT_FIELDS:
            convert = _to_typed_array if in_list else to_array
            fields = [convert([v.get(key) if v else None for v in values], depth - 1) for key in keys]
            if all(field is not None for field in fields):
                return pa.StructArray.from_arrays(fields, _to_strings(map(str, keys)).to_pylist(), mask=mask)
    elif depth and types <= {list, tuple}:
        offsets = list(accumulate((len(value or ()) for value in values), initial=0))
        items = _to_typed_array(list(chain.from_iterable(filter(None, values))), depth - 1)
        if items is not None:
            return pa.ListArray.from_arrays(offsets, items, mask=mask)
    return None


def to_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Invert `to_array`. Objects omit their null fields."""
    if isinstance(column, pa.ChunkedArray):
        return [value for chunk in column.chunks for value in to_values(chunk)]
    if isinstance(column.type, pa.JsonType):
        return [None if text is None else json.loads(text) for text in column.to_pylist()]
    if pa.types.is_struct(column.type):
        values: list[Any] = to_records(pa.table(column.flatten(), names=column.type.names))
    elif is_list(column.type):
        items = to_values(column.flatten())
        offsets = accumulate(pc.list_value_length(column).fill_null(0).to_numpy().tolist(), initial=0)
        values = [items[start:end] for start, end in pairwise(offsets)]
    else:
        return column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_map(column.type) else None)
    for row in _find_null_rows(column):
        values[row] = None
    return values


def to_records(table: pa.Table) -> list[dict[str, Any]]:
    """Invert `to_table`. Records omit their null fields."""
    names, columns = table.column_names, table.columns
    records = list(map(dict, map(zip, repeat(names), zip(*map(to_values, columns), strict=True))))
    for name, column in zip(names, columns, strict=True):
        for row in _find_null_rows(column):
            del records[row][name]
    return records


def to_text(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast scalars to strings. Lists and objects become null.

    >>> to_text(to_array(["007", 7, 7.0, [7]])).to_pylist()
    ['007', '7', '7', None]
    """
    if not isinstance(column.type, pa.BaseExtensionType):
        with suppress(pa.ArrowException):
            return pa.chunked_array(column.cast(TEXT))
    return pa.chunked_array(_to_strings(map(format_scalar, to_values(column))))


def to_labels(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Normalise ids and labels for comparison: trimmed NFC text, and null where blank."""
    text = pc.utf8_trim_whitespace(to_text(column))
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFC"), "\N{NO-BREAK SPACE}", " ")
    return pc.if_else(pc.equal(text, ""), None, text)


def format_scalar(value: Any) -> str | None:
    if value is None or isinstance(value, dict | list):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def parse_list(cell: object) -> list[Any] | None:
    """Return a list, or the strings of a list that was saved to CSV. Return None for any other value.

    >>> parse_list(str(["Bo", "'s"])), parse_list("[]"), parse_list("Bo")
    (['Bo', "'s"], [], None)
    """
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")) and cell.endswith("]"):
        return [_ESCAPE.sub(r"\1", quoted[1:-1]) for quoted in _QUOTED.findall(cell)]
    return cell if isinstance(cell, list) else None


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def collect_field_names(records: Iterable[Iterable[str]]) -> list[str]:
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > MAX_FIELDS:
        raise InputError(f"the records have more than the limit of {MAX_FIELDS:,} different fields")
    return names


def _find_null_rows(column: pa.Array | pa.ChunkedArray) -> list[int]:
    return np.flatnonzero(column.is_null()).tolist() if column.null_count else []


def _to_strings(values: Iterable[str | None]) -> pa.Array:
    texts = list(values)
    try:
        return pa.array(texts, TEXT)
    except UnicodeEncodeError:
        # JSON can hold a lone surrogate, as in a text that was truncated inside an emoji.
        return pa.array([text and _SURROGATE.sub("\ufffd", text) for text in texts], TEXT)
