"""Screening of candidate conditions for one path, by a G-test against its labels."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from prrl.content.columns import sort_unique
from prrl.content.frames.graph import NONE, KeyPath
from prrl.content.rules.conditions import Condition, Or, Traverse
from prrl.content.rules.simplify import simplify_condition
from prrl.content.search.predicate_matrix import PredicateIndex, PredicateMatrix

_MAX_ASCENT = 4
_MAX_FACTS = 50_000  # larger samples do not change the ranking
_MIN_G = 7.0  # a G of 7 has p < 0.01
_MIN_ANCHORS = 5  # on each side of a test
_PER_ATTRIBUTE = 8
_MAX_GROUP = 30


class _ScreenedTests(NamedTuple):
    """The tests of a `PredicateMatrix` with G of at least `_MIN_G`."""

    table: PredicateMatrix
    columns: np.ndarray
    g: np.ndarray
    favoured: np.ndarray
    """Whether the facts that the test holds for are selected more often than the others."""


def find_candidate_conditions(
    index: PredicateIndex, path: KeyPath, nodes: np.ndarray, target: np.ndarray, limit: int
) -> list[Condition]:
    """Return up to `limit` conditions by decreasing G; none unless one is significant after correction."""
    if len(target) < 2 * _MIN_ANCHORS or target.min() == target.max():
        return []
    stride, ascents = -(-len(nodes) // _MAX_FACTS), range(min(len(path), _MAX_ASCENT) + 1)
    nodes, target = nodes[::stride], target[::stride]

    def compute_threshold(ups: Iterable[int]) -> float:
        """Return the Bonferroni-style G threshold for the tests at these ascents, over all paths."""
        tests = sum(index.get_matrix(path[: len(path) - up]).starts[-1] for up in ups)
        return 2 * np.log(1 + tests * len(index.frames.facts_by_path))

    if -2 * _compute_log_likelihood(target.sum(), len(target)) < compute_threshold(ascents[-1:]):
        return []  # even a perfect test would not be significant
    levels = [_screen_tests(index, path, up, nodes, target) for up in ascents]
    if max(level.g.max(initial=0) for level in levels) < compute_threshold(ascents):
        return []

    ranked = []
    for up, (table, columns, g_values, favoured) in enumerate(levels):
        owner = np.searchsorted(table.starts, columns, "right") - 1
        for attribute_index in sort_unique(owner):
            attribute, rows = table.attributes[attribute_index], owner == attribute_index
            tests = [attribute.tests[test] for test in columns[rows] - table.starts[attribute_index]]
            best_tests = _rank_tests(tests, attribute.nested, g_values[rows], favoured[rows])
            for rank, (g, test) in enumerate(best_tests):
                # Rank each attribute's best test before near duplicates, then nearer nodes first.
                order = -round(g / (1 + rank), 6), up + len(attribute.down)
                ranked.append((order, Traverse(up, attribute.down, test)))
    ranked.sort(key=lambda entry: entry[0])
    return [simplify_condition(condition) for _, condition in ranked[:limit]]


def _screen_tests(
    index: PredicateIndex, path: KeyPath, up: int, nodes: np.ndarray, target: np.ndarray
) -> _ScreenedTests:
    """Compute G for the tests anchored `up` levels above `nodes`."""
    frames, anchor = index.frames, path[: len(path) - up]
    table, ancestors = index.get_matrix(anchor), frames.get_ancestor_rows(path, up)[frames.row[nodes]]
    new = np.diff(ancestors, prepend=-1) > 0  # ancestors come in order, as the nodes do
    rows, row = ancestors[new], np.cumsum(new) - 1
    relevant, facts = np.bincount(row, target), np.bincount(row)
    counter, rate = table.get_counter(rows, facts), target.mean()
    hits, size, dispersion = (
        counter.sum_weights(relevant),
        counter.facts,
        _compute_dispersion(relevant, facts),
    )

    # G is at most twice Pearson's χ², which takes no logarithms and rules out nearly every test.
    variance = rate * (1 - rate) * dispersion / len(target)
    kept = np.flatnonzero((hits - rate * size) ** 2 > _MIN_G / 2 * variance * size * (len(target) - size))
    kept = kept[np.minimum(counter.rows[kept], len(rows) - counter.rows[kept]) >= _MIN_ANCHORS]
    if up:  # exclude routes that return along the ascent
        codes, first_key = table.first_keys
        kept = kept[first_key[counter.columns[kept]] != codes.get((path[-up],), NONE)]
    columns, hits, size = counter.columns[kept], hits[kept], size[kept]
    g = _compute_g(hits, size, target.sum(), len(target)) / dispersion
    return _ScreenedTests(table, *(column[g >= _MIN_G] for column in (columns, g, hits > rate * size)))


def _rank_tests(
    tests: list[Condition], nested: bool, g: np.ndarray, favoured: np.ndarray
) -> Iterator[tuple[float, Condition]]:
    """Yield (G, condition) for the best tests of one attribute, and for unions of its values."""
    best = np.argsort(-g, kind="stable")
    yield g[best[0]], tests[best[0]]
    if nested:  # neighbouring bounds are redundant; distant ones can form ranges
        spaced = np.linspace(0, len(tests) - 1, _PER_ATTRIBUTE).astype(int)
        best = np.array([best[0], *best[1:][np.isin(best[1:], spaced)]])
    else:
        for side in best[favoured[best]], best[~favoured[best]]:
            # The most significant values, then all values with the same direction.
            for group in side[g[side] >= g[side].max(initial=0) / 4], side:
                if len(values := [tests[test] for test in group[:_MAX_GROUP]]) > 1:
                    yield g[group].sum() / np.sqrt(len(values)), Or(tuple(values))
    yield from ((g[test], tests[test]) for test in best[1:_PER_ATTRIBUTE])


def _compute_g(hits: np.ndarray, size: np.ndarray, all_hits: float, all_size: int) -> np.ndarray:
    """Return the likelihood-ratio statistic for equal selection rates on both sides of a test."""
    outside = _compute_log_likelihood(all_hits - hits, all_size - size)
    return 2 * (_compute_log_likelihood(hits, size) + outside - _compute_log_likelihood(all_hits, all_size))


def _compute_log_likelihood(hits: Any, size: Any) -> Any:
    hits = np.minimum(np.maximum(hits, 0), size)  # undo rounding errors
    return xlogy(hits, hits) + xlogy(size - hits, size - hits) - xlogy(size, size)


def _compute_dispersion(hits: np.ndarray, size: np.ndarray) -> float:
    """Return the overdispersion factor: facts under one node have correlated labels."""
    rate = hits.sum() / size.sum()
    return max(1.0, np.sum((hits - rate * size) ** 2) / (size.sum() * rate * (1 - rate) + 1e-12))
