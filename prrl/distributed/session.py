"""Selects a job's runtime, and retries the job from its checkpoint when a worker is lost."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from prrl.distributed.worker_group import LocalRuntime, Runtime
from prrl.io.checkpoint import Checkpoint
from prrl.runtime.local_ray import connect, is_connected
from prrl.utils.errors import PrrlError, WorkerLostError

if TYPE_CHECKING:
    from prrl.distributed.ray_data import RayDataRuntime
    from prrl.distributed.ray_group import RayRuntime

MAX_FAILURES = 4  # without a new checkpoint, so that a job that always runs out of memory terminates

_logger = logging.getLogger(__name__)


def run_job[T](
    job: Callable[[Runtime], T],
    checkpoint: Checkpoint,
    workers: int | None = None,
    address: str | None = None,
    device: str = "cpu",
) -> T:
    """Run `job` in `open_runtime(workers, address, device)`, and return its result.

    After a worker is lost, `job` is called again and must resume from `checkpoint`.

    Raises:
        WorkerLostError: After `MAX_FAILURES` failures with no new checkpoint between them.
    """
    with open_runtime(workers, address, device) as runtime:
        if isinstance(runtime, LocalRuntime):
            return job(runtime)
        failure_count = 0
        while True:
            initial_state = checkpoint.latest
            try:
                return job(runtime)
            except WorkerLostError as error:
                failure_count = failure_count + 1 if checkpoint.latest is initial_state else 1
                if failure_count == MAX_FAILURES:
                    raise WorkerLostError(
                        f"a worker was lost {failure_count} times at the same step; if it ran out of memory, "
                        f"add memory and pass --resume. Ray reported: {error}"
                    ) from None
            _logger.warning("A worker was lost. Resuming from the last checkpoint.")
            runtime.restart()


@contextmanager
def open_runtime(
    workers: int | None = None, address: str | None = None, device: str = "cpu"
) -> Iterator[LocalRuntime | RayRuntime]:
    """Open the in-process runtime, or a Ray runtime if `workers` or `address` is set.

    Args:
        workers: The number of actors. On a cluster it defaults to one per free GPU, or else per free CPU.
        address: The address of a running cluster. Without it, `workers` starts a private Ray.
        device: Unless it is "cpu", the free GPUs are divided among the actors.

    Raises:
        PrrlError: If the cluster is unreachable or lacks the resources.
    """
    with _open_session(workers, address, device) as workers:
        if workers is None and address is None:
            yield LocalRuntime()
            return
        from prrl.distributed.ray_group import RayRuntime  # Ray is slow to import

        with RayRuntime(workers, device) as runtime:
            yield runtime


@contextmanager
def open_data_runtime(
    workers: int | None, address: str | None, device: str = "cpu"
) -> Iterator[RayDataRuntime | None]:
    """As `open_runtime`, for streams on Ray Data. Yields None if the job runs in this process."""
    with _open_session(workers, address, device) as workers:
        if workers is None and address is None:
            yield None
            return
        from prrl.distributed.ray_data import RayDataRuntime

        yield RayDataRuntime(workers, device)


@contextmanager
def _open_session(workers: int | None, address: str | None, device: str) -> Iterator[int | None]:
    """Connect to Ray if `workers` or `address` is set, and yield the worker count that may be used."""
    # A single machine cannot scale up, so missing resources are reported without waiting.
    is_local = address is None and not (workers and is_connected())
    if is_local and device == "cuda":
        from prrl.utils.devices import resolve_device

        resolve_device(device)
    if workers is None and address is None:
        yield None
        return
    if workers is not None and workers < 1:
        raise PrrlError(f"--workers must be at least 1, got {workers}")
    if is_local and workers and workers > (cpu_count := os.cpu_count() or 1):
        _logger.warning(f"--workers {workers} exceeds the CPU count of this machine. Using {cpu_count}.")
        workers = cpu_count
    with connect(workers, address):
        yield workers
