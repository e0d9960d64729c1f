"""Ray Tune's OptunaSearch and ASHA, with a baseline trial and a warm start from checkpointed results.

Tune's own `restore` unpickles. Replaying the results instead gives the state of an uninterrupted sweep.
"""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import optuna
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from prrl.tuning.space import Space
from prrl.tuning.study import Trial
from prrl.utils.random import derive_key

_STARTUP_TRIALS = 6  # sampled at random


class SweepSearcher(OptunaSearch):
    """Suggests a point for each trial that is not in `completed`. Trial 0 overrides no setting."""

    def __init__(self, space: Space, completed: list[Trial]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        super().__init__(space.build_distributions(), metric="score", mode="max")
        self._sweep_seed, self._baseline_values = space.sweep.seed, space.resolve_values({})
        self._numbers = iter(sorted(set(range(space.sweep.trials)) - {trial.number for trial in completed}))
        for trial in completed:
            self._add_result(trial.values, trial.scores[-1])

    def suggest(self, trial_id: str) -> dict[str, Any]:
        number = next(self._numbers)
        # One seed per trial, so that the sampler has no state to restore.
        seed = derive_key(self._sweep_seed, "trial", number) % 2**32
        study: Any = self._ot_study
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_STARTUP_TRIALS, seed=seed)
        return {"number": number, "point": super().suggest(trial_id) if number else {}}

    def on_trial_result(self, trial_id: str, result: dict) -> None:
        """Ignore intermediate scores: ASHA does the pruning."""

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if trial_id in self._ot_trials:
            super().on_trial_complete(trial_id, result, error)
        elif result and "score" in result:
            self._add_result(self._baseline_values, result["score"])

    def _add_result(self, values: dict[str, Any], score: float) -> None:
        with suppress(ValueError):  # the baseline may lie outside the search space
            self.add_evaluated_point(values, score)


class SweepScheduler(ASHAScheduler):
    """Stops a trial that is below the median after 1, 2, 4, ... steps, except trial 0, the baseline."""

    def __init__(self, steps: int, completed: list[Trial]) -> None:
        super().__init__(metric="score", mode="max", max_t=steps, reduction_factor=2, time_attr="step")
        controller: Any = None  # unused by ASHA
        for trial in completed:
            replayed: Any = SimpleNamespace(trial_id=f"replayed-{trial.number}")
            self.on_trial_add(controller, replayed)
            for step, score in enumerate(trial.scores, start=1):
                super().on_trial_result(controller, replayed, {"step": step, "score": score})

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return decision if trial.config["number"] else self.CONTINUE
