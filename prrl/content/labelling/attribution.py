"""Attribution of mentions to records, when whole records are selected.

One mention can match a value in several records. Its probability mass is divided by how often that field of
that record type is mentioned, and by which other fields of the record are mentioned nearby. Expectation
maximization estimates both.
"""

import numpy as np

from prrl.content.labelling.collectives import Collective, all_reduce_max, all_reduce_sum
from prrl.content.labelling.queries import Leaves
from prrl.content.labelling.tokens import hash_rows

_ITERATIONS = 10
_WINDOW = 10  # tokens
_CONTEXT_WEIGHT = 3.0  # weight of another mention of the record nearby
_NULL_WEIGHT = 0.04  # weight of "none of these records"; the most mentioned field has 1
MIN_POSTERIOR = 0.25


def attribute_mentions(leaves: Leaves, leaf: np.ndarray, mentions: np.ndarray) -> Collective[np.ndarray]:
    """Return the probability that each mention of the value at `leaf` refers to that leaf's record."""
    fields, leaf_field = np.unique(hash_rows(_hash_record_types(leaves), leaves.path), return_inverse=True)
    (sizes,) = yield from all_reduce_sum(fields, np.bincount(leaf_field))
    field, start = leaf_field[leaf], mentions["start"]
    span = _group_overlaps(start, mentions["end"])
    record_sum, leaf_sum = _WindowSum(leaves.fact[leaf], start), _WindowSum(leaf, start)

    weight = strength = mentions["coverage"].astype(float) ** 2
    for _ in range(_ITERATIONS):
        posterior = weight / np.bincount(span, weight)[span]
        (expected_counts,) = yield from all_reduce_sum(fields, np.bincount(field, posterior, len(fields)))
        rate = (expected_counts + 0.3) / (sizes + 1)
        rate /= yield from all_reduce_max(rate.max(initial=0))
        context = record_sum.compute(posterior) - leaf_sum.compute(posterior)
        weight = strength * rate[field] * (1 + _CONTEXT_WEIGHT * context)
    return weight / (np.bincount(span, weight)[span] + _NULL_WEIGHT)


def _hash_record_types(leaves: Leaves) -> np.ndarray:
    """Return each leaf's record type: a hash of the set of its record's fields."""
    record = np.unique(leaves.fact, return_inverse=True)[1]
    first = np.unique(hash_rows(record, leaves.path), return_index=True)[1]
    return np.bincount(record[first], hash_rows(leaves.path[first]) % (1 << 30))[record]


def _group_overlaps(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    order = np.argsort(start, kind="stable")
    disjoint = start[order][1:] >= np.maximum.accumulate(end[order])[:-1]
    return np.concatenate([[0], np.cumsum(disjoint)])[np.argsort(order)]


class _WindowSum:
    """Sums values over the mentions with the same owner that start within `_WINDOW` tokens."""

    def __init__(self, owner: np.ndarray, start: np.ndarray) -> None:
        key = owner * (start.max(initial=0) + 2 * _WINDOW) + start
        self._order = np.argsort(key, kind="stable")
        self._low = np.searchsorted(key[self._order], key - _WINDOW)
        self._high = np.searchsorted(key[self._order], key + _WINDOW, "right")

    def compute(self, values: np.ndarray) -> np.ndarray:
        cumulative = np.concatenate([[0], np.cumsum(values[self._order])])
        return cumulative[self._high] - cumulative[self._low]
