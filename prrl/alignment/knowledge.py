"""Reader for a knowledge base: its facts and the names of its entities."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prrl.alignment.aliases import (
    ALIAS_COLUMNS,
    EntityName,
    EntitySource,
    extract_names,
    is_name_list,
    read_aliases,
    read_with_optional_header,
)
from prrl.corpus.bags import group_bags
from prrl.corpus.columns import CORPUS_ALIASES, ColumnAliases, ColumnMap, find_columns, is_same_name
from prrl.corpus.config import Columns
from prrl.io.files import get_suffix, is_path
from prrl.io.sources import RecordSource
from prrl.io.values import to_labels
from prrl.utils.errors import InputError

_NAMESPACE = re.compile(r"^\w+://.*[/#]")
_FACT_PARTS = "head", "relation", "tail"
_FACT_COLUMNS: ColumnAliases = {
    "head": ["headlabel", "subjectlabel", *CORPUS_ALIASES["head"], "source", "from", "s"],
    "head_id": [*CORPUS_ALIASES["head_id"], "subject"],
    "relation": [*CORPUS_ALIASES["relation"], "relationid", "predicateid", "type", "p"],
    "relation_label": ["relationlabel", "predicatelabel", "propertylabel"],
    "tail": ["taillabel", "objectlabel", *CORPUS_ALIASES["tail"], "target", "to", "o"],
    "tail_id": [*CORPUS_ALIASES["tail_id"], "object"],
}


@dataclass(frozen=True)
class KnowledgeBase:
    facts: pa.Table
    """Distinct rows of `head`, `relation` and `tail`, with entities as ids."""
    names: list[EntityName]
    relation_labels: dict[str, str]


def read_knowledge_base(facts: RecordSource, aliases: EntitySource | None, columns: Columns) -> KnowledgeBase:
    """Read facts and names.

    Args:
        facts: A table, or a file of records or N-Triples.
        aliases: Additional names.
        columns: Column names of `facts` that override the defaults.

    Returns:
        The distinct facts, and the names from both inputs.

    Raises:
        InputError: If an input is empty or malformed, or lacks a column.
    """
    file = facts if is_path(facts) else "the facts"
    requested = _get_requested_columns(columns)
    names = [] if aliases is None else read_aliases(aliases)
    if get_suffix(facts) == ".nt":
        from prrl.alignment.triples import read_triples  # rdflib is slow to import

        table, labels = read_triples(str(facts))
        return _build_knowledge_base(table, names + labels, requested, file)
    table, has_header = read_with_optional_header(facts, [*_FACT_COLUMNS.values(), requested.values()])
    if not has_header and table.num_columns != len(_FACT_PARTS):
        cause = f"it has {table.num_columns} columns and no header that names a head, relation and tail"
        raise InputError(f"{cause}; add one, or name the columns with --column", file)
    return _build_knowledge_base(
        table if has_header else table.rename_columns(_FACT_PARTS), names, requested, file
    )


def read_names(source: Any, columns: Columns) -> list[EntityName]:
    """Read any source of `read_aliases`, or the entity names of a table of facts."""
    if isinstance(source, Mapping) or is_name_list(source) or get_suffix(source) in (".nt", ".txt"):
        return read_aliases(source)
    requested = _get_requested_columns(columns)
    headings = [*_FACT_COLUMNS.values(), *ALIAS_COLUMNS.values(), requested.values()]
    table, has_header = read_with_optional_header(source, headings)
    found = find_columns(table, _FACT_COLUMNS, requested)
    if all(part in found or f"{part}_id" in found for part in _FACT_PARTS):
        return _build_knowledge_base(table, [], requested, source if is_path(source) else "the facts").names
    if not has_header and table.num_columns == len(_FACT_PARTS) and 2 * len(table[1].unique()) <= len(table):
        cause = "its second column repeats, like the relations of facts"
        raise InputError(f"{cause}; add the header `head,relation,tail`, or `id,name,alias`", source)
    return extract_names(table, has_header, source)


def _build_knowledge_base(
    table: pa.Table, names: list[EntityName], requested: dict[str, str], file: object
) -> KnowledgeBase:
    if not table.num_rows:
        raise InputError("it holds no facts", file)
    columns = find_columns(table, _FACT_COLUMNS, requested)
    for part, name in requested.items():
        if not is_same_name(columns.names.get(part, ""), name):
            raise columns.build_missing_error(part, file, f"there is none called {name!r}")
    ids = pa.table({part: _get_ids(columns, part, file) for part in _FACT_PARTS})
    relation_labels, names = _extract_relation_labels(ids, to_labels(columns["relation_label"]), names)
    named_entities = {entity for entity, _ in names}
    for role in ("head", "tail"):
        rows = _deduplicate(
            pa.table({"id": ids[role], "name": pc.coalesce(to_labels(columns[role]), ids[role])})
        )
        for entity, name in zip(*rows.to_pydict().values(), strict=True):
            if not (name == entity and name.isdigit() and entity in named_entities):  # a numeric id
                names.append((entity, name))
    return KnowledgeBase(_deduplicate(ids), names, relation_labels)


def _extract_relation_labels(
    facts: pa.Table, labels: pa.ChunkedArray, names: list[EntityName]
) -> tuple[dict[str, str], list[EntityName]]:
    """Return the label of each relation that has one, and the `names` that are left for entities.

    IRIs are also compared by their last segment: Wikidata labels `entity/P19`, and uses `prop/direct/P19`.
    """
    relations = facts["relation"].unique().to_pylist()
    segments = {_NAMESPACE.sub("", relation) for relation in relations}
    keys = {entity: key for entity, _ in names if (key := _NAMESPACE.sub("", entity)) in segments}
    arguments = pa.chunked_array([*facts["head"].chunks, *facts["tail"].chunks])
    is_argument = pc.is_in(pa.array([*keys], arguments.type), arguments).to_pylist()
    entities = {*compress(keys, is_argument)}
    # A numeric id of an entity may equal that of a relation.
    keys = {entity: key for entity, key in keys.items() if entity not in entities or entity != key}
    found = {k: name for entity, name in names[::-1] if entity in keys for k in (keys[entity], entity)}
    rows = _deduplicate(pa.table({"relation": facts["relation"], "label": labels}).drop_null())
    found.update(zip(*rows.to_pydict().values(), strict=True))
    relation_labels = {
        relation: label
        for relation in relations
        if (label := found.get(relation) or found.get(_NAMESPACE.sub("", relation)))
    }
    return relation_labels, [name for name in names if name[0] not in keys or name[0] in entities]


def _get_requested_columns(columns: Columns) -> dict[str, str]:
    return {part: name for part, name in columns if name and part in _FACT_COLUMNS}


def _get_ids(columns: ColumnMap, part: str, file: object) -> pa.ChunkedArray:
    """Return the id of each fact's head, relation or tail, or else its name."""
    if part not in columns and f"{part}_id" not in columns:
        raise columns.build_missing_error(part, file)
    ids = pc.coalesce(to_labels(columns[f"{part}_id"]), to_labels(columns[part]))
    if ids.null_count:
        raise InputError(f"it has no {part}", file, f"record {pc.index(ids.is_null(), True).as_py() + 1}")
    return ids


def _deduplicate(table: pa.Table) -> pa.Table:
    return table.take(group_bags(table, table.column_names).first_rows)
