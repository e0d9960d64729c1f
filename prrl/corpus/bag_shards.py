"""Shards a corpus across workers without splitting a bag."""

from dataclasses import dataclass
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus.bags import balance_partitions
from prrl.corpus.sharding import Rows, ShardedTable


@dataclass(frozen=True)
class BagShard:
    """One worker's rows, bag after bag. Bag b is rows `offsets[b]` to `offsets[b + 1]`.

    Row ids, bag ids and blocks are global, and do not depend on the number of workers. Random
    numbers are keyed by the ids, and reproducible sums are taken block by block.
    """

    row_ids: np.ndarray
    offsets: np.ndarray
    bag_ids: np.ndarray
    blocks: np.ndarray  # of each bag, ascending
    labels: np.ndarray  # of each bag


def split_bag_shards(
    rows: Rows, relations: list[str], workers: int, blocks: int, bag_sentences: float = inf
) -> list[BagShard]:
    """Return shards with about equal amounts of text, counting at most `bag_sentences` of each bag.

    There are fewer than `workers` if there are too few blocks or bags.
    """
    table = ShardedTable.from_table(rows)
    bags, row_sizes = table.bags, table.map_partitions(_measure_texts)
    labels = table.find_labels(relations)[bags.first_rows]
    text_sizes = np.add.reduceat(row_sizes[bags.rows], bags.offsets[:-1])
    block_of_bag = balance_partitions(text_sizes, blocks)
    read_sizes = text_sizes * np.minimum(1, bag_sentences / bags.sizes)
    worker_of_block = balance_partitions(np.bincount(block_of_bag, read_sizes), workers)
    by_block = np.argsort(block_of_bag.astype(np.min_scalar_type(blocks)), kind="stable")  # radix-sorted
    worker_of_bag = worker_of_block[block_of_bag[by_block]]
    shards = []
    for worker in np.unique(worker_of_block):
        bag_ids = by_block[worker_of_bag == worker]
        local = bags.take(bag_ids)
        shards.append(BagShard(local.rows, local.offsets, bag_ids, block_of_bag[bag_ids], labels[bag_ids]))
    return shards


def _measure_texts(rows: pa.Table) -> np.ndarray:
    return pc.binary_length(rows["text"]).to_numpy() + 1
