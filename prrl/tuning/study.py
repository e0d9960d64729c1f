"""The protocol that a tuning target implements, and a trial's result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint
from prrl.utils.random import derive_key, mix_key

# report(score, **measures). It does not return if the scheduler stops the trial.
type Report = Callable[..., None]


class Study(Protocol):
    """The data and the objective of a sweep. Higher scores are better."""

    objective: str

    @property
    def steps(self) -> int:
        """The number of reports of a trial that is not stopped early."""

    def is_shared(self, varied: list[str]) -> bool:
        """Return whether the result of `prepare` is independent of the `varied` settings."""

    def prepare(self, config: Any, checkpoint: Checkpoint, runtime: Runtime) -> Any:
        """Run the stages that precede the tuned one."""

    def run(self, config: Any, prepared: Any, runtime: Runtime, report: Report) -> None:
        """Run one trial, and call `report` after each step."""


@dataclass(frozen=True)
class Trial:
    """One trial's result. Trial 0 is the untuned baseline. `problem` is a failed trial's error message."""

    number: int
    values: dict[str, Any]
    scores: list[float] = field(default_factory=list)  # one per completed step
    measures: dict[str, float] = field(default_factory=dict)
    problem: str | None = None


def assign_folds(groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each item's fold index. A group stays in one fold, and folds have equal group counts.

    >>> np.bincount(assign_folds(np.array([7, 7, 8, 8, 9, 9]), folds=3, seed=0))
    array([2, 2, 2])
    """
    return np.unique(mix_key(derive_key(seed, "folds"), groups), return_inverse=True)[1] % folds
