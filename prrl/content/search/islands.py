"""The island-model genetic algorithm: populations evolve apart, and their best rules migrate in a ring."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from deap import algorithms, tools

from prrl.content.config import SearchConfig
from prrl.content.search.fitness import Fitness, Genome, count_predicates
from prrl.content.search.variation import (
    Individual,
    create_toolbox,
    grow_term,
    normalize_genome,
    seed_global_random,
)
from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint, State
from prrl.utils.progress import track

FitnessHistory = list[tuple[float, float]]
"""A population's best and mean fitness after each generation."""


@dataclass(frozen=True)
class SearchState:
    """The state of one path's search. Each list has one entry per island, best genome first."""

    populations: list[list[Genome]]
    history: list[FitnessHistory]

    @property
    def best(self) -> Genome:
        island = max(range(len(self.history)), key=lambda i: [top for top, _ in self.history[i][-1:]])
        return [tuple(term) for term in self.populations[island][0]]

    def migrate(self, migrant_count: int) -> list[list[Genome]]:
        """Return each island's population extended by the best genomes of the previous island in the ring."""
        sources = self.populations[-1:] + self.populations[:-1]
        return [
            local + source[:migrant_count] for local, source in zip(self.populations, sources, strict=True)
        ]

    def has_stalled(self, generations: int) -> bool:
        best = [max(top for top, _ in generation) for generation in zip(*self.history, strict=True)]
        return len(best) > generations and best[-1] <= best[-1 - generations]


def evolve_islands(
    problems: Mapping[str, Fitness],
    initial: Mapping[str, Genome],
    config: SearchConfig,
    seed: int,
    runtime: Runtime,
    checkpoint: Checkpoint,
) -> dict[str, SearchState]:
    """Evolve the fittest genome of each problem, with a migration every `migration_interval` generations.

    Args:
        problems: The fitness function of each named problem.
        initial: For each problem, a genome that every island starts with.
        config: The settings of the search.
        seed: The random seed.
        runtime: Hosts the islands. It does not affect the result.
        checkpoint: Stores the populations after each migration interval.

    Returns:
        The final state of each problem's search.
    """
    islands, interval = range(config.islands), config.migration_interval
    # Each (island, problem) pair has its own random numbers, so the pairs can go to any number of workers.
    workers = runtime.create_group(Island, [(seed, problems, config)] * runtime.world_size)
    saved = checkpoint.latest.values if checkpoint.latest else {}
    searches = {
        name: SearchState([[initial[name]] for _ in islands], [[] for _ in islands]) for name in problems
    }
    searches |= {name: SearchState(**fields) for name, fields in saved.get("searches", {}).items()}

    for start in track(range(saved.get("generation", 0), config.generations, interval), "Evolving rules"):
        active = [name for name in searches if not searches[name].has_stalled(config.patience * interval)]
        if not active:
            break
        generations = range(start, min(start + interval, config.generations))
        tasks = [
            (name, island, population)
            for name in active
            for island, population in enumerate(searches[name].migrate(config.migrants))
        ]
        arguments = [(tasks[rank :: len(workers)], generations) for rank in range(len(workers))]
        results = ChainMap(*workers.run_each(Island.evolve, arguments))
        for name in active:
            populations, history_delta = zip(*(results[name, island] for island in islands), strict=True)
            history = [searches[name].history[island] + history_delta[island] for island in islands]
            searches[name] = SearchState(list(populations), history)
        state = {name: vars(search) for name, search in searches.items()}
        checkpoint.save(State({"generation": generations.stop, "searches": state}))
    return searches


@dataclass
class Island:
    """The worker that evolves island populations. It keeps no state between calls."""

    seed: int
    problems: Mapping[str, Fitness]
    config: SearchConfig

    def evolve(
        self, tasks: Sequence[tuple[str, int, Sequence[Genome]]], generations: range
    ) -> dict[tuple[str, int], tuple[list[Genome], FitnessHistory]]:
        """Evolve each (problem name, island index, population) for `generations`."""
        results = {}
        for name, island, genomes in tasks:
            with seed_global_random(f"{self.seed} {island} {name} {generations.start}"):
                results[name, island] = self._run_generations(self.problems[name], genomes, generations)
        return results

    def _run_generations(
        self, fitness: Fitness, genomes: Sequence[Genome], generations: range
    ) -> tuple[list[Genome], FitnessHistory]:
        size, crossover, toolbox = self.config.population, self.config.crossover, create_toolbox(fitness)
        if generations.start == 0:
            genomes = [*genomes, [()], *([grow_term(fitness)] for _ in range(size))]
        population = self._select_survivors(fitness, genomes)
        history = []
        for _ in generations:
            parents = tools.selTournament(population, size, tournsize=2, fit_attr="score")
            offspring = algorithms.varOr(parents, toolbox, size, crossover, 1 - crossover)
            population = self._select_survivors(fitness, offspring, population)
            scores = [individual.score for individual in population]
            history.append((scores[0], sum(scores) / len(scores)))
        return [tuple(individual) for individual in population], history

    def _select_survivors(
        self, fitness: Fitness, genomes: Iterable[Genome], old: Sequence[Individual] = ()
    ) -> list[Individual]:
        """Keep the fittest, one per fitness value, so that equivalent genomes do not fill the population."""
        pool = {tuple(individual): individual for individual in old}
        for genome in map(normalize_genome, genomes):
            if genome not in pool and count_predicates(genome) <= self.config.max_predicates:
                pool[genome] = Individual(genome, fitness(genome))
        distinct = {individual.score: individual for individual in reversed(pool.values())}
        return [distinct[score] for score in sorted(distinct, reverse=True)[: self.config.population]]
