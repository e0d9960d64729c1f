"""Writes corpora as OpenNRE JSON Lines."""

import json
from collections.abc import Container, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus.schema import NULL_RELATION, Corpus, Source
from prrl.io.values import to_records

type _Columns = dict[str, pa.ChunkedArray]

_BATCH_ROWS = 2_000
_RESERVED_KEYS = "id", "text", "relation", "h", "t"
_ENTITY_KEYS = {"h": "head", "t": "tail"}


def write_corpus(corpus: Corpus, path: Path) -> None:
    """Write the corpus, compressed if `path` ends in `.gz`."""
    with pa.output_stream(str(path)) as file:
        file.writelines(serialize_corpus(corpus))


def serialize_corpus(corpus: Corpus) -> Iterator[bytes]:
    """Yield JSON Lines in batches. Records keep their other fields, and the null relation keeps its name."""
    null_name = next((name for source in corpus.sources for name in source.null_names), NULL_RELATION)
    sources = corpus.origins["source"].to_numpy()
    starts = np.union1d(np.arange(0, len(corpus), _BATCH_ROWS), np.flatnonzero(np.diff(sources)) + 1).tolist()
    for start, end in pairwise([*starts, len(corpus)]):
        rows = corpus.rows[start:end]
        relations = pc.if_else(pc.equal(rows["relation"], NULL_RELATION), null_name, rows["relation"])
        columns = {"id": rows["id"], "text": rows["text"], "relation": relations}
        extras, entity_extras = _find_extra_fields(corpus.fields[start:end], corpus.sources[sources[start]])
        for key, role in _ENTITY_KEYS.items():
            columns[key] = _build_entities(rows, role, entity_extras[role])
        yield b"".join(map(serialize_record, to_records(pa.table(columns | extras))))


def serialize_record(record: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(record, default=str, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:  # an integer of more than 64 bits
        return json.dumps(record, default=str).encode() + b"\n"


def _build_entities(rows: pa.Table, role: str, extras: _Columns) -> pa.ChunkedArray:
    offsets = np.stack([rows[f"{role}_start"], rows[f"{role}_end"]], axis=1)
    pos = pa.FixedSizeListArray.from_arrays(offsets.ravel(), 2)
    entity = {"id": rows[f"{role}_id"], "name": rows[f"{role}_name"], "pos": pos}
    return pa.table(entity | _prefix_conflicts(extras, entity)).to_struct_array()


def _find_extra_fields(fields: pa.Table, source: Source) -> tuple[_Columns, dict[str, _Columns]]:
    """Return the fields that no part was read from: the record's, and those inside its head and its tail."""
    used = {name: part for part, name in source.columns.items()}
    extras: _Columns = {}
    entity_extras: dict[str, _Columns] = {role: {} for role in _ENTITY_KEYS.values()}
    for name, column in zip(fields.column_names, fields.columns, strict=True):
        roles = {part.partition("_")[0] for path, part in used.items() if path.startswith(f"{name}.")}
        if pa.types.is_struct(column.type) and roles in ({"head"}, {"tail"}):
            children = zip(column.type.names, column.flatten(), strict=True)
            entity_extras[roles.pop()] |= {
                key: value for key, value in children if f"{name}.{key}" not in used
            }
        elif name not in used:
            extras[name] = column
    return _prefix_conflicts(extras, _RESERVED_KEYS), entity_extras


def _prefix_conflicts(extras: _Columns, reserved: Container[str]) -> _Columns:
    return {f"source_{name}" if name in reserved else name: column for name, column in extras.items()}
