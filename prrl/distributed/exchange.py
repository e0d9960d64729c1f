"""Moves data directly between workers, so that it does not pass through the driver."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
import pyarrow as pa

from prrl.distributed.worker_group import ObjectRef, WorkerGroup
from prrl.io.schemas import concat_tables, join_tables

ROW = "row"  # the column that holds each row's index in the input

type _Buckets = dict[int, pa.Table]


@dataclass(frozen=True)
class _GroupRef[W]:
    refs: Sequence[ObjectRef[dict[int, W]]]

    def get(self) -> list[W]:
        workers = {rank: worker for ref in self.refs for rank, worker in ref.get().items()}
        return [workers[rank] for rank in range(len(workers))]


def run_on_worker[T](group: WorkerGroup[Any], function: Callable[..., T], /, *args: Any) -> T:
    """Return `function(*args)`, computed in the process of the group's first worker."""
    return group.select_workers([0]).run_all(_call_function, function, args)[0]


def submit_group[W](group: WorkerGroup[W]) -> ObjectRef[list[W]]:
    """Return a reference to copies of the group's workers in rank order, with one transfer per process."""
    hosts = group.group_by_process()
    return _GroupRef(hosts.submit_each(dict, [()] * len(hosts)))


def shuffle_rows(
    tables: WorkerGroup[pa.Table], key: str, targets: np.ndarray | None = None
) -> WorkerGroup[pa.Table]:
    """Redistribute rows, with one transfer between each two processes.

    Args:
        tables: Tables of one schema, with the columns ROW and `key`.
        key: A column of non-negative integers. A row goes to bucket `targets[key % len(targets)]`.
        targets: By default, one bucket for each process that hosts `tables`.

    Returns:
        The buckets, each sorted by ROW.
    """
    hosts = tables.group_by_process()
    targets = np.arange(len(hosts)) if targets is None else targets
    host_count, bucket_count = len(hosts), int(targets.max()) + 1
    outboxes = hosts.derive_group(_split_rows, [(key, targets, host_count)] * host_count)
    refs = [outboxes.submit_each(getitem, [(host,)] * host_count) for host in range(host_count)]
    inboxes = hosts.derive_group(_merge_buckets, zip(refs))
    owners = inboxes.select_workers(bucket % host_count for bucket in range(bucket_count))
    return owners.derive_group(getitem, zip(range(bucket_count)))


def gather_columns(buckets: WorkerGroup[pa.Table], names: Sequence[str]) -> dict[str, np.ndarray]:
    """Fetch numeric columns of shuffled rows, in the order of ROW."""
    tables = buckets.run_all(_select_columns, [ROW, *names])
    rows = [table[ROW].to_numpy() for table in tables]
    return {
        name: scatter_rows([*zip(rows, (t[name].to_numpy() for t in tables), strict=True)]) for name in names
    }


def scatter_rows(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Join (row indices, values) parts that cover all rows.

    >>> scatter_rows([(np.array([2, 0]), np.array([7, 5])), (np.array([1]), np.array([6]))])
    array([5, 6, 7])
    """
    column = np.empty(sum(len(rows) for rows, _ in parts), parts[0][1].dtype)
    for rows, values in parts:
        column[rows] = values
    return column


def _call_function(_worker: object, function: Callable[..., Any], args: tuple) -> Any:
    return function(*args)


def _select_columns(table: pa.Table, names: list[str]) -> pa.Table:
    return table.select(names)


def _split_rows(
    tables: dict[int, pa.Table], key: str, targets: np.ndarray, host_count: int
) -> list[_Buckets]:
    """Return the buckets for each destination."""
    table, bucket_count = join_tables(tables.values()), int(targets.max()) + 1
    targets = targets.astype(np.min_scalar_type(bucket_count))  # small types are radix-sorted
    buckets = targets[table[key].to_numpy() % len(targets)]
    if bucket_count > 1:
        table = table.take(np.argsort(buckets, kind="stable"))
    sizes = np.bincount(buckets, minlength=bucket_count)
    slices = list(enumerate(map(table.slice, np.cumsum(sizes) - sizes, sizes, strict=True)))
    return [dict(slices[host::host_count]) for host in range(host_count)]


def _merge_buckets(_host: object, refs: Sequence[ObjectRef[_Buckets]]) -> _Buckets:
    received = [ref.get() for ref in refs]
    return {bucket: _sort_rows(concat_tables([part[bucket] for part in received])) for bucket in received[0]}


def _sort_rows(table: pa.Table) -> pa.Table:
    rows = table[ROW].to_numpy()
    return table if (rows[:-1] <= rows[1:]).all() else table.take(np.argsort(rows, kind="stable"))
