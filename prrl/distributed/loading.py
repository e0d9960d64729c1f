"""Assigns the reading of input files to the workers that can open them, and the rest to the driver."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

from prrl.distributed.worker_group import Runtime, WorkerGroup
from prrl.io.files import is_path
from prrl.io.streams import get_file_stamp
from prrl.io.uris import compute_credentials_digest
from prrl.utils.errors import InputError
from prrl.utils.formatting import URI_SCHEME

type BlockReader = Callable[[], Iterable[Any]]


class InputPlan(NamedTuple):
    """How to read one input.

    Attributes:
        source: A path or an in-memory table.
        read: Yields all of its blocks.
        splits: Readers of its consecutive parts, if the format has any.
    """

    source: Any
    read: BlockReader
    splits: Sequence[BlockReader] = ()


def load_blocks[W](
    runtime: Runtime, plans: Sequence[InputPlan], build: Callable[[Any], W]
) -> tuple[WorkerGroup[W], list[int]]:
    """Return a group with `build(block)` for each block in order, and each block's index in `plans`."""
    paths = [plan.source if is_path(plan.source) else None for plan in plans]
    probes: WorkerGroup[Any] = runtime.create_group(list, [(paths,)] * runtime.world_size)
    shared = find_shared_files(paths, probes.run_all(get_stamps, compute_credentials_digest()))
    plan_indices: list[int] = []

    def generate_arguments() -> Iterator[tuple[Callable[[Any], W], BlockReader]]:
        for index, reader in list_readers(plans, shared, runtime.world_size):
            plan_indices.append(index)
            yield build, reader

    lists = runtime.create_group(_build_blocks, generate_arguments())
    positions = [(rank, index) for rank, count in enumerate(lists.run_all(len)) for index in range(count)]
    hosts = lists.select_workers(rank for rank, _ in positions)
    blocks: WorkerGroup[Any] = hosts.derive_group(getitem, [(index,) for _, index in positions])
    return blocks, [plan_indices[rank] for rank, _ in positions]


def find_shared_files(sources: Sequence[Any], worker_stamps: list[list[Any]]) -> list[bool]:
    """Mark the files of which every worker has the driver's version, given the results of `get_stamps`."""
    stamps = (get_file_stamp(source) if is_path(source) else None for source in sources)
    return [
        bool(stamp) and set(others) == {stamp} for stamp, *others in zip(stamps, *worker_stamps, strict=True)
    ]


def list_readers(
    plans: Sequence[InputPlan], shared: list[bool], worker_count: int
) -> Iterator[tuple[int, BlockReader]]:
    """Yield an index in `plans` and a reader for a worker.

    The driver reads the files that are not `shared`. It also reads files without splits when there are
    fewer files than workers, to spread their blocks evenly.
    """
    for index, (_, read, splits) in enumerate(plans):
        for reader in splits or [read]:
            if shared[index] and (splits or len(plans) >= worker_count):
                yield index, reader
            else:
                yield from ((index, partial(list, [block])) for block in reader())


def get_stamps(paths: list[Any], driver_credentials: str) -> list[tuple[int, int] | None]:
    """Return the stamp of each file in this process, or None if it cannot be read here."""
    # With other settings, the store's client could contact an address that the driver does not.
    may_use_store, stamps = compute_credentials_digest() == driver_credentials, []
    for path in paths:
        try:
            is_uri = path is not None and URI_SCHEME.match(os.fspath(path))
            is_readable = may_use_store if is_uri else path is not None and os.access(path, os.R_OK)
            stamps.append(get_file_stamp(path) if is_readable else None)
        except InputError:
            stamps.append(None)
    return stamps


def _build_blocks[W](build: Callable[[Any], W], reader: BlockReader) -> list[W]:
    return list(map(build, reader()))
