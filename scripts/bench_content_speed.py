"""Speed and size of content selection on bioguide, each beside a baseline from the same run.

    python scripts/bench_content_speed.py DATA [fitness] [ripper] [islands] [greedy] [scale] [--frames N]

DATA holds bioguide/frames.jsonl.gz. Times are CPU seconds.
"""

import argparse
import gzip
import random
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from itertools import cycle, islice, product
from os import wait4
from pathlib import Path
from unittest.mock import patch

import numpy as np
import orjson
import pandas as pd

from prrl.content.config import ContentConfig, FrameConfig
from prrl.content.frames.graph import Frames
from prrl.content.frames.reader import read_frames
from prrl.content.labelling.pipeline import label_frames
from prrl.content.rules.conditions import count_tests
from prrl.content.rules.evaluator import apply_rules, evaluate_condition
from prrl.content.scoring import compute_f_measure, score_facts
from prrl.content.search.fitness import compute_mdl, count_predicates
from prrl.content.search.greedy import find_greedy_genome
from prrl.content.search.islands import SearchState, evolve_islands
from prrl.content.search.learner import learn_rules
from prrl.content.search.predicate_matrix import PredicateIndex
from prrl.content.search.problems import Problem, build_problems
from prrl.content.selections import Labels
from prrl.distributed.worker_group import LocalRuntime
from prrl.io.checkpoint import Checkpoint

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "content"))
from tree_walk import Node, evaluate_on_tree

FIELDS = FrameConfig(id_field="usCongressBioId", text_field="profileText")
CONFIG = ContentConfig(frames=FIELDS)


class Bioguide:
    """The frames, our labels for them, and a split with every fifth frame held out."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.frames: Frames = read_frames(file, FIELDS)
        labels = label_frames(self.frames, CONFIG).labels
        held_out = np.arange(len(self.frames)) % 5 == 0
        self.train: Labels = labels.restrict_to(~held_out)
        self.test: Labels = labels.restrict_to(held_out)
        self.labelled = self.train.group_by_path(self.frames)

    def build_training_problems(self, config: ContentConfig = CONFIG) -> list[Problem]:
        return build_problems(
            PredicateIndex(self.frames), sorted(self.frames.facts_by_path), self.train, config.search
        )


def benchmark_fitness(data: Bioguide) -> None:
    """Random rules on every searched path, against a walk over each fact's nested record."""
    config = ContentConfig.load(CONFIG, **{"search.pooled": False, "search.test_cost": 0})
    with data.file.open("rb") as lines:
        roots = [Node.from_record(orjson.loads(line)) for line in lines]
    rng, fast, slow, rules = random.Random(0), 0.0, 0.0, 0
    for problem in data.build_training_problems(config):
        facts, target = data.labelled[problem.path]
        locations = zip(data.frames.frame[facts], data.frames.get_pointers(facts), strict=True)
        nodes = [roots[frame].find(pointer) for frame, pointer in locations]
        literals = range(len(problem.fitness.literals))
        genomes = [[tuple(rng.choices(literals, k=2)) for _ in range(2)] for _ in range(3)]
        start = time.process_time()
        values = [problem.fitness(genome) for genome in genomes * 100]
        fast += (time.process_time() - start) / 100
        start, relevant = time.process_time(), target.sum()
        for genome, expected in zip(genomes, values, strict=False):
            condition = problem.decode_genome(genome)
            chosen = np.array([evaluate_on_tree(condition, node) for node in nodes])
            walked = compute_f_measure(target[chosen].sum(), chosen.sum(), relevant) + compute_mdl(
                count_predicates(genome), relevant, 0.99
            )
            assert abs(walked - expected) < 1e-9
        slow, rules = slow + time.process_time() - start, rules + len(genomes)
    print(f"evaluations/s: bits {rules / fast:,.0f}, walk {rules / slow:,.1f}: {slow / fast:,.0f} times")


def benchmark_ripper(data: Bioguide) -> None:
    """RIPPER gets each path's candidate conditions as its attributes; choosing them is timed for us alone."""
    import wittgenstein

    frames, start = data.frames, time.process_time()
    rule_set = learn_rules(frames, {"train": data.train}, CONFIG)["train"].rule_set
    prrl_seconds = time.process_time() - start
    f1 = score_facts(frames, apply_rules(frames, rule_set).selected, data.test).f1
    print(
        f"prrl:   {prrl_seconds:7.1f} s, held-out F1 {f1:.4f}, {rule_set.test_count} conditions", flush=True
    )

    warnings.simplefilter("ignore")
    selected, ripper_seconds, tests, literals = np.zeros(len(frames.facts), bool), 0.0, 0, 0
    problems = {problem.path: problem for problem in data.build_training_problems()}
    for path, (_, target) in data.labelled.items():
        rows = frames.facts_by_path[path]
        selected[rows] = target.mean() > 0.5
        if problem := problems.get(path):
            table = pd.DataFrame(
                {
                    f"c{i}": evaluate_condition(frames, c, frames.facts[rows])
                    for i, c in enumerate(problem.conditions)
                }
            )
            model, start = wittgenstein.RIPPER(random_state=0), time.process_time()
            model.fit(table[data.train.known[frames.fact_frame[rows]]], target > 0, pos_class=True)
            ripper_seconds += time.process_time() - start
            used = [
                problem.conditions[int(cond.feature[1:])]
                for rule in model.ruleset_.rules
                for cond in rule.conds
            ]
            if used:  # with no rules, it predicts the path's majority label
                selected[rows] = model.predict(table)
            tests, literals = tests + sum(map(count_tests, used)), literals + len(used)
    f1 = score_facts(frames, selected, data.test).f1
    print(f"RIPPER: {ripper_seconds:7.1f} s, held-out F1 {f1:.4f}, {tests} tests, {literals} literals")
    print(f"prrl is {ripper_seconds / prrl_seconds:.1f} times as fast")


def benchmark_islands(data: Bioguide) -> None:
    """Both breed 96 rules a generation for 30 generations, on each searched path and for 5 seeds."""
    problems = {str(problem.path): problem.fitness for problem in data.build_training_problems()}
    best = []
    for count in 4, 1:
        search = CONFIG.search.model_copy(
            update={"islands": count, "population": 96 // count, "generations": 30, "patience": 30}
        )
        runs = [
            evolve_islands(problems, dict.fromkeys(problems, ()), search, seed, LocalRuntime(), Checkpoint())
            for seed in range(5)
        ]
        best.append(np.array([[problems[name](run[name].best) for name in problems] for run in runs]))
        print(f"{count} island(s): mean best fitness by seed {best[-1].mean(axis=1).round(4)}")
    lead = np.round(best[0] - best[1], 9)
    print(f"islands win {(lead > 0).sum()}, tie {(lead == 0).sum()} and lose {(lead < 0).sum()} searches")


def benchmark_greedy(data: Bioguide) -> None:
    """Compare the genetic search with its greedy seed, and with randomized greedy restarts for as long."""
    seconds, mean_fitness = {}, {}

    def search(problems, initial, config, seed, *others):
        start = time.process_time()
        if method == "genetic":
            best = {
                name: state.best
                for name, state in evolve_islands(problems, initial, config, seed, *others).items()
            }
        else:
            best, rng, names = dict(initial), random.Random(seed), cycle(problems)
            while method == "restarts" and time.process_time() - start < seconds["genetic"]:
                fitness = problems[name := next(names)]
                randomized = copy(fitness)  # each step sees a random half of the literals
                randomized.choose_literal = lambda facts, literals, fitness=fitness: fitness.choose_literal(
                    facts, rng.sample(literals, len(literals) // 2)
                )
                best[name] = max(
                    best[name], find_greedy_genome(randomized, config.max_predicates), key=fitness
                )
        seconds[method] = time.process_time() - start
        mean_fitness[method] = np.mean([problems[name](genome) for name, genome in best.items()])
        return {name: SearchState([[genome]], [[]]) for name, genome in best.items()}

    for seed, method in product(range(3), ("genetic", "restarts", "greedy")):
        with patch("prrl.content.search.learner.evolve_islands", search):
            rule_set = learn_rules(data.frames, {"": data.train}, ContentConfig.load(CONFIG, seed=seed))[
                ""
            ].rule_set
        f1 = score_facts(data.frames, apply_rules(data.frames, rule_set).selected, data.test).f1
        print(
            f"seed {seed}, {method}: {seconds[method]:.1f} s, fitness {mean_fitness[method]:.4f}, F1 {f1:.4f}"
        )


def benchmark_scale(source: Path, limit: int | None) -> None:
    with gzip.open(source) as lines:
        total = sum(1 for _ in islice(lines, limit))
    for count in total // 10, total // 2, total:
        with _write_prefix(source, count) as file:
            cpu, memory = _measure_learn(file)
        print(
            f"{count:6,} frames: {cpu:6.1f} s, {1000 * cpu / count:.2f} ms a frame, {memory:.2f} GB",
            flush=True,
        )


def _measure_learn(file: Path) -> tuple[float, float]:
    """The CPU seconds and peak GB of `prrl content learn`."""
    with tempfile.TemporaryDirectory() as run:
        fields = "--id-field", FIELDS.id_field, "--text-field", FIELDS.text_field
        command = [sys.executable, "-m", "prrl", "content", "learn", str(file), "-o", run, *fields]
        _, status, usage = wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


@contextmanager
def _write_prefix(source: Path, count: int | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory, gzip.open(source) as lines:
        Path(directory, "frames.jsonl").write_bytes(b"".join(islice(lines, count)))
        yield Path(directory, "frames.jsonl")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["scale", "fitness", "islands", "greedy", "ripper"])
    parser.add_argument("--frames", type=int, help="use only the first N frames")
    options = parser.parse_args()
    source = options.data / "bioguide" / "frames.jsonl.gz"
    with _write_prefix(source, options.frames) as file:
        data = cache(lambda: Bioguide(file))
        parts = {
            "scale": lambda: benchmark_scale(source, options.frames),
            "fitness": lambda: benchmark_fitness(data()),
            "islands": lambda: benchmark_islands(data()),
            "greedy": lambda: benchmark_greedy(data()),
            "ripper": lambda: benchmark_ripper(data()),
        }
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
