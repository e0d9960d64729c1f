"""A worker's block of records, and its conversion to corpus rows."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus import ragged
from prrl.corpus.columns import ColumnMap, flatten_table
from prrl.corpus.formats import lin
from prrl.corpus.formats.base import Record
from prrl.corpus.formats.registry import LAYOUTS, detect_layout
from prrl.corpus.mapping import map_records
from prrl.corpus.schema import NULL_RELATION, Corpus, Source, replace_column
from prrl.io.records import RecordBlock
from prrl.io.schemas import cast_table, concat_tables, find_lossy_columns
from prrl.io.values import BATCH_ROWS, TEXT, to_labels, to_records, to_table
from prrl.utils.errors import InputError


class CorpusBlock:
    """The driver calls these methods in order, and between them decides for the whole source."""

    def __init__(self, block: RecordBlock) -> None:
        self.table = block.to_table()

    def __len__(self) -> int:
        return len(self.table)

    def get_schema(self) -> pa.Schema:
        return self.table.schema

    def find_lossy_columns(self, types: dict[str, pa.DataType]) -> list[str]:
        return find_lossy_columns(self.table, types)

    def cast_columns(self, types: dict[str, pa.DataType]) -> None:
        self.table = cast_table(self.table, types)

    def detect_layout(self) -> str | None:
        return detect_layout(self.table)

    def expand_pairs(self, first_record: int, layout: str | None) -> int:
        """Give each entity pair a row, and return the row count. A record without pairs keeps one row."""
        indices: list[int] = []

        def generate_pairs(layout: str) -> Iterator[Record]:
            for index, record in enumerate(to_records(self.table)):
                try:
                    pairs = list(LAYOUTS[layout].expand(record)) or [{}]
                except (AttributeError, LookupError, TypeError, ValueError) as error:
                    cause = f"it does not follow the format of {layout} ({type(error).__name__}: {error})"
                    raise InputError(cause, None, f"record {first_record + index + 1}") from None
                indices.extend([index] * len(pairs))
                yield from (record | pair for pair in pairs)

        if layout:
            batches = batched(generate_pairs(layout), BATCH_ROWS, strict=False)
            self.table = concat_tables(list(map(to_table, batches)))
        self.record_indices = first_record + (np.array(indices) if layout else np.arange(len(self)))
        return len(self)

    def list_columns(self, known_names: Iterable[str] = ()) -> list[str]:
        return flatten_table(self.table, known_names).column_names

    def sample_rows(self, start: int, stride: int) -> pa.Table:
        return self.table.take(np.arange(start, len(self), stride))

    def list_labels(self, names: dict[str, str]) -> list[str]:
        return to_labels(ColumnMap.from_names(self.table, names)["relation"]).unique().drop_null().to_pylist()

    def map_rows(self, source: Source, source_index: int, id_prefix: str, labelled: bool) -> None:
        columns = ColumnMap.from_names(self.table, source.columns)
        rows, repaired = map_records(columns, source.spans, self._build_ids(columns, id_prefix), labelled)
        if source.container == lin.FORMAT.name:
            # Its names are joined with underscores, which language models tokenize badly.
            for column in "text", "head_name", "tail_name":
                rows = replace_column(rows, column, pc.replace_substring(rows[column], "_", " "))
        is_null = pc.is_in(rows["relation"], pa.array(source.null_names, pa.string()))
        self.rows = replace_column(rows, "relation", pc.if_else(is_null, NULL_RELATION, rows["relation"]))
        sources = np.full(len(rows), source_index, np.int32)
        self.origins = pa.table({"source": sources, "record": self.record_indices, "repaired": repaired})

    def to_corpus(self, sources: tuple[Source, ...]) -> Corpus:
        return Corpus(self.rows, self.table, self.origins, sources)

    def _build_ids(self, columns: ColumnMap, prefix: str) -> pa.Array:
        """Use `train:12` for a record without an id, and append `#2` for one pair among several."""
        ids = to_labels(columns["id"]).combine_chunks()
        if ids.null_count:
            ids = pc.coalesce(ids, _append_numbers(pa.scalar(prefix, TEXT), ":", self.record_indices))
        pair_counts = np.bincount(self.record_indices - self.record_indices[0])
        if pair_counts.max() > 1:
            indices = ragged.get_segment_positions(ragged.compute_offsets(pair_counts))
            ids = pc.if_else(np.repeat(pair_counts > 1, pair_counts), _append_numbers(ids, "#", indices), ids)
        return ids


def _append_numbers(prefixes: pa.Array | pa.Scalar, separator: str, indices: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefixes, pa.array(indices + 1).cast(TEXT), pa.scalar(separator, TEXT))
