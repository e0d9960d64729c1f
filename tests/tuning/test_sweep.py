import os
import signal
from types import SimpleNamespace

import pytest

from prrl.io.checkpoint import Checkpoint
from prrl.io.config import Config
from prrl.tuning.config import SweepConfig
from prrl.tuning.search import SweepScheduler, SweepSearcher
from prrl.tuning.space import Space
from prrl.tuning.study import Trial
from prrl.tuning.sweep import run_sweep
from prrl.utils.errors import InputError, PrrlError


def build_space(baseline=1, **settings):
    class ToyConfig(Config):  # local classes are pickled by value, so trials need not import the tests
        x: float = baseline

    return Space(
        ToyConfig, SweepConfig.load(target="selector", space={"x": {"low": 0, "high": 10}}, **settings)
    )


def run_toy_sweep(score, checkpoint=None, on_trial=lambda trial: None, shared=True, workers=None, **settings):
    """Maximize `score(x, prepared, runtime)` from x = 1. `prepared` is the PID that ran `prepare`."""

    class ToyStudy:
        steps = 2

        def is_shared(self, varied):
            return shared

        def prepare(self, config, checkpoint, runtime):
            return os.getpid()

        def run(self, config, prepared, runtime, report):
            for _ in range(self.steps):
                report(score(config.x, prepared, runtime), prepared=prepared)

    return run_sweep(ToyStudy(), build_space(**settings), checkpoint or Checkpoint(), workers, None, on_trial)


def test_a_resumed_sweep_equals_an_uninterrupted_one(local_ray, tmp_path):
    def score(x, prepared, runtime):
        return -abs(x - 7)

    def interrupt(trial):
        if trial.number == 7:
            signal.raise_signal(signal.SIGINT)

    handler, expected = signal.getsignal(signal.SIGINT), run_toy_sweep(score, trials=12)
    assert max(trial.scores[-1] for trial in expected) > -0.5
    assert expected[0] == Trial(0, {"x": 1}, [-6, -6], {"prepared": os.getpid()})
    assert any(len(trial.scores) == 1 for trial in expected)

    with pytest.raises(KeyboardInterrupt):
        run_toy_sweep(score, Checkpoint(tmp_path), interrupt, trials=12)
    resumed = []
    assert run_toy_sweep(score, Checkpoint(tmp_path, resume=True), resumed.append, trials=12) == expected
    assert resumed == expected[8:]
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("baseline", [1, -5])  # inside and outside the search space
def test_a_warm_started_searcher_repeats_the_suggestion(baseline):
    space = build_space(baseline, trials=10)
    searcher, completed = SweepSearcher(space, []), []
    for number in range(10):
        suggestion = searcher.suggest(str(number))
        assert SweepSearcher(space, completed).suggest("resumed") == suggestion
        values = space.resolve_values(suggestion["point"])
        completed.append(Trial(number, values, [-abs(values["x"] - 7)]))
        searcher.on_trial_complete(str(number), {"score": completed[-1].scores[-1]})
    assert completed[0].values == {"x": baseline}


@pytest.mark.parametrize(
    ("number", "score", "expected"), [(5, 1, "STOP"), (5, 9, "CONTINUE"), (0, 1, "CONTINUE")]
)
def test_the_scheduler_replays_completed_trials_and_never_stops_the_baseline(number, score, expected):
    scheduler = SweepScheduler(4, [Trial(1, {}, [4.0]), Trial(2, {}, [6.0, 7.0])])
    trial = SimpleNamespace(trial_id="new", config={"number": number})
    scheduler.on_trial_add(None, trial)
    assert scheduler.on_trial_result(None, trial, {"step": 1, "score": score}) == expected


def test_a_trial_starts_its_actors_and_runs_an_unshared_prepare(local_ray):
    def count_processes(x, prepared, runtime):
        assert (prepared, os.environ["CUDA_VISIBLE_DEVICES"]) == (os.getpid(), "")
        return len({os.getpid(), *runtime.create_group(os.getpid, [()] * runtime.world_size).run_all(int)})

    trials = run_toy_sweep(count_processes, shared=False, trials=2, trial_workers=2)
    assert [trial.scores for trial in trials] == [[3, 3], [3, 3]]


def test_crashes_are_retried_and_failures_are_recorded(local_ray, tmp_path, monkeypatch):
    def score(x, prepared, runtime):
        call_index = len(list(tmp_path.iterdir()))
        (tmp_path / str(call_index)).touch()
        if call_index == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        if call_index == 3:
            raise InputError("invalid x")
        return 5 / (x == 1)

    monkeypatch.setattr("prrl.tuning.sweep.MAX_RETRIES", 1)
    assert [(trial.scores, trial.problem) for trial in run_toy_sweep(score, trials=3)] == [
        ([5, 5], None),
        ([], "invalid x"),
        ([], "ZeroDivisionError: division by zero"),
    ]
    assert len(list(tmp_path.iterdir())) == 6  # only the InputError was not retried


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"trial_workers": 3, "workers": 2}, "needs 3 CPUs"), ({"trial_workers": 99}, "needs 99 CPUs")],
)
def test_a_trial_that_cannot_fit_is_rejected(local_ray, settings, message):
    with pytest.raises(PrrlError, match=message):
        run_toy_sweep(lambda *_: 0, **settings)
