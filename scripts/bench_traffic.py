"""Measures the bytes that one update moves, in a run in this process with two workers.

Bytes through the driver are the pickled sizes of arguments and results. A classifier step instead all-reduces
tensors among the workers.
"""

import argparse
import pickle
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from bench_scaling import write_frames, write_sentences

import prrl
from prrl.distributed.worker_group import LocalRuntime, LocalWorkerGroup

WORKERS = 2
DRIVER_TASKS = "RolloutWorker.rollout", "Island.evolve"
CLEAN_SETTINGS = {"judge": False, "classifier.epochs": 1, "classifier.batch_bags": 400}


def measure_updates(job: Callable[[], object]) -> dict[str, float]:
    """Run `job`, and return the mean bytes of each type of update."""
    byte_counts, update_counts = Counter[str](), Counter[str]()
    run_each = LocalWorkerGroup.run_each

    def measure_run_each(group: LocalWorkerGroup, task: Callable, arguments: Any) -> list:
        results = run_each(group, task, arguments := list(arguments))
        if (name := getattr(task, "__qualname__", None)) in DRIVER_TASKS:
            byte_counts[name] += sum(len(pickle.dumps(value)) for value in [*arguments, results])
            update_counts[name] += 1
        return results

    def measure_run_all(group: LocalWorkerGroup, task: Callable, *args: Any, **kwargs: Any) -> list:
        if kwargs:
            return [task(worker, *args, **kwargs) for worker in group.workers]
        return measure_run_each(group, task, [args] * len(group))

    def measure_collective(group: LocalWorkerGroup, task: Callable, batch_indices: tuple) -> None:
        name = "classifier step, all-reduced"
        task(group.workers, lambda tensor: byte_counts.update({name: tensor.nbytes}), batch_indices)
        update_counts[name] += len(batch_indices)

    methods = {"run_each": measure_run_each, "run_all": measure_run_all, "run_collective": measure_collective}
    with (
        patch("prrl.distributed.session.open_runtime", lambda *_: nullcontext(LocalRuntime(WORKERS))),
        patch.multiple(LocalWorkerGroup, **methods),
    ):
        job()
    return {name: byte_counts[name] / count for name, count in update_counts.items()}


def print_update_sizes(directory: Path, sentences: int, frames: int) -> None:
    write_sentences(directory, sentences)
    write_frames(directory, frames)
    sizes = measure_updates(lambda: prrl.clean(directory / "corpus.jsonl", **CLEAN_SETTINGS))
    sizes |= measure_updates(lambda: prrl.learn_content(directory / "frames.jsonl"))
    print(f"{sentences:,} sentences, {frames:,} frames")
    for name, size in sizes.items():
        print(f"  {name}: {size:,.0f} bytes per update")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=40_000)
    parser.add_argument("--frames", type=int, default=8_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        for divisor in 4, 1:
            print_update_sizes(Path(temporary), options.sentences // divisor, options.frames // divisor)


if __name__ == "__main__":
    main()
