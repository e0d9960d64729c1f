"""The interface between algorithms and their workers, and its in-process implementation."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Protocol

if TYPE_CHECKING:
    from torch import Tensor

type WorkerArguments = Iterable[tuple[Any, ...]]  # one tuple of positional arguments per worker
type AllReduce = Callable[[Tensor], None]  # sums a tensor in place over the processes of a group


class ObjectRef[T](Protocol):
    """A result that stays on its node until the driver or another worker fetches it."""

    def get(self) -> T: ...


class WorkerGroup[W](Protocol):
    """Stateful objects of one class that are called together. Results are returned in rank order.

    A task is a method of the class, or an importable function whose first parameter is the worker. Arrays in
    arguments and results may be read-only.
    """

    def __len__(self) -> int: ...

    def run_all[**P, T](
        self, task: Callable[Concatenate[W, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> list[T]:
        """Run `task` on every worker with the same arguments."""

    def run_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> list[T]:
        """Run `task` on every worker with per-worker arguments."""

    def stream_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> Iterator[T]:
        """Like `run_each`, with a bounded number of results in memory."""

    def submit_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> Sequence[ObjectRef[T]]:
        """Like `run_each`, without fetching the results."""

    def run_collective(self, task: Callable[..., None], /, *args: Any) -> None:
        """Call `task(workers, all_reduce, *args)` once in each process, with the workers that it hosts.

        Every process must make the same calls to `all_reduce`, which is None if there is only one process.
        """

    def derive_group[T](
        self, task: Callable[..., T], arguments: WorkerArguments | None = None
    ) -> WorkerGroup[T]:
        """Return a group of the results of `task`, each in the process that computed it."""

    def group_by_process(self) -> WorkerGroup[Mapping[int, W]]:
        """Return a group with one worker per process: the workers that it hosts, by rank."""

    def select_workers(self, ranks: Iterable[int]) -> WorkerGroup[W]: ...


class Runtime(Protocol):
    """Hosts worker groups. The workers of each group are assigned round-robin to `world_size` processes."""

    world_size: int

    def create_group[W](
        self, build: Callable[..., W], arguments: WorkerArguments, *, reserve_cpu: bool = True
    ) -> WorkerGroup[W]:
        """Build one worker per tuple of arguments.

        Args:
            build: A class or a factory function.
            arguments: Consumed lazily, so the blocks of a file need not all be in memory.
            reserve_cpu: If false, the workers run in a separate process that reserves no CPU.
        """


@dataclass(frozen=True)
class LocalObjectRef[T]:
    value: T

    def get(self) -> T:
        return self.value


class LocalWorkerGroup[W]:
    """Workers in this process, called sequentially."""

    def __init__(self, workers: Sequence[W]) -> None:
        self.workers = workers

    def __len__(self) -> int:
        return len(self.workers)

    def run_all[T](self, task: Callable[..., T], /, *args: Any, **kwargs: Any) -> list[T]:
        return [task(worker, *args, **kwargs) for worker in self.workers]

    def run_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> list[T]:
        return list(self.stream_each(task, arguments))

    def stream_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> Iterator[T]:
        return (task(worker, *args) for worker, args in zip(self.workers, arguments, strict=True))

    def submit_each[T](self, task: Callable[..., T], arguments: WorkerArguments) -> list[LocalObjectRef[T]]:
        return list(map(LocalObjectRef, self.stream_each(task, arguments)))

    def run_collective(self, task: Callable[..., None], /, *args: Any) -> None:
        task(self.workers, None, *args)

    def derive_group[T](
        self, task: Callable[..., T], arguments: WorkerArguments | None = None
    ) -> LocalWorkerGroup[T]:
        return LocalWorkerGroup(self.run_all(task) if arguments is None else self.run_each(task, arguments))

    def group_by_process(self) -> LocalWorkerGroup[Mapping[int, W]]:
        return LocalWorkerGroup([dict(enumerate(self.workers))])

    def select_workers(self, ranks: Iterable[int]) -> LocalWorkerGroup[W]:
        return LocalWorkerGroup([self.workers[rank] for rank in ranks])


@dataclass(eq=False)
class LocalRuntime:
    """The in-process runtime, which never imports Ray and works under a debugger."""

    world_size: int = 1

    def create_group[W](
        self, build: Callable[..., W], arguments: WorkerArguments, *, reserve_cpu: bool = True
    ) -> LocalWorkerGroup[W]:
        return LocalWorkerGroup([build(*args) for args in arguments])
