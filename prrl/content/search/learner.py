"""Rule learning: candidate screening, the genetic search and decision lists."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from prrl.content.columns import sample_mask
from prrl.content.config import ContentConfig
from prrl.content.frames.graph import Frames, KeyPath, Notation
from prrl.content.rules.patterns import format_key_path
from prrl.content.rules.rule_set import Rule, RuleSet
from prrl.content.search.decision_list import RuleSetAssembler, add_statistics
from prrl.content.search.islands import SearchState, evolve_islands
from prrl.content.search.predicate_matrix import PredicateIndex
from prrl.content.search.problems import Problem, build_problems
from prrl.content.search.weights import MAX_PATH_WEIGHT_LINES, fit_path_weights, fit_weights
from prrl.content.search.wildcards import merge_rare_keys
from prrl.content.selections import Labels
from prrl.distributed.worker_group import LocalRuntime, Runtime
from prrl.io.checkpoint import Checkpoint
from prrl.utils.errors import InputError
from prrl.utils.progress import track

_MIN_VALIDATION_FRAMES = 10


@dataclass
class LearningResult:
    rule_set: RuleSet
    path_baseline: RuleSet
    """The paper's baseline: each path is selected whole or not at all."""
    history: np.ndarray
    """Islands by generations by (best, mean) fitness, averaged over the paths that were searched."""


def learn_rules(
    frames: Frames,
    tasks: Mapping[str, Labels],
    config: ContentConfig,
    runtime: Runtime | None = None,
    checkpoint: Checkpoint | None = None,
) -> dict[str, LearningResult]:
    """Learn one rule set from each named set of labels.

    Conditions are searched on at most `search.max_frames` frames. The statistics of the last task's rules are
    then counted on all frames.

    Args:
        frames: The frames that the labels refer to.
        tasks: Labels by name. The tasks share the islands and the checkpoint.
        config: Provides `search`, `frames` and `seed`.
        runtime: Defaults to the current process.
        checkpoint: Stores the state of the search.

    Returns:
        The result of each task.

    Raises:
        InputError: If a task has no labelled fact.
    """
    runtime = runtime or LocalRuntime()
    kept = _sample_frames(np.any([labels.known for labels in tasks.values()], axis=0), config)
    sample = frames.filter_frames(kept)
    sampled = {task: labels.filter_frames(frames, kept) for task, labels in tasks.items()}
    if not all(labels.known[sample.fact_frame].any() for labels in sampled.values()):
        raise InputError("the training frames hold no facts")
    merged = merge_rare_keys(sample)
    validation = {task: _sample_validation(labels.known, config) for task, labels in sampled.items()}
    training = {task: labels.restrict_to(~validation[task]) for task, labels in sampled.items()}
    task_problems = _distribute_screening(merged, training, config, runtime)
    problems = dict(ChainMap(*task_problems.values()))
    searches = evolve_islands(
        {name: problem.fitness for name, problem in problems.items()},
        {name: problem.greedy_genome for name, problem in problems.items()},
        config.search,
        config.seed,
        runtime,
        checkpoint or Checkpoint(),
    )

    results, notation = {}, _select_notation(frames, merged)
    # READ lines are required for correctness, so only the first few count towards the limit.
    header = RuleSet(otherwise=[Rule(False)], frames=config.frames, notation=dict([*notation.items()][:5]))
    block_lines = config.search.max_lines - str(header).count("\n") - (1 + MAX_PATH_WEIGHT_LINES)
    for task, labels in tasks.items():
        evolved = {p.path: p.decode_genome(searches[name].best) for name, p in task_problems[task].items()}
        is_last = task == [*tasks][-1]
        assemble = partial(RuleSetAssembler, sample, merged, sampled[task], validation[task], config=config)
        rule_set = assemble(evolved).build_rule_set(block_lines)
        path_baseline = assemble({}).build_rule_set(sys.maxsize)
        rule_set = add_statistics(rule_set, *((frames, labels) if is_last else (sample, sampled[task])))
        rule_set.notation = notation
        if is_last and config.search.max_weights and labels.is_gold:
            candidates = {problem.path: problem.conditions for problem in task_problems[task].values()}
            rule_set.weights = fit_weights(
                sample, sampled[task], candidates, rule_set, config.search.max_weights
            )
        elif is_last and config.search.max_weights:
            rule_set.weights = fit_path_weights(sample, sampled[task], rule_set)
        history = _average_histories([searches[name] for name in task_problems[task]])
        results[task] = LearningResult(rule_set, path_baseline, history)
    return results


def _select_notation(frames: Frames, merged: Frames) -> dict[KeyPath, Notation]:
    """Keep the notation of the common paths; no rule names the others' values."""
    return {path: notation for path, notation in frames.notation.items() if path in merged.nodes_by_path}


def _sample_validation(known: np.ndarray, config: ContentConfig) -> np.ndarray:
    size = int(config.search.validation * known.sum())
    return sample_mask(known, size if size >= _MIN_VALIDATION_FRAMES else 0, [config.seed, 2])


def _sample_frames(known: np.ndarray, config: ContentConfig) -> np.ndarray:
    """Return the mask of the frames to search on."""
    if len(known) <= config.search.max_frames:
        return np.ones(len(known), bool)
    return sample_mask(
        known, config.search.max_frames, [config.seed, 1]
    )  # independent of the hold-out sample


def _distribute_screening(
    frames: Frames, tasks: Mapping[str, Labels], config: ContentConfig, runtime: Runtime
) -> dict[str, dict[str, Problem]]:
    """Return each task's problems by name. Each worker screens the candidates of a subset of the paths."""
    workers = runtime.create_group(PredicateIndex, [(frames,)] * runtime.world_size)
    paths = sorted(frames.facts_by_path, key=format_key_path)
    task_problems = {}
    for task, labels in track(tasks.items(), "Choosing conditions"):
        arguments = [(paths[worker :: len(workers)], labels, config.search) for worker in range(len(workers))]
        problems = sorted(
            chain(*workers.run_each(build_problems, arguments)),
            key=lambda problem: format_key_path(problem.path),
        )
        task_problems[task] = {f"{task}: {format_key_path(problem.path)}": problem for problem in problems}
    return task_problems


def _average_histories(searches: list[SearchState]) -> np.ndarray:
    """Average the histories, padding a search that stopped early with its last fitness."""
    if not searches or not searches[0].history[0]:
        return np.zeros((0, 0, 2))
    histories = [np.array(search.history) for search in searches]
    generations = max(history.shape[1] for history in histories)
    return np.mean(
        [np.pad(h, ((0, 0), (0, generations - h.shape[1]), (0, 0)), "edge") for h in histories], axis=0
    )
