"""Kills workers, learners, nodes and drivers at random moments, and checks that no run is lost or changed.

`prrl clean` and `prrl content learn` run in turn on a loopback cluster with one worker per node, until all
the kills have been made. Each must write what an uninterrupted run wrote. A killed node is replaced, and a
killed driver is started again with `--resume`. Run it as `python -m scripts.check_kills`.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, cycle
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from ray.cluster_utils import Cluster

from prrl.content.generator import generate_frames
from prrl.content.selections import write_json_lines
from prrl.datasets.relations import generate_corpus
from prrl.io.output import CHECKPOINT_NAME
from prrl.io.streams import get_file_stamp
from tests.distributed.loopback import HEAD_NODE, apply_loopback_settings

# Each command, and the files that hold its result.
JOBS = {
    "clean corpus.parquet --no-judge --config clean.json": ["verdicts.parquet", "model/*.safetensors"],
    "content learn frames.jsonl": ["rules.txt", "run.json"],
}
CLEAN_SETTINGS = {"classifier": {"epochs": 10, "hidden_size": 32}}
TARGET_WEIGHTS = {"worker or learner": 3, "node": 1, "driver": 1}
# Kill times are counted in checkpoints, so that they fall within a run on a machine of any speed.
MAX_CHECKPOINT_GAP, MAX_DELAY_SECONDS = 2, 0.2


class Run:
    """One command, until its outputs are written."""

    def __init__(self, job: str, output: Path, cluster: Cluster) -> None:
        self._job, self._output, self._cluster = job, output, cluster
        self._flags = "--address", cluster.address, "--workers", str(len(cluster.worker_nodes)), "--resume"
        self._start()

    def wait_for_actors(self) -> list[psutil.Process]:
        """Return the actor processes once there are any, or none if the run has ended."""
        while self._driver.poll() is None:
            if actors := find_actors():
                return actors
            time.sleep(0.2)
        return []

    def wait_for_checkpoint(self) -> None:
        """Wait for the next checkpoint or the end of the run."""
        with suppress(FileNotFoundError):
            before = get_file_stamp(self._output / CHECKPOINT_NAME)
            while self._driver.poll() is None and get_file_stamp(self._output / CHECKPOINT_NAME) == before:
                time.sleep(0.02)

    def kill_driver(self) -> None:
        self._driver.kill()
        self._driver.wait()
        deadline = time.monotonic() + 30
        while actors := find_actors():
            if time.monotonic() > deadline:
                sys.exit(f"Actors outlived their driver: {actors}")
            time.sleep(0.2)
        self._start()

    def replace_node(self, generator: random.Random) -> None:
        self._cluster.remove_node(generator.choice(list(self._cluster.worker_nodes)), allow_graceful=False)
        self._cluster.add_node(num_cpus=1)

    def read_outputs(self) -> list[bytes]:
        if self._driver.wait() != 0 or (self._output / CHECKPOINT_NAME).exists():
            sys.exit(f"Lost: {self._job}")
        return [next(self._output.glob(name)).read_bytes() for name in JOBS[self._job]]

    def _start(self) -> None:
        command = [sys.executable, "-m", "prrl", *self._job.split(), *self._flags, "-o", self._output.name]
        self._driver = psutil.Popen(command, cwd=self._output.parent, stdout=subprocess.DEVNULL)


@contextmanager
def start_cluster(node_count: int) -> Iterator[Cluster]:
    with apply_loopback_settings():
        cluster = Cluster(initialize_head=True, head_node_args=HEAD_NODE)
        try:
            for _ in range(node_count):
                cluster.add_node(num_cpus=1)
            yield cluster
        finally:
            cluster.shutdown()


def find_actors(method: str = "") -> list[psutil.Process]:
    """Return the cluster's live actors. Ray puts the `method` that an actor is running in its title."""
    actors = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith(f"ray::WorkerActor{method}"):
                actors.append(process)
    return actors


def kill_random_target(run: Run, checkpoints: int, generator: random.Random) -> str | None:
    """Kill a target after `checkpoints` more checkpoints. Return its type, or None if the run ended."""
    run.wait_for_actors()
    for _ in range(checkpoints):
        run.wait_for_checkpoint()
    time.sleep(generator.uniform(0, MAX_DELAY_SECONDS))
    [target] = generator.choices(list(TARGET_WEIGHTS), list(TARGET_WEIGHTS.values()))
    with suppress(psutil.NoSuchProcess):
        if actors := run.wait_for_actors():
            is_training = bool(find_actors(".run_collective"))
            if target == "driver":
                run.kill_driver()
            elif target == "node":
                run.replace_node(generator)
            else:
                (actor := generator.choice(actors)).kill()
                actor.wait()
            return f"{target}, in a classifier step" if is_training else target
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--sentences", type=int, default=600)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    generator, killed = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as temporary, start_cluster(options.nodes) as cluster:
        directory = Path(temporary)
        pq.write_table(generate_corpus(options.sentences).records, directory / "corpus.parquet")
        write_json_lines(directory / "frames.jsonl", generate_frames(options.frames, omissions=0.1)[0])
        (directory / "clean.json").write_text(json.dumps(CLEAN_SETTINGS))
        expected = {}
        # No two consecutive gaps are 0, because prrl aborts after repeated failures without progress.
        gaps = (generator.randint(minimum, MAX_CHECKPOINT_GAP) for minimum in cycle([0, 1]))
        for number, job in zip(count(1), cycle(JOBS)):
            if job not in expected:
                expected[job] = Run(job, directory / job.split()[0], cluster).read_outputs()
            run = Run(job, directory / f"run{number}", cluster)
            while killed.total() < options.kills and (
                target := kill_random_target(run, next(gaps), generator)
            ):
                killed[target] += 1
            if run.read_outputs() != expected[job]:
                sys.exit(f"Changed: {job}")
            print(f"Run {number} is unchanged. Killed so far: {dict(sorted(killed.items()))}", flush=True)
            if killed.total() == options.kills:
                break


if __name__ == "__main__":
    main()
