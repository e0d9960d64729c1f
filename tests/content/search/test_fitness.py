import math

import numpy as np
import pytest

from prrl.content.config import SearchConfig
from prrl.content.search.fitness import Counts, Fitness, pack_bits

TARGET = np.array([1, 1, 1, 1, 0, 0, 0, 0.0])
A, B = np.array([[1, 1, 1, 0, 1, 1, 0, 0], [1, 1, 0, 1, 0, 0, 0, 0]], bool)


def build_fitness(target=TARGET, other_paths=(), test_cost=0, **settings):
    config = SearchConfig(test_cost=test_cost, **settings)
    return Fitness([pack_bits(A), pack_bits(B)], [1, 3], target, Counts(*other_paths), config)


@pytest.mark.parametrize(
    ("genome", "alpha", "precision", "recall", "predicates"),
    [
        ([()], 1, 4 / 8, 1, 1),
        ([(0,)], 1, 3 / 5, 3 / 4, 1),
        ([(0,)], 2, 3 / 5, 3 / 4, 1),
        ([(0, 2)], 0.5, 1, 2 / 4, 2),
        ([(0, 3), (2,)], 1, 4 / 6, 1, 3),
    ],
)
def test_the_papers_formula(genome, alpha, precision, recall, predicates):
    f = (alpha**2 + 1) * precision * recall / (alpha**2 * precision + recall)
    beta = 1.5 * math.log(0.99 / 0.01) / 4
    assert build_fitness(alpha=alpha)(genome) == pytest.approx(f - 1 / (1 + math.exp(-beta * predicates)))


def test_fractional_targets_are_weighted():
    assert build_fitness(TARGET / 2).compute_gain([(2,)]) == pytest.approx(2 * 1.5 / (3 + 2))


def test_pooled_f_is_the_gain_over_all_paths():
    # Without this path F is 2·12 / (12 + 16); with rule A, 2·15 / (17 + 16). The path is a quarter of all.
    assert build_fitness(other_paths=(12, 12, 12)).compute_gain([(0,)]) == pytest.approx(
        4 * (30 / 33 - 24 / 28)
    )


def test_test_cost_scales_with_condition_size():
    assert build_fitness()([(0, 3)]) - build_fitness(test_cost=0.01)([(0, 3)]) == pytest.approx(0.04)
