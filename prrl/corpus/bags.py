"""Groups rows into bags, and balances bags across partitions."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prrl.corpus import ragged

PAIR_COLUMNS = ("head_id", "tail_id")
TRIPLE_COLUMNS = (*PAIR_COLUMNS, "relation")
_MAX_RUNS = 50_000


@dataclass(frozen=True)
class Bags:
    """Bag b is `rows[offsets[b]:offsets[b + 1]]`, in input order."""

    rows: np.ndarray
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def first_rows(self) -> np.ndarray:
        return self.rows[self.offsets[:-1]]

    @property
    def bag_of_row(self) -> np.ndarray:
        bag = np.empty(len(self.rows), np.int64)
        bag[self.rows] = ragged.get_segment_ids(self.offsets)
        return bag

    def take(self, bags: np.ndarray) -> Bags:
        items, offsets = ragged.select_segments(self.offsets, bags)
        return Bags(self.rows[items], offsets)


def compute_group_ids(rows: pa.Table, columns: Sequence[str]) -> np.ndarray:
    """Number the distinct values of `columns`, in order of first appearance."""
    ids = np.zeros(rows.num_rows, np.int64)
    for column in columns:
        values = rows[column].combine_chunks().dictionary_encode()
        joined = ids * len(values.dictionary) + values.indices.to_numpy()
        ids = pa.array(joined).dictionary_encode().indices.to_numpy().astype(np.int64)
    return ids


def group_bags(rows: pa.Table, columns: Sequence[str] = TRIPLE_COLUMNS) -> Bags:
    ids = compute_group_ids(rows, columns)
    return Bags(np.argsort(ids, kind="stable"), ragged.compute_offsets(np.bincount(ids)))


def balance_partitions(weights: np.ndarray, partition_count: int) -> np.ndarray:
    """Return each item's partition. Items go, heaviest first, to the partition with the least weight.

    >>> balance_partitions(np.array([1, 9, 4, 4]), 2)
    array([1, 0, 1, 1])
    """
    order = np.argsort(-weights, kind="stable")
    # Runs of light items go together, which bounds the length of the loop.
    quanta = np.cumsum(weights[order]) * (_MAX_RUNS / max(weights.sum(), 1)) // 1
    starts = np.arange(len(order)) if len(order) <= _MAX_RUNS else np.flatnonzero(np.diff(quanta, prepend=-1))
    loads = [(0, partition) for partition in range(partition_count)]
    partitions = [
        heapq.heapreplace(loads, (loads[0][0] + weight, loads[0][1]))[1]
        for weight in np.add.reduceat(weights[order], starts).tolist()
    ]
    assignment = np.empty(len(weights), np.int64)
    assignment[order] = np.repeat(partitions, np.diff(starts, append=len(order)))
    return assignment
