"""Small jobs that return their output files, and fault injection at checkpoints."""

import os
import time
from contextlib import contextmanager

import prrl
from prrl.content.generator import generate_frames
from prrl.datasets.relations import generate_corpus
from prrl.io.checkpoint import Checkpoint

SENTENCES = generate_corpus(300).records
FRAMES, _ = generate_frames(80)
EPISODES, EPOCHS = 3, 2
CLEAN_SETTINGS = {"judge": False, "policy.episodes": EPISODES, "classifier.epochs": EPOCHS}


def run_clean(directory, data=SENTENCES, **options):
    prrl.clean(data, directory, **{**CLEAN_SETTINGS, **options})
    [weights] = directory.glob("model/*.safetensors")
    return [(directory / "verdicts.parquet").read_bytes(), weights.read_bytes()]


def run_content_learn(directory, **options):
    prrl.learn_content(FRAMES, directory, config={"search.generations": 15}, **options)
    return [(directory / name).read_bytes() for name in ("rules.txt", "run.json")]


@contextmanager
def inject_faults(faults=None):
    """Call `faults[stage, n]` after the nth checkpoint of `stage`. Yields the stage of every checkpoint."""
    original, saved_stages = Checkpoint.get_stage, []

    def get_stage(self, name):
        stage = original(self, name)
        save = stage.save

        def save_then_fail(state):
            save(state)
            saved_stages.append(name)
            if fault := (faults or {}).get((name, saved_stages.count(name))):
                fault()

        stage.save = save_then_fail
        return stage

    Checkpoint.get_stage = get_stage
    try:
        yield saved_stages
    finally:
        Checkpoint.get_stage = original


def exit_once(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return [marker]


def list_visible_gpus(_block):
    return [os.environ["CUDA_VISIBLE_DEVICES"]]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout} s"
        time.sleep(0.1)
