"""Variation operators: DEAP's crossover, and mutations of terms and literals."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from deap import base, tools

from prrl.content.search.fitness import Fitness, Genome, Term

_MUTATIONS = ["add term", "replace term", "drop term", *["add"] * 2, *["drop"] * 2, *["replace"] * 2, "split"]
_LITERAL_SAMPLES = 8


class _Score(base.Fitness):
    weights = (1.0,)

    def __init__(self, score: float) -> None:
        self.wvalues = (score,)  # DEAP's setter validation takes a fifth of the search time


class Individual(list[Term]):
    """A genome with its score. Classes from `deap.creator` cannot be unpickled in other processes."""

    def __init__(self, terms: Iterable[Term], score: float = 0) -> None:
        super().__init__(terms)
        self.score, self.fitness = score, _Score(score)


def create_toolbox(fitness: Fitness) -> base.Toolbox:
    toolbox = base.Toolbox()
    toolbox.register("clone", Individual)
    toolbox.register("mate", tools.cxMessyOnePoint)
    toolbox.register("mutate", _mutate, fitness)
    return toolbox


def grow_term(fitness: Fitness, rule: Genome = ()) -> Term:
    """Grow a term over the facts that `rule` does not select, by the best of a few random literals.

    Mutation alone cannot reach a term of three literals if no two of them improve fitness.
    """
    facts, term = fitness.all_facts ^ fitness.select_facts(rule), []
    for _ in range(random.randint(1, 3)):
        term.append(fitness.choose_literal(facts, _sample_literals(fitness, _LITERAL_SAMPLES)))
        facts &= fitness.literals[term[-1]]
    return tuple(term)


def normalize_genome(genome: Genome) -> tuple[Term, ...]:
    return tuple(sorted({tuple(sorted(set(term))) for term in genome}))


@contextmanager
def seed_global_random(seed: str) -> Iterator[None]:
    """Seed the global generator, which DEAP uses, and restore its state on exit."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def _mutate(fitness: Fitness, rule: Individual) -> tuple[Individual]:
    mutation = random.choice(_MUTATIONS)
    if mutation == "add term" or not rule:
        rule.append(grow_term(fitness, rule))
    elif mutation == "replace term":
        rule.pop(random.randrange(len(rule)))
        rule.append(grow_term(fitness, rule))
    elif mutation == "drop term":
        rule.pop(random.randrange(len(rule)))
    else:
        index = random.randrange(len(rule))
        term = list(rule[index])
        if term and mutation != "add":
            term.pop(random.randrange(len(term)))
        if mutation != "drop":
            term += _sample_literals(fitness, 1)
        rule[index : index + (mutation != "split")] = [tuple(term)]  # a split keeps the old term too
    return (rule,)


def _sample_literals(fitness: Fitness, count: int) -> list[int]:
    """Sample literals, favouring the candidates with the highest G, which come first."""
    return [int(len(fitness.literals) * random.random() ** 1.5) for _ in range(count)]
