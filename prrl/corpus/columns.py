"""Maps the parts of a record (text, head, relation, ...) to columns by their conventional names."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from prrl.io.values import to_array, to_labels, to_values
from prrl.utils.errors import InputError

type ColumnAliases = Mapping[str, Sequence[str]]

_ROLE_PREFIXES = {
    "head": ("h", "head", "headentity", "subject", "subj", "sub", "entity1", "e1", "em1", "arg1"),
    "tail": ("t", "tail", "tailentity", "object", "obj", "entity2", "e2", "em2", "arg2"),
}
_PART_SUFFIXES = {
    "": ("name", "word", "text", "mention", "entity", ""),
    "_id": ("id",),
    "_span": ("pos", "span", "offsets", "position"),
    "_start": ("start", "begin", "startidx", "startchar"),
    "_end": ("end", "endidx", "endchar"),
}
# The normalised column names of each part, in order of preference.
CORPUS_ALIASES: ColumnAliases = {
    "id": ("id", "sentenceid", "uid"),
    "text": ("text", "sentence", "sent", "senttext", "sentencetext", "context"),
    "tokens": ("token", "tokens", "words"),
    "relation": ("relation", "rel", "predicate", "relationtype", "relationname", "label", "property", "r"),
    **{
        # Next to `head_name`, which is preferred as the name, `head` is the id.
        role + part: [prefix + suffix for prefix in prefixes for suffix in suffixes]
        + [role] * (part == "_id")
        for role, prefixes in _ROLE_PREFIXES.items()
        for part, suffixes in _PART_SUFFIXES.items()
    },
}
NUMBER = r"-?[\d.]+"
_FLAG = r"[01](\.0)?|-1|true|false|yes|no|positive|negative|pos|neg"
_MAX_LISTED_COLUMNS = 20


@dataclass(frozen=True)
class ColumnMap:
    """A flattened table, and the name of the column that holds each part that was found."""

    table: pa.Table
    names: dict[str, str]
    alternatives: dict[str, list[str]] = field(default_factory=dict)
    """For each part, the unused columns that also have one of its conventional names."""

    @classmethod
    def from_names(cls, records: pa.Table, names: dict[str, str]) -> Self:
        """Apply the names that were found for a whole source to some of its records."""
        table = flatten_table(records, names.values())
        for name in {*names.values()} - {*table.column_names}:
            table = table.append_column(name, pa.nulls(len(table)))
        return cls(table, names)

    def __contains__(self, part: str) -> bool:
        return part in self.names

    def __getitem__(self, part: str) -> pa.ChunkedArray:
        """Return the part's column, or nulls if it has none."""
        return self.table[self.names[part]] if part in self else pa.chunked_array([pa.nulls(len(self.table))])

    def build_missing_error(
        self, part: str, file: object, advice: str = "name it with --column {}=NAME"
    ) -> InputError:
        advice = advice.replace("{}", part)
        return InputError(f"no column holds the {part}; {advice}. {describe_columns(self.table)}", file)


def find_columns(records: pa.Table, aliases: ColumnAliases, requested: Mapping[str, str]) -> ColumnMap:
    """Find the column of each part, ignoring case and punctuation in names.

    Args:
        records: Any table. A field of an object is addressed with dots, as in `h.pos`.
        aliases: The normalised column names of each part, in order of preference.
        requested: The column that the user named for some parts. One that does not exist is ignored.

    Returns:
        The parts that were found. A column of numbers or flags is the last choice for the relation.
    """
    table = flatten_table(records)
    by_alias = {normalize_name(name): name for name in reversed(table.column_names)}
    names = {
        part: name if name in table.column_names else by_alias[normalize_name(name)]
        for part, name in requested.items()
        if normalize_name(name) in by_alias
    }
    candidates = {}
    for part in [part for part in aliases if part not in names]:
        matches = [by_alias[alias] for alias in aliases[part] if alias in by_alias]
        matches = [name for name in dict.fromkeys(matches) if name not in names.values()]
        if part == "relation" and len(matches) > 1:
            matches = [name for name in matches if not matches_all(table[name], _FLAG)] or matches
            matches.sort(key=lambda name: matches_all(table[name], NUMBER))
        if matches:
            names[part], *candidates[part] = matches
    for part in {"text", "tokens"} & aliases.keys() if {"text", "tokens"}.isdisjoint(names) else ():
        if len(nested := _find_nested_columns(table, aliases[part], names.values())) == 1:
            names[part] = nested[0]
    unused = {
        part: [name for name in found if name not in names.values()] for part, found in candidates.items()
    }
    return ColumnMap(table, names, unused)


def normalize_name(name: str) -> str:
    """Drop case and punctuation.

    >>> normalize_name(" Head-ID")
    'headid'
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_same_name(first: str, second: str) -> bool:
    return normalize_name(first) == normalize_name(second)


def describe_columns(table: pa.Table) -> str:
    names = [repr(name[:40]) for name in table.column_names[:_MAX_LISTED_COLUMNS]]
    return "The columns are " + ", ".join(names) + ", ..." * (table.num_columns > _MAX_LISTED_COLUMNS)


def flatten_table(records: pa.Table, known_names: Iterable[str] = ()) -> pa.Table:
    """Give each field of an object a column. `known_names` are such columns of the source's other records."""
    objects = {name.partition(".")[0] for name in known_names if "." in name}
    columns: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(records.column_names, records.columns, strict=True):
        if isinstance(column.type, pa.JsonType) and "." not in name:
            # Some records may hold an entity as an object, and others as a bare name.
            columns[name], values = column, to_values(column)
            if name in objects or any(isinstance(value, dict) for value in values):
                column = to_array([v if isinstance(v, dict) else {"name": v} for v in values])
        if name not in columns or pa.types.is_struct(column.type):
            columns |= _flatten_column(name, column)
    return pa.table(columns)


def _flatten_column(name: str, column: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    if not pa.types.is_struct(column.type):
        return {name: column}
    fields = (
        _flatten_column(f"{name}.{f.name}", pc.struct_field(column, i)) for i, f in enumerate(column.type)
    )
    return {path: leaf for leaves in fields for path, leaf in leaves.items()}


def _find_nested_columns(table: pa.Table, aliases: Sequence[str], used: Iterable[str]) -> list[str]:
    """Return columns such as `data.text`, outside the objects that hold an entity."""
    entities = {name.rpartition(".")[0] for name in used if "." in name}
    paths = {name: name.rpartition(".") for name in table.column_names}
    return [
        n
        for n, (parent, _, key) in paths.items()
        if parent not in entities and normalize_name(key) in aliases
    ]


def matches_all(column: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether every non-blank value matches `pattern`, ignoring case."""
    matches = pc.match_substring_regex(to_labels(column), f"^({pattern})$", ignore_case=True)
    return pc.all(matches, min_count=0).as_py()
