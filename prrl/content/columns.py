"""Grouping and joining of integer arrays."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from prrl.corpus import ragged


def sort_unique(column: np.ndarray) -> np.ndarray:
    """Return `np.unique(column)` by sorting; its hash table is 30 times slower on long arrays."""
    ordered = np.sort(column)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def is_member(column: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return `np.isin(column, others)` by binary search, which is faster on long arrays."""
    ordered = np.sort(others)
    return np.searchsorted(ordered, column) < np.searchsorted(ordered, column, "right")


def expand_ranges(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (row index, value) for every value of each range `[low, high)`.

    >>> expand_ranges(np.array([5, 0, 2]), np.array([7, 0, 3]))
    (array([0, 0, 2]), array([5, 6, 2]))
    """
    offsets = ragged.compute_offsets(high - low)
    row = ragged.get_segment_ids(offsets)
    return row, np.arange(len(row)) + (low - offsets[:-1])[row]


def compute_run_positions(column: np.ndarray) -> np.ndarray:
    """Return each item's index within its run of equal values.

    >>> compute_run_positions(np.array([4, 4, 9, 4]))
    array([0, 1, 0, 0])
    """
    rows = np.arange(len(column))
    return rows - np.maximum.accumulate(rows * (column != np.roll(column, 1)))


def sample_mask(mask: np.ndarray, size: int, seed: int | list[int]) -> np.ndarray:
    """Return a mask of at most `size` random rows of `mask`."""
    sampled = np.zeros(len(mask), bool)
    sampled[np.random.default_rng(seed).permutation(np.flatnonzero(mask))[:size]] = True
    return sampled


def group_rows(keys: np.ndarray, group_count: int) -> list[np.ndarray]:
    """Return the ascending row indices of each key in `range(group_count)`."""
    keys = keys.astype(np.min_scalar_type(group_count))  # narrow integers use radix sort
    order = np.argsort(keys, kind="stable")
    return [order[rows] for rows in split_sorted(keys[order], range(group_count + 1))]


def compute_group_max(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, return the maximum of the non-negative `values` in its group."""
    largest = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(largest, groups, values.astype(float))
    return largest[groups]


def split_sorted(column: np.ndarray, bounds: Sequence[int]) -> list[slice]:
    """Return the slice of a sorted `column` between each pair of consecutive `bounds`."""
    return [
        slice(*ends) for ends in pairwise(np.searchsorted(column, np.array(bounds, column.dtype)).tolist())
    ]


def create_code_table() -> defaultdict[Any, int]:
    """Return a mapping that assigns the next integer to each new key."""
    return defaultdict(count().__next__)


def encode_values[Name: Hashable](names: Iterable[Name], codes: Mapping[Name, int]) -> np.ndarray:
    return np.fromiter(map(codes.__getitem__, names), np.int32)
