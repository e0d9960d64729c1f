"""Ragged arrays: one flat array of items, and the offset at which each segment starts."""

import numpy as np


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """
    >>> compute_offsets(np.array([2, 0, 3]))
    array([0, 2, 2, 5])
    """
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def get_segment_ids(offsets: np.ndarray) -> np.ndarray:
    """Return the segment of each item.

    >>> get_segment_ids(np.array([0, 2, 2, 5]))
    array([0, 0, 2, 2, 2])
    """
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def get_segment_positions(offsets: np.ndarray) -> np.ndarray:
    """Return each item's index within its segment.

    >>> get_segment_positions(np.array([0, 2, 2, 5]))
    array([0, 1, 0, 1, 2])
    """
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def select_segments(offsets: np.ndarray, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the item indices of some segments, and their new offsets.

    >>> select_segments(np.array([0, 2, 2, 5]), np.array([2, 0]))
    (array([2, 3, 4, 0, 1]), array([0, 3, 5]))
    """
    lengths = offsets[segments + 1] - offsets[segments]
    selected = compute_offsets(lengths)
    return np.arange(selected[-1]) + np.repeat(offsets[segments] - selected[:-1], lengths), selected
