"""Worker groups on Ray actors."""

import itertools
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray import exceptions

from prrl.distributed import actor_pool
from prrl.distributed.actor_pool import ActorHandle
from prrl.distributed.resources import plan_workers, request_nodes
from prrl.distributed.worker_group import WorkerArguments
from prrl.utils.errors import PrrlError, WorkerLostError

_worker_ids = itertools.count()
_IN_FLIGHT_CALLS_PER_ACTOR = 3  # enough that no actor waits for the driver
_WORKER_FAILURES = (
    exceptions.RayActorError,
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,  # a large result stays on its node until it is fetched
)


class RemoteObjectHandle:
    """A worker in an actor. The worker is released after its handle is garbage-collected."""

    def __init__(self, actor: ActorHandle, runtime: RayRuntime) -> None:
        self.actor, self.id = actor, next(_worker_ids)
        # Calling Ray from a finalizer is unsafe, so the release is queued.
        weakref.finalize(self, runtime.release_queue.append, (actor, self.id))


@dataclass(frozen=True)
class RayObjectRef[T]:
    ref: ray.ObjectRef

    def get(self) -> T:
        return _fetch_results([self.ref])[0]


class RayWorkerGroup[W]:
    """Workers in Ray actors. Actors run in parallel, and a blocking method makes one call to each."""

    def __init__(self, handles: Sequence[RemoteObjectHandle], runtime: RayRuntime) -> None:
        self._handles, self._runtime = handles, runtime

    @property
    def handles(self) -> Sequence[RemoteObjectHandle]:
        # A call after shutdown would auto-start Ray with its defaults, which contact external addresses.
        if self._runtime.closed:
            raise RuntimeError("the runtime of this worker group is closed")
        return self._handles

    def __len__(self) -> int:
        return len(self.handles)

    def run_all[T](self, task: Callable[..., T], /, *args: Any, **kwargs: Any) -> list[T]:
        worker_ids = self._split_by_actor(handle.id for handle in self.handles)
        shared = ray.put(args) if len(worker_ids) > 1 else args
        return self._merge_results(
            [actor.run_all.remote(ids, task, shared, kwargs) for actor, ids in worker_ids.items()]
        )

    def run_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> list[T]:
        calls = self._split_by_actor(zip((handle.id for handle in self.handles), arguments, strict=True))
        return self._merge_results([actor.run_each.remote(batch, task) for actor, batch in calls.items()])

    def stream_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> Iterator[T]:
        return _stream_results(self._submit_tasks(task, arguments), self._runtime.world_size)

    def submit_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> list[RayObjectRef[T]]:
        return list(map(RayObjectRef, self._submit_tasks(task, arguments)))

    def run_collective(self, task: Callable[..., None], /, *args: Any) -> None:
        worker_ids = self._split_by_actor(handle.id for handle in self.handles)
        if is_distributed := len(worker_ids) > 1:
            self._runtime.connect_actors(list(worker_ids))
        # `ray.get` raises at the first failure, even while other actors are blocked in an all-reduce.
        _fetch_results(
            [
                actor.run_collective.remote(ids, task, args, is_distributed)
                for actor, ids in worker_ids.items()
            ]
        )

    def derive_group[T](
        self, task: Callable[..., T], arguments: WorkerArguments | None = None
    ) -> RayWorkerGroup[T]:
        self._runtime.release_unused_workers()
        handles = [RemoteObjectHandle(handle.actor, self._runtime) for handle in self.handles]
        triples = zip(
            self.handles, handles, [()] * len(self) if arguments is None else arguments, strict=True
        )
        calls = self._split_by_actor((source.id, handle.id, args) for source, handle, args in triples)
        _fetch_results([actor.derive_workers.remote(batch, task) for actor, batch in calls.items()])
        return RayWorkerGroup(handles, self._runtime)

    def group_by_process(self) -> RayWorkerGroup[Mapping[int, W]]:
        source_ids = self._split_by_actor(enumerate(handle.id for handle in self.handles))
        handles = [RemoteObjectHandle(actor, self._runtime) for actor in source_ids]
        _fetch_results([h.actor.group_workers.remote(h.id, dict(source_ids[h.actor])) for h in handles])
        return RayWorkerGroup(handles, self._runtime)

    def select_workers(self, ranks: Iterable[int]) -> RayWorkerGroup[W]:
        return RayWorkerGroup([self.handles[rank] for rank in ranks], self._runtime)

    def _submit_tasks(self, task: Callable[..., Any], arguments: WorkerArguments) -> Iterator[ray.ObjectRef]:
        for handle, args in zip(self.handles, arguments, strict=True):
            yield handle.actor.run_task.remote(handle.id, task, args)

    def _split_by_actor[T](self, values: Iterable[T]) -> dict[ActorHandle, list[T]]:
        """Group one value per worker by the worker's actor, with the actors in order of first appearance."""
        groups = defaultdict(list)
        for handle, value in zip(self.handles, values, strict=True):
            groups[handle.actor].append(value)
        return groups

    def _merge_results(self, refs: list[ray.ObjectRef]) -> list[Any]:
        """Fetch each actor's list of results, and return the results in rank order."""
        results = dict(zip(self._split_by_actor(self.handles), map(iter, _fetch_results(refs)), strict=True))
        return [next(results[handle.actor]) for handle in self.handles]


class RayRuntime:
    """A pool of one-CPU actors, plus a zero-CPU actor on demand. Exiting the context stops them."""

    def __init__(self, workers: int | None, device: str = "cpu") -> None:
        # In a Tune trial, the placement group already holds one bundle per worker.
        nodes = [] if ray.util.get_current_placement_group() else request_nodes(workers, device)
        self._plan = plan_workers(workers, device, nodes)
        self.world_size, self.closed = self._plan.world_size, False
        self.release_queue: list[tuple[ActorHandle, int]] = []
        self._actors = actor_pool.start_actors(self._plan, min_count=self._plan.actor_count)
        self._zero_cpu_actors: list[ActorHandle] = []
        self._connected_actors: list[ActorHandle] = []

    def create_group[W](
        self, build: Callable[..., W], arguments: WorkerArguments, *, reserve_cpu: bool = True
    ) -> RayWorkerGroup[W]:
        self.release_unused_workers()
        if not reserve_cpu and not self._zero_cpu_actors:
            self._zero_cpu_actors.append(actor_pool.start_driver_node_actor())
        actors = itertools.cycle(self._actors if reserve_cpu else self._zero_cpu_actors)
        handles: list[RemoteObjectHandle] = []

        def submit_builds() -> Iterator[ray.ObjectRef]:
            for actor, args in zip(actors, arguments, strict=False):
                handles.append(RemoteObjectHandle(actor, self))
                yield actor.build_worker.remote(handles[-1].id, build, args)

        deque(_stream_results(submit_builds(), self.world_size), maxlen=0)
        return RayWorkerGroup(handles, self)

    def connect_actors(self, actors: list[ActorHandle]) -> None:
        """Make `actors` the ranks of a process group, unless they already are."""
        if actors == self._connected_actors:
            return
        _fetch_results([actor.leave_process_group.remote() for actor in self._connected_actors])
        self._connected_actors = actors
        [open_store] = _fetch_results([actors[0].create_rendezvous.remote()])
        owns_gpu = self._plan.gpu_fraction == 1
        _fetch_results(
            [
                actor.join_process_group.remote(open_store, rank, len(actors), owns_gpu)
                for rank, actor in enumerate(actors)
            ]
        )

    def release_unused_workers(self) -> None:
        worker_ids = defaultdict(list)
        while self.release_queue:
            actor, worker_id = self.release_queue.pop()
            worker_ids[actor].append(worker_id)
        for actor, ids in worker_ids.items():
            actor.release_workers.remote(ids)

    def restart(self) -> None:
        """Discard every group and replace the failed actors.

        If the cluster has shrunk, fewer actors serve the same `world_size`, so the shards do not change.
        """
        # A process group that lost a rank may be blocked, or half initialized, so all its ranks are replaced.
        actor_pool.stop_actors(self._connected_actors)
        actors = [actor for actor in self._actors if actor not in self._connected_actors]
        self.release_queue, self._connected_actors = [], []
        if self._zero_cpu_actors:
            self._zero_cpu_actors = actor_pool.reset_actors(self._zero_cpu_actors)
        self._actors = actor_pool.start_actors(self._plan, actor_pool.reset_actors(actors), min_count=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.closed = True
        actor_pool.stop_actors(self._actors + self._zero_cpu_actors)


def _stream_results(refs: Iterator[ray.ObjectRef], world_size: int) -> Iterator[Any]:
    """Yield results in order, with backpressure on the submission of calls."""
    in_flight = deque(itertools.islice(refs, _IN_FLIGHT_CALLS_PER_ACTOR * world_size))
    while in_flight:
        [result] = _fetch_results([in_flight.popleft()])
        in_flight.extend(itertools.islice(refs, 1))
        yield result


def _fetch_results(refs: list[ray.ObjectRef]) -> list[Any]:
    with translate_errors():
        return ray.get(refs)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise a worker's PrrlError as itself, and the loss of a worker as WorkerLostError."""
    try:
        yield
    except exceptions.RayError as error:
        cause = error.cause if isinstance(error, exceptions.RayTaskError) else error
        if isinstance(cause, PrrlError):
            raise cause from None
        if isinstance(cause, _WORKER_FAILURES):
            raise WorkerLostError(str(cause)) from None
        raise
