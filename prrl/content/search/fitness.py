"""The paper's fitness, F_α + MDL, on bit vectors.

A genome is a rule in disjunctive normal form: an OR of terms, each an AND of literals. Literal 2i is
candidate condition i, and 2i + 1 its negation. A condition's truth over a path's facts is one Python
integer, so a rule costs a few ANDs, ORs and bit counts.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from prrl.content.config import SearchConfig
from prrl.content.scoring import compute_f_measure

Term = tuple[int, ...]
Genome = Sequence[Term]


def compute_mdl(length: int, relevant: float, saturation: float) -> float:
    """Return the MDL term for a rule of `length` predicates on a path with `relevant` facts to select.

    >>> round(compute_mdl(length=2, relevant=3, saturation=0.99), 6)
    -0.99
    """
    beta = 1.5 * math.log(saturation / (1 - saturation)) / relevant
    return -1 / (1 + math.exp(-beta * length))


def count_predicates(genome: Genome) -> int:
    """Return the genome's length. TRUE and FALSE count as one predicate."""
    return sum(map(len, genome)) or 1


def pack_bits(truths: np.ndarray) -> int:
    return int.from_bytes(np.packbits(truths, bitorder="little").tobytes(), "little")


class Counts(NamedTuple):
    hits: float = 0
    selected: float = 0
    relevant: float = 0


class Fitness:
    """Scores genomes against one path's labels, given each candidate's truth bits and test count.

    `other_paths` has the counts of all other paths. A rule's F is its gain in F_α over all paths, scaled to
    this path's size. With zero counts, that is the path's own F_α.
    """

    def __init__(
        self,
        truths: Sequence[int],
        sizes: Sequence[int],
        target: np.ndarray,
        other_paths: Counts,
        config: SearchConfig,
    ) -> None:
        self.all_facts = (1 << len(target)) - 1
        self.literals = [literal for truth in truths for literal in (truth, self.all_facts ^ truth)]
        target = target.round(3)
        self._votes = [
            (level, pack_bits(target == level)) for level in np.unique(target[target > 0]).tolist()
        ]
        self._relevant, self._other_paths, self._config = float(target.sum()), other_paths, config
        self._scale = 1 + other_paths.relevant / self._relevant if self._relevant else 1
        # With thousands of facts to select, the MDL term is too flat to keep a rule short enough to read.
        # The cost of a test is higher on a path with a small fraction of the relevant facts.
        self._costs = np.repeat(config.test_cost * self._scale**0.5 * np.array(sizes), 2).tolist()
        self._f_of_false = self._compute_pooled_f(0, 0)

    def __call__(self, genome: Genome) -> float:
        cost = sum([self._costs[literal] for term in genome for literal in term])
        mdl = compute_mdl(count_predicates(genome), self._relevant, self._config.saturation)
        return self.compute_gain(genome) + mdl - cost

    def compute_gain(self, genome: Genome) -> float:
        hits, size = self.count_hits(self.select_facts(genome))
        return self._scale * (self._compute_pooled_f(hits, size) - self._f_of_false)

    def select_facts(self, genome: Genome) -> int:
        selected = 0
        for term in genome:
            covered = self.literals[term[0]] if term else self.all_facts
            for literal in term[1:]:
                covered &= self.literals[literal]
            selected |= covered
        return selected

    def count_hits(self, selected: int) -> tuple[float, int]:
        """Return the hits and the size of a selection."""
        hits = sum([level * (selected & facts).bit_count() for level, facts in self._votes])
        return hits, selected.bit_count()

    def choose_literal(self, facts: int, literals: Iterable[int]) -> int:
        """Return the literal with the highest weighted relative accuracy on the bit set `facts`."""
        hits, size = self.count_hits(facts)
        counts = {literal: self.count_hits(facts & self.literals[literal]) for literal in literals}
        return max(counts, key=lambda literal: counts[literal][0] * size - counts[literal][1] * hits)

    def _compute_pooled_f(self, hits: float, selected: float) -> float:
        other = self._other_paths
        return compute_f_measure(
            hits + other.hits, selected + other.selected, self._relevant + other.relevant, self._config.alpha
        )
