"""Streams on Ray Data, which schedules the blocks, spills them to disk, and recomputes lost ones.

Its usage collection polls a Prometheus address unless usage statistics are off, and its disk shuffle opens
a port. The first is disabled here, and no shuffle is used.
"""

import logging
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from prrl.distributed.actor_pool import configure_worker_process
from prrl.distributed.loading import find_shared_files, get_stamps
from prrl.distributed.ray_group import translate_errors
from prrl.distributed.resources import WorkerPlan, plan_workers, request_nodes
from prrl.distributed.streaming import BlockStream, LocalStream
from prrl.io.files import is_path
from prrl.io.uris import compute_credentials_digest
from prrl.utils.errors import PrrlError

_MAX_RETRIES = 3  # of one block, so that a block that always runs out of memory ends the job
_RELEASE_TIMEOUT_SECONDS = 10
_IRRELEVANT_WARNINGS = r"The (maximum|minimum) number of concurrent|`(ray_remote_args|use_\w+)` is deprecated"


class RayDataRuntime:
    """Creates streams, whose tasks run in at most `world_size` processes."""

    def __init__(self, workers: int | None, device: str) -> None:
        self._plan = plan_workers(workers, device, request_nodes(workers, device))
        self.world_size, self._initial_resources = self._plan.world_size, ray.available_resources()
        self._nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
        if not self._nodes:
            raise PrrlError("the cluster has no node with a CPU")
        os.environ["RAY_DATA_USAGE_DISABLED"] = "1"  # also in a session that the caller started
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # it logs each error that it also raises
        warnings.filterwarnings("ignore", _IRRELEVANT_WARNINGS)
        self._context = context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars, context.raise_original_map_exception = False, True
        context.execution_options.preserve_order = True

    def find_shared_files(self, sources: Sequence[Any]) -> list[bool]:
        """Mark the files that every node can read. Later streams then avoid nodes that were not checked."""
        paths = [source if is_path(source) else None for source in sources]
        probes = [
            _probe_node.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)).remote(
                Path.cwd(), paths, compute_credentials_digest()
            )
            for node in self._nodes
        ]
        with translate_errors():
            shared = find_shared_files(paths, ray.get(probes))
        if any(shared):
            self._context.execution_options.label_selector = {
                "ray.io/node-id": f"in({','.join(self._nodes)})"
            }
        return shared

    def create_stream[T](self, blocks: Iterable[T]) -> BlockStream[T]:
        refs: list[Any] = [ray.put(_encode_block(block)) for block in blocks]
        if not refs:
            return LocalStream([])
        with ray.data.DataContext.current(self._context), translate_errors():
            return RayDataStream(ray.data.from_arrow_refs(refs), self._plan)

    def wait_for_release(self) -> None:
        """Wait until Ray reports the resources of finished streams as free, which it does with a delay."""
        deadline = time.monotonic() + _RELEASE_TIMEOUT_SECONDS
        while time.monotonic() < deadline and any(
            ray.available_resources().get(name, 0) < self._initial_resources.get(name, 0)
            for name in ("CPU", "GPU")
        ):
            time.sleep(0.1)


class RayDataStream[T](BlockStream[T]):
    """A Dataset with one pickled block in each row."""

    def __init__(self, dataset: Any, plan: WorkerPlan) -> None:
        self._dataset, self._plan = dataset, plan

    def map[U](self, task: Callable[[T], Iterable[U]], *, use_gpu: bool = False) -> BlockStream[U]:
        size = self._plan.actor_count
        options: dict[str, Any] = {
            "fn": _map_blocks,
            "compute": ray.data.TaskPoolStrategy(size),
            "max_retries": _MAX_RETRIES,
        }
        if use_gpu and self._plan.gpu_fraction:  # Ray starts a new process for every task with a GPU
            compute = ray.data.ActorPoolStrategy(min_size=1, max_size=size, initial_size=size)
            options = {
                "fn": _BlockActor,
                "compute": compute,
                "num_gpus": self._plan.gpu_fraction,
                "max_task_retries": _MAX_RETRIES,
            }
        arguments = ray.put(ray.cloudpickle.dumps(task)), Path.cwd()
        dataset = self._dataset.map_batches(
            batch_size=1, batch_format="pyarrow", fn_args=[arguments], num_cpus=1, **options
        )
        return RayDataStream(dataset, self._plan)

    def materialize(self) -> RayDataStream[T]:
        with translate_errors():
            return RayDataStream(self._dataset.materialize(), self._plan)

    def __iter__(self) -> Iterator[T]:
        with translate_errors():
            for bundle in self._dataset.iter_internal_ref_bundles():
                for ref in bundle.block_refs:
                    yield from _decode_blocks(ray.get(ref))


@ray.remote(num_cpus=0)
def _probe_node(driver_directory: Path, paths: list[Any], credentials: str) -> list[Any]:
    configure_worker_process(driver_directory)
    return get_stamps(paths, credentials)


def _encode_block(block: Any) -> pa.Table:
    return pa.table({"block": pa.array([pickle.dumps(block)], pa.large_binary())})


def _decode_blocks(table: pa.Table) -> Iterator[Any]:
    return (pickle.loads(value.as_buffer()) for value in (table["block"] if len(table) else ()))


@lru_cache(1)
def _load_task(ref: ray.ObjectRef, driver_directory: Path) -> Callable[[Any], Iterable[Any]]:
    configure_worker_process(driver_directory)
    return pickle.loads(ray.get(ref))


def _map_blocks(table: pa.Table, arguments: tuple[ray.ObjectRef, Path]) -> Iterator[pa.Table]:
    for block in _decode_blocks(table):
        yield from map(_encode_block, _load_task(*arguments)(block))


class _BlockActor:
    def __call__(self, table: pa.Table, arguments: tuple[ray.ObjectRef, Path]) -> Iterator[pa.Table]:
        yield from _map_blocks(table, arguments)
