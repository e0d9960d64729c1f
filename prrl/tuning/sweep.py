"""Runs a study's trials on Ray Tune. Call it inside `connect`, or Tune starts a Ray with its defaults."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune

from prrl.distributed.actor_pool import configure_worker_process
from prrl.distributed.resources import TIMEOUT_VARIABLE, get_start_timeout, request_nodes
from prrl.distributed.session import open_runtime, run_job
from prrl.io.checkpoint import Checkpoint, State
from prrl.tuning.config import SweepConfig
from prrl.tuning.search import SweepScheduler, SweepSearcher
from prrl.tuning.space import Space
from prrl.tuning.study import Study, Trial
from prrl.utils.errors import InputError, PrrlError

MAX_RETRIES = 2  # per trial, after a crash or a lost node
_TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner at any verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial with invalid settings reports no score
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",  # after Ctrl-C, do not wait for the end of a fold
}


def run_sweep(
    study: Study,
    space: Space,
    checkpoint: Checkpoint,
    workers: int | None,
    address: str | None,
    on_trial: Callable[[Trial], None],
) -> list[Trial]:
    """Run the trials that are missing from `checkpoint` or failed, and return all trials by number.

    Raises:
        PrrlError: If the resources of one trial are not available.
    """
    sweep, stage = space.sweep, checkpoint.get_stage("trials")
    saved = stage.latest.values["ended"] if stage.latest else []
    trials = [Trial(**fields) for fields in saved if fields["problem"] is None]

    def save_trial(trial: Trial) -> None:
        trials.append(trial)
        stage.save(State({"ended": list(map(asdict, trials))}))
        on_trial(trial)

    if len(trials) < sweep.trials:
        tune_config = tune.TuneConfig(
            search_alg=SweepSearcher(space, trials),
            scheduler=SweepScheduler(study.steps, trials),
            num_samples=sweep.trials - len(trials),
            max_concurrent_trials=_plan_concurrency(sweep, workers, address),
            reuse_actors=True,
        )
        prepared = None
        if study.is_shared(list(sweep.space)):
            prepare = partial(study.prepare, space.build_config(), checkpoint)
            prepared = run_job(prepare, checkpoint, workers, address, sweep.device)
        trainable = tune.with_parameters(_run_trial, shared=(study, space, prepared, Path.cwd()))
        with tempfile.TemporaryDirectory(prefix="prrl-tune-") as storage_path, _patch_tune_settings():
            run_config = tune.RunConfig(
                storage_path=storage_path,
                verbose=0,
                callbacks=[_TrialEndCallback(space, save_trial)],
                failure_config=tune.FailureConfig(MAX_RETRIES),
            )
            trainable = tune.with_resources(trainable, _get_trial_resources(sweep))
            tune.Tuner(trainable, tune_config=tune_config, run_config=run_config).fit()
    if len(trials) < sweep.trials:
        raise KeyboardInterrupt  # Tune caught it to stop its trials
    return sorted(trials, key=lambda trial: trial.number)


class _TrialEndCallback(tune.Callback):
    """Passes Tune's result for each terminated or failed trial to `on_end`."""

    def __init__(self, space: Space, on_end: Callable[[Trial], None]) -> None:
        self._space, self._on_end = space, on_end
        self._ended: list[Any] = []

    def __getstate__(self) -> dict:
        return {}  # Tune pickles its callbacks, and `on_end` need not be picklable

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._ended.append(trial)

    on_trial_error = on_trial_complete

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        # An exception here (a full disk) aborts the sweep. In the hooks above it would fail the trial.
        while self._ended:
            trial = self._ended.pop(0)
            outcome = dict(trial.last_result.get("outcome", []))
            if trial.status == trial.ERROR:  # `get_error` reads a copy that Tune syncs later
                outcome = {"problem": Path(trial.error_file).read_text().strip().splitlines()[-1]}
            values = trial.config["point"] or self._space.resolve_values({})
            self._on_end(Trial(trial.config["number"], values, **outcome))


def _run_trial(suggestion: dict[str, Any], shared: tuple[Study, Space, Any, Path]) -> None:
    study, space, prepared, driver_directory = shared
    configure_worker_process(driver_directory)
    scores = []

    # `outcome` holds fields of `Trial`, as pairs because Tune flattens nested dictionaries.
    def report(score: float, **measures: float) -> None:
        scores.append(float(score))
        outcome = [("scores", list(scores)), ("measures", {k: float(v) for k, v in measures.items()})]
        tune.report({"step": len(scores), "score": scores[-1], "outcome": outcome})

    try:
        config = space.build_config(suggestion["point"])
        with open_runtime(space.sweep.trial_workers or None, device=space.sweep.device) as runtime:
            if not study.is_shared(list(space.sweep.space)):
                prepared = study.prepare(config, Checkpoint(), runtime)
            study.run(config, prepared, runtime, report)
    except InputError as error:  # a retry would fail too
        tune.report({"outcome": [("problem", str(error))], "done": True})


def _get_trial_resources(sweep: SweepConfig) -> tune.PlacementGroupFactory:
    """A trial that starts actors only waits for them, so its first bundle is empty."""
    bundle = {"CPU": 1.0, "GPU": float(sweep.use_gpu)}
    return tune.PlacementGroupFactory(
        [{}, *[bundle] * sweep.trial_workers] if sweep.trial_workers else [bundle]
    )


def _plan_concurrency(sweep: SweepConfig, workers: int | None, address: str | None) -> int:
    """Return the number of concurrent trials. Tune would wait indefinitely for a trial that does not fit."""
    resources, cpu_limit = _get_trial_resources(sweep), sweep.get_cpu_limit(workers, address)
    if address is not None:
        request_nodes(cpu_limit, sweep.device)
        group = resources.to_placement_group()  # waits for nodes that no autoscaler manages
        try:
            group.wait(get_start_timeout())
        finally:
            ray.util.remove_placement_group(group)
    capacity = dict(ray.cluster_resources())
    capacity["CPU"] = min(capacity.get("CPU", 0), cpu_limit or float("inf"))
    for name, amount in resources.required_resources.items():
        if amount > capacity.get(name, 0):
            raise PrrlError(
                f"a trial needs {amount:g} {name}s, but the sweep has {capacity.get(name, 0):g}; change "
                f"trial_workers, use_gpu or --workers, or raise {TIMEOUT_VARIABLE} if nodes are starting"
            )
    return min(int(capacity[name] // amount) for name, amount in resources.required_resources.items())


@contextmanager
def _patch_tune_settings() -> Iterator[None]:
    """Set Tune's variables for the block, then restore the SIGINT handler, which Tune leaves replaced."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        with patch.dict(os.environ, _TUNE_ENVIRONMENT):
            yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
