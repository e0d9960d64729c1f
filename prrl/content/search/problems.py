"""One path's learning problem: its candidate conditions and fitness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prrl.content.config import SearchConfig
from prrl.content.frames.graph import Frames, KeyPath
from prrl.content.rules.conditions import And, Condition, Not, Or, count_tests
from prrl.content.rules.evaluator import evaluate_on_path
from prrl.content.rules.simplify import simplify_condition
from prrl.content.scoring import maximize_f_measure
from prrl.content.search.candidates import find_candidate_conditions
from prrl.content.search.fitness import Counts, Fitness, Genome, pack_bits
from prrl.content.search.greedy import find_greedy_genome
from prrl.content.search.predicate_matrix import PredicateIndex
from prrl.content.selections import Labels


@dataclass
class Problem:
    path: KeyPath
    conditions: list[Condition]
    fitness: Fitness
    greedy_genome: Genome

    def decode_genome(self, genome: Genome) -> Condition:
        def decode_literal(code: int) -> Condition:
            return Not(self.conditions[code // 2]) if code % 2 else self.conditions[code // 2]

        return simplify_condition(Or(tuple(And(tuple(map(decode_literal, term))) for term in genome)))


def build_problems(
    index: PredicateIndex, paths: Sequence[KeyPath], labels: Labels, config: SearchConfig
) -> list[Problem]:
    """Return a problem for each of `paths` whose labels depend on some condition."""
    frames, problems = index.frames, []
    other_paths = _count_other_paths(frames, labels, config.alpha) if config.pooled else {}
    labelled = labels.group_by_path(frames)
    for path in filter(labelled.__contains__, paths):
        nodes, target = labelled[path]
        distinct: dict[int, Condition] = {}
        for condition in find_candidate_conditions(index, path, nodes, target, config.candidates):
            truth = evaluate_on_path(frames, condition, path)[frames.row[nodes]]
            if pack_bits(~truth) in distinct:
                if target[truth].sum() <= truth.sum() * target.mean():
                    continue
                del distinct[pack_bits(~truth)]  # of two complements, keep the one that selects without NOT
            distinct.setdefault(pack_bits(truth), condition)
        if conditions := list(distinct.values()):
            sizes, others = [*map(count_tests, conditions)], other_paths.get(path, Counts())
            fitness = Fitness(list(distinct), sizes, target, others, config)
            problems.append(
                Problem(path, conditions, fitness, find_greedy_genome(fitness, config.max_predicates))
            )
    return problems


def _count_other_paths(frames: Frames, labels: Labels, alpha: float) -> dict[KeyPath, Counts]:
    """For each path, return the counts of all other paths under the best per-path baseline."""
    known = labels.known[frames.fact_frame]
    relevant, sizes = (
        np.bincount(frames.path[frames.facts], w, len(frames.paths)) for w in (labels.target * known, known)
    )
    selected = maximize_f_measure(relevant, sizes, alpha)[1]
    counts = np.column_stack([relevant * selected, sizes * selected, relevant])
    return dict(zip(frames.paths, map(Counts._make, (counts.sum(axis=0) - counts).tolist()), strict=True))
