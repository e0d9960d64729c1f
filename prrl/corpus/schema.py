"""The Arrow schema that every corpus is read into."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.utils.digest import compute_digest

NULL_RELATION = "NA"
ROLES = "head", "tail"

# One row per labelled pair, in input order. A span counts characters and excludes its end; it is
# (-1, -1) when the entity is not in the text. `problem` says why a row cannot be used; no other column
# has nulls. The null relation is NULL_RELATION, whatever the file calls it.
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("text", pa.large_string()),
        ("relation", pa.string()),
        ("head_id", pa.string()),
        ("head_name", pa.string()),
        ("head_start", pa.int32()),
        ("head_end", pa.int32()),
        ("tail_id", pa.string()),
        ("tail_name", pa.string()),
        ("tail_start", pa.int32()),
        ("tail_end", pa.int32()),
        ("problem", pa.string()),
    ]
)
SPAN_COLUMNS = "head_start", "head_end", "tail_start", "tail_end"


@dataclass(frozen=True)
class Source:
    """A file or table, and how it was read. Runs store these fields."""

    name: str
    container: str
    """A `prrl.io.records.Container`, or the name of a `FileFormat`."""
    layout: str | None
    """The name of a `RecordLayout`, if the records list their pairs."""
    one_pair_each: bool
    columns: dict[str, str]
    """The column that each part was read from."""
    spans: str
    """What the offsets count."""
    null_names: tuple[str, ...]
    stamp: tuple[int, int] | None
    """The file's size and modification time when it was read."""

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Invert `dataclasses.asdict` after a round trip through JSON."""
        tuples: dict[str, Any] = {name: tuple(v) for name, v in stored.items() if isinstance(v, list)}
        return cls(**stored | tuples)


@dataclass(frozen=True)
class Corpus:
    """Three tables with one row for each entity pair.

    Attributes:
        rows: Follows SCHEMA.
        fields: The fields of the row's record.
        origins: The row's `source` (an index into `sources`), its `record` there (counted from 0), and
            whether one of its spans was `repaired`.
        sources: How each file or table was read.
    """

    rows: pa.Table
    fields: pa.Table
    origins: pa.Table
    sources: tuple[Source, ...]

    def __len__(self) -> int:
        return self.rows.num_rows

    @property
    def usable(self) -> np.ndarray:
        return self.rows["problem"].is_null().to_numpy()

    def take(self, indices: np.ndarray) -> Corpus:
        rows, fields, origins = (table.take(indices) for table in (self.rows, self.fields, self.origins))
        return Corpus(rows, fields, origins, self.sources)

    def slice(self, start: int, length: int) -> Corpus:
        rows, fields, origins = (t.slice(start, length) for t in (self.rows, self.fields, self.origins))
        return Corpus(rows, fields, origins, self.sources)

    def describe_origin(self, row: int) -> str:
        """Return the row's file and record number, for messages."""
        source = self.sources[self.origins["source"][row].as_py()]
        return f"{source.name}, record {self.origins['record'][row].as_py() + 1}"

    def compute_digest(self) -> str:
        return digest_rows(self.rows)


def digest_rows(rows: pa.Table) -> str:
    digests = []
    for column in rows.columns:
        offsets, content = get_utf8_buffers(pc.fill_null(column.cast(pa.large_string()), "").combine_chunks())
        digests.append(compute_digest(np.diff(offsets), content[offsets[0] : offsets[-1]]))
    return compute_digest(digests)


def get_utf8_buffers(text: pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and bytes of a string array, without copying."""
    _, offsets, content = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    utf8 = np.frombuffer(content or b"", np.uint8)
    # Numba would compile each kernel again for every mix of writable and read-only arrays.
    bounds.flags.writeable = utf8.flags.writeable = False
    return bounds, utf8


def replace_column(table: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)


def describe_first_problem(rows: pa.Table) -> str | None:
    """Return the id and problem of the first unusable row."""
    problems = rows.select(["id", "problem"]).drop_null().slice(0, 1).to_pylist()
    return "{id}: {problem}".format_map(problems[0]) if problems else None


def list_relations(rows: pa.Table) -> list[str]:
    """Return the null relation, even if it is absent, then the others in alphabetical order."""
    return [NULL_RELATION, *sorted(set(rows["relation"].unique().to_pylist()) - {NULL_RELATION})]


def find_indices(
    values: pa.Array | pa.ChunkedArray, names: list[str] | pa.Array, missing: int = -1
) -> np.ndarray:
    """Return each value's index in `names`, or `missing`."""
    known = names if isinstance(names, pa.Array) else pa.array(names, pa.string())
    indices = pc.index_in(values, value_set=known.cast(values.type))
    return np.array(pc.fill_null(indices, missing), np.int32)
