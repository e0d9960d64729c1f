"""Joint labelling of the cells of a table's rows, when values are selected.

A mention of a value that several rows hold is divided among them by the other mentions of each row. A cell is
then accepted by the support of its whole row. A row is an object in a list of several objects.
"""

import numpy as np

from prrl.content.columns import compute_group_max, expand_ranges

_FULL_CHARACTERS = 4  # shorter mentions occur by chance, and count in proportion
_LOWER_CASE_WEIGHT = 0.1  # a lower-case word in a cased text is usually ordinary prose
_CONTEXT_WEIGHT = 0.5  # log odds per mention of the same row
_MIN_SUPPORT = 0.05
_MIN_SUPPORT_RATIO = 0.3  # of the best competing row, for a row that has no other mention


class _Overlaps:
    """Reduces values over the mentions that share tokens."""

    def __init__(self, mentions: np.ndarray) -> None:
        self._mention, self._token = expand_ranges(mentions["start"], mentions["end"])
        self._lengths = mentions["end"] - mentions["start"]

    def compute_max(self, values: np.ndarray) -> np.ndarray:
        """Return the largest value that every token of a mention reaches."""
        by_token = compute_group_max(self._token, values[self._mention])
        return np.minimum.reduceat(by_token, np.cumsum(self._lengths) - self._lengths)

    def compute_sum(self, values: np.ndarray) -> np.ndarray:
        """Return the mean, over a mention's tokens, of the sum of the values at that token."""
        by_token = np.bincount(self._token, values[self._mention])[self._token]
        return np.bincount(self._mention, by_token) / self._lengths


def mark_maximal(mentions: np.ndarray) -> np.ndarray:
    """Mask out the mentions whose tokens a longer or more complete mention explains."""
    extent = (mentions["end"] - mentions["start"]) * mentions["coverage"].astype(float)
    return extent >= 0.999 * _Overlaps(mentions).compute_max(extent)


def mark_supported(
    mentions: np.ndarray, leaf: np.ndarray, row: np.ndarray, characters: np.ndarray, case: np.ndarray
) -> np.ndarray:
    """Return the mask of the mentions that refer to their leaf's row.

    Args:
        mentions: One entry for each pair of a leaf and a mention of its value.
        leaf: The leaf of each pair.
        row: The row of each pair's leaf.
        characters: The length of each mention.
        case: 0 for a mention in lower case of a capitalized value, 1 of any other value, else 2.
    """
    overlaps = _Overlaps(mentions)
    _, first, leaf = np.unique(leaf, return_index=True, return_inverse=True)
    row = np.unique(row, return_inverse=True)[1]

    def sum_by_row(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the total over the row's cells, and over its other cells. A cell counts its best mention."""
        best = compute_group_max(leaf, weights)
        total = np.bincount(row[first], best[first])[row]
        return total, total - best

    case_weight = np.where(case < 2, _LOWER_CASE_WEIGHT, 1)
    strength = mentions["coverage"] ** 3 * np.minimum(characters / _FULL_CHARACTERS, 1) * case_weight
    weight = strength * np.exp(_CONTEXT_WEIGHT * np.minimum(sum_by_row(strength)[1], 20))
    support, context = sum_by_row(strength * weight / overlaps.compute_sum(weight))

    is_competitive = (context >= _MIN_SUPPORT) | (
        support >= _MIN_SUPPORT_RATIO * overlaps.compute_max(support)
    )
    is_best = weight >= 0.999 * overlaps.compute_max(weight)
    is_complete = (mentions["coverage"] > 0.999) & (case > 0) & (characters >= 3)
    return (is_competitive & (support * case_weight >= _MIN_SUPPORT)) | (is_best & is_complete)
