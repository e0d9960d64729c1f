"""Readers for entity names, and for tables whose header is optional."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from prrl.corpus.columns import ColumnAliases, find_columns, is_same_name, normalize_name
from prrl.io.files import get_suffix, is_path
from prrl.io.records import Container, detect_container, read_table, read_tables
from prrl.io.schemas import concat_tables
from prrl.io.sources import RecordSource, expand_sources
from prrl.io.streams import stream_lines
from prrl.io.values import to_labels, to_values
from prrl.utils.errors import InputError

type EntitySource = RecordSource | Sequence[str] | Mapping[str, Sequence[str]]
type EntityName = tuple[str, str]  # (entity id, name)

_SINGLE_NAME_COLUMNS = "name", "label", "mention", "surfaceform"
_NAME_COLUMNS = *_SINGLE_NAME_COLUMNS, "names", "alias", "aliases", "synonym", "synonyms"
ALIAS_COLUMNS: ColumnAliases = {
    "entity": ("id", "entityid", "entity", "qid", "uri", "canonical", "name"),
    **{name: (name,) for name in _NAME_COLUMNS},
}
_ALIAS_SEPARATOR = re.compile(r"[|;\r\n]")
_MAX_HEADER_ROW = 10


def read_aliases(source: Any) -> list[EntityName]:
    """Read a table, a file, a mapping from ids to names, or a list of names that are their own ids."""
    if isinstance(source, Mapping):
        names = [
            (str(entity), str(name))
            for entity, value in source.items()
            for name in ([value] if isinstance(value, str) else value)
        ]
    elif is_name_list(source):
        names = [(name.strip(), name) for name in source]
    elif get_suffix(source) == ".nt":
        from prrl.alignment.triples import read_triples  # rdflib is slow to import

        names = read_triples(source)[1]
    elif get_suffix(source) == ".txt":  # split at tabs only, since names contain commas
        names = list(_extract_row_names(line.split("\t") for _, line in stream_lines(source)))
    else:
        return extract_names(*read_with_optional_header(source, ALIAS_COLUMNS.values()), source)
    return _require_names(names, source)


def is_name_list(source: object) -> bool:
    return isinstance(source, list | tuple | set) and all(isinstance(name, str) for name in source)


def read_with_optional_header(
    source: RecordSource, headings: Iterable[Iterable[str]]
) -> tuple[pa.Table, bool]:
    """Return a table, and whether it has a header: in CSV, TSV and xlsx, a row with known `headings`."""
    sources, has_header = expand_sources(source), True
    if detect_container(sources[0]) in (Container.DELIMITED, Container.XLSX):
        first = next(read_tables(sources[0], header=False))
        known = set(map(normalize_name, chain.from_iterable(headings)))
        # One heading among several cells is not enough: `label` or `type` may be a relation.
        min_count, depth = (1, 1) if first.num_columns == 1 else (2, _MAX_HEADER_ROW)
        rows = first[:depth].to_pylist()
        has_header = any(
            sum(normalize_name(cell) in known for cell in row.values()) >= min_count for row in rows
        )
    table = concat_tables([read_table(source, header=has_header) for source in sources])
    if not has_header:
        table = table.select([n for n in table.column_names if to_labels(table[n]).null_count < len(table)])
    return table, has_header


def extract_names(table: pa.Table, has_header: bool, source: object) -> list[EntityName]:
    """Return the names in a table of aliases. A cell of an alias column may hold several."""
    if not has_header:
        rows = zip(*(to_labels(column).fill_null("").to_pylist() for column in table.columns), strict=True)
        return _require_names(list(_extract_row_names(rows)), source)
    file = source if is_path(source) else "the names"
    columns = find_columns(table, ALIAS_COLUMNS, {})
    if "entity" not in columns:
        raise columns.build_missing_error("entity", file, "call it `id`, and the column of names `alias`")
    parts = [part for part in _NAME_COLUMNS if part in columns]
    if table.num_columns == 1 or is_same_name(columns.names["entity"], "name"):
        parts.insert(0, "entity")
    if not parts:
        raise columns.build_missing_error("names", file, "call it `alias`")
    entities = to_labels(columns["entity"]).to_pylist()
    if None in entities:
        raise InputError("it has no entity", file, f"record {entities.index(None) + 1}")
    names = []
    for part in parts:
        for entity, cell in zip(entities, to_values(columns[part]), strict=True):
            if isinstance(cell, str) and part not in ("entity", *_SINGLE_NAME_COLUMNS):
                cell = _ALIAS_SEPARATOR.split(cell)
            names += [(entity, str(name)) for name in (cell if isinstance(cell, list) else [cell]) if name]
    return _require_names(names, source)


def _extract_row_names(rows: Iterable[Sequence[str]]) -> Iterator[EntityName]:
    """Each row is an id followed by its names, or one name that is its own id."""
    for row in rows:
        if cells := [cell.strip() for cell in row if cell.strip()]:
            names = [name for cell in cells[1:] for name in _ALIAS_SEPARATOR.split(cell)]
            yield from ((cells[0], name) for name in names or cells)


def _require_names(names: list[EntityName], source: object) -> list[EntityName]:
    if not names:
        raise InputError("it holds no names", source if is_path(source) else "the names")
    return names
