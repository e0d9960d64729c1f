"""The atomic tests at or below each path, as sparse matrices that count all of them at once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from prrl.content.columns import create_code_table, encode_values, sort_unique
from prrl.content.frames.graph import NONE, Frames, KeyPath
from prrl.content.frames.units import parse_quantity
from prrl.content.rules.conditions import TRUE, Compare, Condition, Contains, In, Quantity
from prrl.content.rules.evaluator import evaluate_on_path, measure_quantity
from prrl.content.rules.patterns import has_wildcard

MAX_DESCENT = 4
_MIN_NODES = 3
_MAX_VALUES = 200
_MAX_BOUNDS = 128
_MAX_WORDS = 8
_TEXT_SAMPLE = 300
_WORD = re.compile(r"[^\W\d_]{3,}")

type _EncodedTests = tuple[list[Condition], bool, np.ndarray]  # tests, nested, each node's first test or NONE


def find_frequent_words(texts: list[str], limit: int) -> list[str]:
    """Return the most frequent words that some of `texts` have and others lack."""
    counts = Counter(word for text in texts for word in dict.fromkeys(_WORD.findall(text.casefold())))
    return [word for word, count in counts.most_common() if _MIN_NODES <= count < 0.9 * len(texts)][:limit]


@dataclass
class Attribute:
    """Tests of one kind on the nodes `down` from an anchor. If `nested`, each test implies the next."""

    down: KeyPath
    tests: list[Condition]
    nested: bool = False


@dataclass
class PredicateMatrix:
    """A row for each node at one path, the anchor, and a column for each test."""

    attributes: list[Attribute]
    starts: np.ndarray
    """The first column of each attribute, then the number of columns."""
    first_implying: np.ndarray
    """A test holds if any column from this one to its own is set, so nested bounds need one entry per row."""
    matrix: sparse.csr_array
    _last: tuple[bytes, PredicateCounter] | None = None

    @cached_property
    def first_keys(self) -> tuple[dict[KeyPath, int], np.ndarray]:
        """A code for the first key of each attribute's `down`, and the code of each column."""
        codes = create_code_table()
        first = encode_values((attribute.down[:1] for attribute in self.attributes), codes)
        return codes, np.repeat(first, np.diff(self.starts))

    def get_counter(self, rows: np.ndarray, facts: np.ndarray) -> PredicateCounter:
        """Return a counter over `rows`. The last is cached, as all columns of a wide table request it."""
        key = rows.tobytes() + facts.tobytes()
        if not self._last or self._last[0] != key:
            self._last = key, PredicateCounter(self, rows, facts)
        return self._last[1]


class PredicateCounter:
    """A `PredicateMatrix` restricted to some rows, each with a fact count, and to their non-empty columns."""

    def __init__(self, table: PredicateMatrix, rows: np.ndarray, facts: np.ndarray) -> None:
        matrix, self._first = table.matrix[rows], table.first_implying
        if matrix.nnz >= matrix.shape[1]:
            self.columns = np.arange(matrix.shape[1])
        else:  # keeps the cost for a rare path independent of the total number of tests
            self.columns, column = np.unique(matrix.indices, return_inverse=True)
            matrix = sparse.csr_array((matrix.data, column, matrix.indptr), (len(rows), len(self.columns)))
            self._first = np.searchsorted(self.columns, self._first[self.columns])
        self._matrix = matrix.T
        self.rows, self.facts = self.sum_weights(np.ones(len(rows))), self.sum_weights(facts)

    def sum_weights(self, weights: np.ndarray) -> np.ndarray:
        """For each of `columns`, sum the `weights` of the rows for which its test holds."""
        cumulative = np.cumsum(np.append(0, self._matrix @ weights))
        return cumulative[1:] - cumulative[self._first]


class PredicateIndex:
    """Builds and caches each path's `PredicateMatrix` on first use."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        self._below: dict[KeyPath, list[KeyPath]] = defaultdict(list)
        for path in frames.paths:
            for descent in range(min(len(path), MAX_DESCENT) + 1):
                # In a route, a wildcard would also match the common keys that it does not stand for here.
                if not has_wildcard(path[len(path) - descent :]):
                    self._below[path[: len(path) - descent]].append(path)
        self.get_matrix = cache(self._build_matrix)
        self._get_value_tests = cache(lambda path: list(self._encode_value_tests(path)))

    def _build_matrix(self, anchor: KeyPath) -> PredicateMatrix:
        anchors = self.frames.nodes_by_path[anchor]
        attributes, starts = [], [0]
        rows, columns, first_implying = ([np.zeros(0, np.int64)] for _ in range(3))
        for path in self._below[anchor]:
            down = path[len(anchor) :]
            row = self.frames.get_ancestor_rows(path, len(down)).astype(np.int64)
            shape_tests = self._encode_shape_tests(path, bool(down))
            for tests, nested, code in *self._get_value_tests(path), *shape_tests:
                hits = sort_unique((row * len(tests) + code)[code != NONE])
                if nested:  # an anchor's first test implies its others
                    hits = hits[np.diff(hits // len(tests), prepend=-1) > 0]
                if len(tests) == 1 and len(hits) == len(anchors):
                    continue  # constant over all anchors
                attributes.append(Attribute(down, tests, nested))
                rows.append(hits // len(tests))
                columns.append(starts[-1] + hits % len(tests))
                first_implying.append(starts[-1] + np.arange(len(tests)) * (not nested))
                starts.append(starts[-1] + len(tests))
        entries = np.concatenate(rows), np.concatenate(columns)
        matrix = sparse.csr_array((np.ones(len(entries[0])), entries), (len(anchors), starts[-1]))
        return PredicateMatrix(attributes, np.array(starts), np.concatenate(first_implying), matrix)

    def _encode_value_tests(self, path: KeyPath) -> Iterator[_EncodedTests]:
        nodes = self.frames.nodes_by_path[path]
        if len(nodes) < _MIN_NODES:
            return
        values, value, counts = np.unique(self.frames.value[nodes], return_inverse=True, return_counts=True)
        common = np.flatnonzero((counts >= _MIN_NODES) & (values != NONE))
        common = common[np.argsort(-counts[common], kind="stable")[:_MAX_VALUES]]
        if len(common):
            code = np.full(len(values), NONE)
            code[common] = np.arange(len(common))
            yield [In((self.frames.values[v],)) for v in values[common]], False, code[value]
        # A year is both a number and a date; it counts as a date on a path with other dates.
        numbers, dates = (
            np.count_nonzero(~np.isnan(c[values])) for c in (self.frames.numbers, self.frames.dates)
        )
        yield from self._encode_bound_tests("date" if dates > numbers else "number", nodes, (">=", "<="))

        sample = self.frames.value[nodes[:: -(-len(nodes) // _TEXT_SAMPLE)]].tolist()
        texts = [self.frames.values[code] for code in sample if code != NONE]
        units = Counter(parse_quantity(text)[1] for text in texts)
        unit, unit_count = max(units.items(), key=lambda entry: entry[1], default=("", 0))
        if unit and 2 * unit_count > len(texts):
            yield from self._encode_bound_tests("number", nodes, (">=", "<="), unit)
        tests: list[Condition] = []
        if 2 * max(numbers, dates) > len(values) or unit:
            tests = [Compare("largest", "<=", 1), Compare("smallest", "<=", 1)]
        elif (
            2 * counts[common].sum() < len(nodes) or len(common) == _MAX_VALUES
        ):  # free text, which IN cannot cover
            tests = [Contains((word,)) for word in find_frequent_words(texts, _MAX_WORDS)]
        for test in tests:
            yield [test], False, np.where(evaluate_on_path(self.frames, test, path), 0, NONE)

    def _encode_shape_tests(self, path: KeyPath, below_anchor: bool) -> Iterator[_EncodedTests]:
        nodes = self.frames.nodes_by_path[path]
        if below_anchor and len(nodes) >= _MIN_NODES:
            yield [TRUE], False, np.zeros(len(nodes), np.int64)
        elif not below_anchor:
            for quantity in "count", "position", "from_end":
                yield from self._encode_bound_tests(quantity, nodes, ("<=",))

    def _encode_bound_tests(
        self, quantity: Quantity, nodes: np.ndarray, operators: tuple[str, ...], unit: str = ""
    ) -> Iterator[_EncodedTests]:
        quantities = measure_quantity(self.frames, quantity, nodes, unit)
        known = ~np.isnan(quantities)
        # A year alone compares as YYYY-00-00, which is unreadable as a bound.
        usable = quantities[known & (quantities % 100 > 0)] if quantity == "date" else quantities[known]
        bounds = sort_unique(usable)
        if len(bounds) > _MAX_BOUNDS:
            bounds = np.unique(np.quantile(usable, np.linspace(0, 1, _MAX_BOUNDS), method="nearest"))
        if len(bounds) > 1 and len(usable) >= _MIN_NODES:
            for operator in operators:
                sign = 1 if operator == "<=" else -1
                code = np.searchsorted(sign * bounds[::sign], sign * quantities)  # NaN sorts last
                code[code == len(bounds)] = NONE
                yield (
                    [Compare(quantity, operator, float(bound), unit) for bound in bounds[::sign]],
                    True,
                    code,
                )
