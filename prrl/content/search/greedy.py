"""Greedy sequential covering, whose result seeds the genetic search."""

from itertools import combinations

from prrl.content.search.fitness import Fitness, Genome, Term, count_predicates

_MAX_TERM_LITERALS = 4


def find_greedy_genome(fitness: Fitness, max_predicates: int) -> Genome:
    """Add the best term for as long as that raises fitness."""
    genome: list[Term] = []
    while True:
        options = [[*genome, term] for term in _list_terms(fitness, genome)]
        best = max([genome, *(g for g in options if count_predicates(g) <= max_predicates)], key=fitness)
        if best is genome:
            return genome
        genome = best


def _list_terms(fitness: Fitness, genome: Genome) -> list[Term]:
    """Grow a term on the facts that `genome` does not select, and return each subset of its literals.

    Each step adds the literal with the highest weighted relative accuracy, as in CN2-SD.
    """
    facts = fitness.all_facts ^ fitness.select_facts(genome)
    term = []
    for _ in range(_MAX_TERM_LITERALS):
        literal = fitness.choose_literal(facts, range(len(fitness.literals)))
        facts &= fitness.literals[literal]
        term.append(literal)
    return [subset for size in range(len(term) + 1) for subset in combinations(term, size)]
