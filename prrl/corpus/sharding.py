"""A corpus partitioned across workers. The driver holds a few numbers for each row, and no text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus import ragged
from prrl.corpus.bags import PAIR_COLUMNS, Bags
from prrl.corpus.grouping import add_pair_keys, find_bags, hash_keys
from prrl.corpus.schema import Corpus, Source, digest_rows, find_indices, list_relations, replace_column
from prrl.distributed.exchange import shuffle_rows, submit_group
from prrl.distributed.worker_group import LocalRuntime, ObjectRef, Runtime, WorkerGroup
from prrl.io.schemas import join_tables
from prrl.io.values import BATCH_ROWS
from prrl.utils.digest import compute_digest


class ShardedTable:
    """Rows of the corpus schema. Partition p is rows `offsets[p]` to `offsets[p + 1]`."""

    def __init__(self, partitions: WorkerGroup[pa.Table]) -> None:
        self.partitions, self.offsets = partitions, ragged.compute_offsets(np.array(partitions.run_all(len)))

    @classmethod
    def from_table(cls, rows: Rows) -> ShardedTable:
        """Partition a table in this process. A ShardedTable is returned as it is."""
        if isinstance(rows, ShardedTable):
            return rows
        return cls(LocalRuntime().create_group(rows.slice, _list_slices(len(rows))))

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def key_partitions(self) -> WorkerGroup[pa.Table]:
        """The result of `hash_keys` for each partition."""
        return self.partitions.derive_group(hash_keys, zip(self.offsets[:-1].tolist()))

    @cached_property
    def group_keys(self) -> pa.Table:
        """Each row's `relation`, and the hashes of `head_id`, `tail_id` and `text`, on the driver."""
        hashes = self.key_partitions.run_all(methodcaller("select", [*PAIR_COLUMNS, "text"]))
        return pa.concat_tables(hashes).append_column("relation", self.gather_column("relation"))

    @cached_property
    def bags(self) -> Bags:
        return find_bags(self.key_partitions)

    def shuffle_pairs(self, bucket_rows: int) -> WorkerGroup[pa.Table]:
        """Return the rows in buckets of whole unordered entity pairs, with the columns ROW and `pair`.

        The buckets average `bucket_rows` rows or fewer, and depend on neither partitions nor workers.
        """
        tables = self.partitions.derive_group(add_pair_keys, zip(self.offsets[:-1].tolist()))
        return shuffle_rows(tables, "pair", np.arange(-(-len(self) // bucket_rows)))

    def list_relations(self) -> list[str]:
        """Return the null relation, then the others in alphabetical order."""
        return list_relations(pa.table({"relation": [*chain(*self.partitions.run_all(list_relations))]}))

    def find_labels(self, relations: list[str]) -> np.ndarray:
        """Return the index of each row's relation in `relations`, or -1."""
        return self.map_partitions(partial(_find_labels, relations=relations))

    def gather_column(self, name: str) -> pa.ChunkedArray:
        return join_tables(self.partitions.run_all(methodcaller("select", [name])))[name]

    def map_partitions(self, task: Callable[[pa.Table], np.ndarray]) -> np.ndarray:
        return np.concatenate(self.partitions.run_all(task))

    def compute_digest(self) -> str:
        return compute_digest(self.partitions.run_all(digest_rows))

    def split(self, *columns: Any) -> Iterator[tuple[Any, ...]]:
        """Yield each partition's slice of `columns`, which have one entry per row."""
        return (tuple(column[start:end] for column in columns) for start, end in pairwise(self.offsets))

    def filter(self, mask: np.ndarray) -> ShardedTable:
        if mask.all():
            return self
        partitions, local_rows = self.locate(np.flatnonzero(mask))
        return ShardedTable(
            self.partitions.select_workers(partitions).derive_group(_filter_partition, zip(local_rows))
        )

    def replace_relation(self, mask: np.ndarray, relation: str) -> ShardedTable:
        return ShardedTable(
            self.partitions.derive_group(
                _replace_relation, ((local, relation) for [local] in self.split(mask))
            )
        )

    def take(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> pa.Table:
        return self.take_ref(rows, columns).get()

    def take_ref(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> ObjectRef[pa.Table]:
        """Return a reference to some rows, which go directly from their workers to the caller of `get`."""
        order = np.argsort(rows, kind="stable")
        partitions, local_rows = self.locate(rows[order])
        parts = self.partitions.select_workers(partitions).derive_group(
            _take_rows, ((local, columns) for local in local_rows)
        )
        return _GatheredRowsRef(submit_group(parts), order)

    def locate(self, rows: np.ndarray) -> tuple[list[int], list[np.ndarray]]:
        """Return the partitions (at least one) that hold the ascending `rows`, and the local indices."""
        ends = np.searchsorted(rows, self.offsets)
        partitions = np.flatnonzero(np.diff(ends)).tolist() or [0]
        return partitions, [
            rows[ends[partition] : ends[partition + 1]] - self.offsets[partition] for partition in partitions
        ]


type Rows = pa.Table | ShardedTable


class ShardedCorpus:
    """A Corpus whose partitions stay on the workers."""

    def __init__(self, partitions: WorkerGroup[Corpus], sources: tuple[Source, ...]) -> None:
        self.partitions, self.sources = partitions, sources
        self.rows = ShardedTable(partitions.derive_group(attrgetter("rows")))

    @cached_property
    def problems(self) -> pa.ChunkedArray:
        return self.rows.gather_column("problem")

    @cached_property
    def usable(self) -> np.ndarray:
        return np.concatenate(self.partitions.run_all(attrgetter("usable")))

    @classmethod
    def from_corpus(cls, corpus: Corpus, runtime: Runtime | None = None) -> ShardedCorpus:
        partitions = ((corpus.slice(*bounds),) for bounds in _list_slices(len(corpus)))
        return cls((runtime or LocalRuntime()).create_group(_identity, partitions), corpus.sources)

    def __len__(self) -> int:
        return len(self.rows)

    def gather_table(self, name: str) -> pa.Table:
        """Gather `rows`, `fields` or `origins`."""
        return join_tables(self.partitions.run_all(attrgetter(name)))

    def get_field_names(self) -> list[str]:
        return self.partitions.select_workers([0]).run_all(attrgetter("fields.column_names"))[0]

    def collect(self) -> Corpus:
        return Corpus(
            self.gather_table("rows"), self.gather_table("fields"), self.gather_table("origins"), self.sources
        )


@dataclass(frozen=True)
class _GatheredRowsRef:
    parts: ObjectRef[list[pa.Table]]
    order: np.ndarray

    def get(self) -> pa.Table:
        return join_tables(self.parts.get()).take(np.argsort(self.order))


def _identity(partition: Any) -> Any:
    return partition


def _list_slices(rows: int) -> list[tuple[int, int]]:
    return [(start, BATCH_ROWS) for start in range(0, rows or 1, BATCH_ROWS)]


def _find_labels(rows: pa.Table, relations: list[str]) -> np.ndarray:
    return find_indices(rows["relation"], relations)


def _filter_partition(partition: pa.Table, rows: np.ndarray) -> pa.Table:
    return partition if len(rows) == len(partition) else partition.take(rows)


def _replace_relation(rows: pa.Table, mask: np.ndarray, relation: str) -> pa.Table:
    return replace_column(rows, "relation", pc.if_else(mask, relation, rows["relation"]))


def _take_rows(partition: pa.Table, rows: np.ndarray, columns: Sequence[str] | None) -> pa.Table:
    return partition.select(columns or partition.column_names).take(rows)
