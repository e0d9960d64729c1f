"""All-reduce for tasks that run on one shard each.

A task is a generator that yields its contribution to a reduction and is sent the result. Every shard must
request the same reductions in the same order, even with an empty contribution.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prrl.content.garbage_collection import pause_garbage_collection
from prrl.distributed.worker_group import WorkerGroup


@dataclass
class _Reduction:
    reduce: Callable[[Sequence[Any]], Sequence[Any]]
    """Maps the contributions of all shards to one reply per shard."""
    contribution: Any


type Collective[Result] = Generator[_Reduction, Any, Result]


def run_collective[Result](
    workers: WorkerGroup[Any], task: Callable[..., Collective[Result]], *args: Any
) -> list[Result]:
    """Run `task` on every worker, performing the reductions that it requests."""
    tasks = workers.derive_group(task, [args] * len(workers))
    steps = tasks.run_all(_advance_task, None)
    while isinstance(steps[0], _Reduction):
        replies = steps[0].reduce([step.contribution for step in steps])
        steps = tasks.run_each(_advance_task, [(reply,) for reply in replies])
    return steps


def all_reduce_sum(keys: np.ndarray, *columns: np.ndarray) -> Collective[list[np.ndarray]]:
    """For each row of each column, return the sum over the rows of all shards with the same key."""
    local_keys, row = np.unique(keys, return_inverse=True)
    local_sums = [np.bincount(row, column, len(local_keys)) for column in columns]
    sums = yield _Reduction(_reduce_sum, [local_keys, *local_sums])
    return [column[row] for column in sums]


def all_reduce_max(number: float) -> Collective[float]:
    return (yield _Reduction(_reduce_max, number))


@pause_garbage_collection()
def _advance_task(task: Collective[Any], reply: Any) -> Any:
    try:
        return task.send(reply)
    except StopIteration as end:
        return end.value


def _reduce_sum(contributions: Sequence[list[np.ndarray]]) -> list[tuple[np.ndarray, ...]]:
    keys, *columns = map(np.concatenate, zip(*contributions, strict=True))
    row = np.unique(keys, return_inverse=True)[1]
    ends = np.cumsum([len(contribution[0]) for contribution in contributions])
    return list(zip(*(np.split(np.bincount(row, column)[row], ends[:-1]) for column in columns), strict=True))


def _reduce_max(contributions: Sequence[float]) -> list[float]:
    return [max(contributions)] * len(contributions)
