"""Starts, replaces and stops the Ray actors that host a job's workers."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from prrl.distributed.resources import TIMEOUT_VARIABLE, WorkerPlan, get_start_timeout
from prrl.utils.errors import PrrlError

_RESET_TIMEOUT_SECONDS = 5
_THREADED_LIBRARIES = "OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON"

type ActorHandle = Any
_logger = logging.getLogger(__name__)


def configure_worker_process(driver_directory: Path) -> None:
    """Hide unreserved GPUs from this Ray worker, and resolve relative paths as the driver does."""
    if not ray.get_gpu_ids():  # Ray leaves every GPU visible to a worker that reserves none
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with suppress(OSError):  # the directory need not exist on other nodes
        os.chdir(driver_directory)


class WorkerActor:
    """One process that holds workers of several groups, by worker id.

    Torch is slow to load, so `process_group` is imported on first use.
    """

    def __init__(self) -> None:
        # Libraries read these on import. Any constructor argument would make Ray import NumPy before this.
        os.environ.update({f"{library}_NUM_THREADS": "1" for library in _THREADED_LIBRARIES})
        self._workers: dict[int, Any] = {}

    def configure_process(self, driver_directory: Path) -> None:
        configure_worker_process(driver_directory)

    def build_worker(self, worker_id: int, build: Callable[..., Any], args: tuple) -> None:
        self._workers[worker_id] = build(*args)

    def run_task(self, worker_id: int, task: Callable[..., Any], args: tuple) -> Any:
        return task(self._workers[worker_id], *args)

    def run_all(
        self, worker_ids: list[int], task: Callable[..., Any], args: tuple, kwargs: dict
    ) -> list[Any]:
        return [task(self._workers[worker_id], *args, **kwargs) for worker_id in worker_ids]

    def run_each(self, calls: list[tuple[int, tuple]], task: Callable[..., Any]) -> list[Any]:
        return [task(self._workers[worker_id], *args) for worker_id, args in calls]

    def derive_workers(self, calls: list[tuple[int, int, tuple]], task: Callable[..., Any]) -> None:
        for source_id, worker_id, args in calls:
            self._workers[worker_id] = task(self._workers[source_id], *args)

    def group_workers(self, worker_id: int, source_ids: dict[int, int]) -> None:
        self._workers[worker_id] = {rank: self._workers[source_id] for rank, source_id in source_ids.items()}

    def create_rendezvous(self) -> Callable[[], Any]:
        from prrl.distributed.process_group import create_rendezvous

        directory = Path(ray._private.worker.global_worker.node.get_session_dir_path())
        return create_rendezvous(ray.util.get_node_ip_address(), directory)

    def join_process_group(self, open_store: Callable[[], Any], rank: int, size: int, owns_gpu: bool) -> None:
        from prrl.distributed.process_group import join_process_group

        join_process_group(open_store, rank, size, ray.util.get_node_ip_address(), owns_gpu)

    def leave_process_group(self) -> None:
        from prrl.distributed.process_group import leave_process_group

        leave_process_group()

    def run_collective(
        self, worker_ids: list[int], task: Callable[..., None], args: tuple, is_distributed: bool
    ) -> None:
        from prrl.distributed.process_group import all_reduce

        workers = [self._workers[worker_id] for worker_id in worker_ids]
        task(workers, all_reduce if is_distributed else None, *args)

    def release_workers(self, worker_ids: list[int]) -> None:
        for worker_id in worker_ids:
            self._workers.pop(worker_id, None)

    def release_all_workers(self) -> None:
        self._workers.clear()


_RemoteActor: Any = ray.remote(WorkerActor)


def start_actors(
    plan: WorkerPlan, running: Sequence[ActorHandle] = (), *, min_count: int
) -> list[ActorHandle]:
    """Add one-CPU actors to `running` until `plan` is met or none starts within the timeout.

    Raises:
        PrrlError: If fewer than `min_count` actors are then running.
    """
    timeout, cluster, count = get_start_timeout(), ray.cluster_resources(), plan.actor_count
    cpus, gpus = cluster.get("CPU", 0), cluster.get("GPU", 0)
    capacity = f"the cluster has {cpus:g} CPUs" + (f" and {gpus:g} GPUs" if plan.gpu_fraction else "")
    if cpus < count or (plan.gpu_fraction and not gpus):
        _logger.warning(f"Waiting up to {timeout} s for {count} workers: {capacity}.")
    actor_class = _RemoteActor.options(num_cpus=1, num_gpus=plan.gpu_fraction)
    new_actors = [actor_class.remote() for _ in range(count - len(running))]
    pending = {actor.configure_process.remote(Path.cwd()): actor for actor in new_actors}
    try:
        # An actor that died counts as started: its first call raises, which triggers recovery.
        while pending and (ready := ray.wait(list(pending), timeout=timeout)[0]):
            del pending[ready[0]]
    finally:
        stop_actors(list(pending.values()))
    actors = [*running, *(actor for actor in new_actors if actor not in pending.values())]
    if len(actors) < min_count:
        stop_actors(actors)
        raise PrrlError(
            f"only {len(actors)} of {count} workers started: {capacity}, and other jobs may hold some. "
            f"Lower --workers, change --device, or set {TIMEOUT_VARIABLE} above {timeout} seconds"
        )
    if len(actors) < plan.world_size:
        _logger.warning(f"Only {len(actors)} of {plan.world_size} workers started; they will run all shards.")
    return actors


def start_driver_node_actor() -> ActorHandle:
    """Start an actor that reserves no CPU, on the node of the driver, which calls it at every update."""
    strategy = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor = _RemoteActor.options(num_cpus=0, scheduling_strategy=strategy).remote()
    actor.configure_process.remote(Path.cwd())
    return actor


def reset_actors(actors: Sequence[ActorHandle]) -> list[ActorHandle]:
    """Release all workers and return the actors that respond. Dead and blocked actors are stopped."""
    calls = [actor.release_all_workers.remote() for actor in actors]
    ray.wait(calls, num_returns=len(calls), timeout=_RESET_TIMEOUT_SECONDS)
    healthy = []
    for actor, call in zip(actors, calls, strict=True):
        try:
            ray.get(call, timeout=0)
            healthy.append(actor)
        except ray.exceptions.RayError:
            ray.kill(actor)
    return healthy


def stop_actors(actors: Sequence[ActorHandle]) -> None:
    for actor in actors:
        ray.kill(actor)
