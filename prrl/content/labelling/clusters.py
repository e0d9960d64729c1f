"""Clusters of frames by value, and t-tests of each term's frequency inside against outside a cluster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from prrl.content.columns import group_rows, sort_unique, split_sorted
from prrl.content.frames.graph import Frames
from prrl.content.labelling.incidence import Incidence
from prrl.content.labelling.queries import PAIR_BASE, encode_pair

_BINS = 8
_MIN_COVERAGE = 0.25  # of the cluster's texts without a match for the value
_MIN_CORRELATION = 0.4  # between term and cluster, over all texts
_MIN_LIFT = 10  # ratio of the term's frequency inside to outside
_BLOCK = 512  # clusters per block, to bound memory

TERM_STATISTICS = np.dtype(
    [("cluster", "i8"), ("term", "i8"), *((name, "f8") for name in ("inside", "outside", "t", "correlation"))]
)


@dataclass
class Clusters:
    pairs: np.ndarray
    """Each (path, value) pair of a frame with a text, sorted, as returned by `encode_pair`."""
    pair_cluster: np.ndarray
    path: np.ndarray
    """The path of each cluster."""
    cluster_frames: sparse.csr_array
    """Incidence matrix of clusters by frames."""
    path_frames: sparse.csr_array
    """Incidence matrix of paths by frames."""

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.cluster_frames.indptr).astype(np.int64)

    @cached_property
    def complement_sizes(self) -> np.ndarray:
        """The number of frames outside each cluster that have a value on its path."""
        return np.diff(self.path_frames.indptr)[self.path] - self.sizes

    def get_unmatched(self, matched: Incidence) -> sparse.csr_array:
        """Return `cluster_frames` without the frames whose text has a match for the value."""
        cluster = self.pair_cluster[np.searchsorted(self.pairs, matched.keys)]
        return self.cluster_frames - matched.group_keys(cluster, len(self.path))

    def get_values(self, cluster: int) -> np.ndarray:
        low, high = np.searchsorted(self.pairs, encode_pair(self.path[cluster], np.array([0, PAIR_BASE])))
        return self.pairs[low:high][self.pair_cluster[low:high] == cluster] % PAIR_BASE


def build_clusters(frames: Frames, present: Incidence, min_size: int) -> Clusters:
    """Cluster frames by (path, value). Numbers and dates are binned if most are rarer than `min_size`."""
    (path, key), sizes = np.divmod(present.keys, PAIR_BASE), present.text_counts
    numbers = np.where(np.isnan(frames.dates), frames.numbers, frames.dates)[key]
    numeric = np.flatnonzero(~np.isnan(numbers))
    for rows in (numeric[group] for group in group_rows(path[numeric], len(frames.paths)) if len(group)):
        if 2 * sizes[rows] @ (sizes[rows] < min_size) > sizes[rows].sum():
            edges = np.quantile(np.repeat(numbers[rows], sizes[rows]), np.arange(1, _BINS) / _BINS)
            key[rows] = -1 - np.searchsorted(edges, numbers[rows])
    keys, pair_cluster = np.unique(encode_pair(path, key + _BINS), return_inverse=True)
    cluster_frames = present.group_keys(pair_cluster, len(keys))
    path_frames = present.group_keys(path, len(frames.paths))
    return Clusters(present.keys, pair_cluster, keys // PAIR_BASE, cluster_frames, path_frames)


def compute_t_statistic(
    n_in: np.ndarray, sum_in: np.ndarray, n_out: np.ndarray, sum_out: np.ndarray
) -> np.ndarray:
    """Return the pooled-variance t statistic of binary counts inside against outside a cluster."""
    squares = sum_in * (1 - sum_in / n_in) + sum_out * (1 - sum_out / n_out)
    error = np.sqrt(np.maximum(squares, 1e-3) / (n_in + n_out - 2) * (1 / n_in + 1 / n_out))
    return (sum_in / n_in - sum_out / n_out) / error


def find_significant_terms(
    tested: np.ndarray,
    clusters: Clusters,
    unmatched: sparse.csr_array,
    counts: sparse.csr_array,
    text_count: int,
    level: float,
    min_hits: int,
) -> np.ndarray:
    """Return a `TERM_STATISTICS` row for each term that is significant in one of the `tested` clusters.

    `counts` is texts by terms. A cluster is compared with the frames that have another value on its path.
    """
    missing, term_totals = np.diff(unmatched.indptr), counts.sum(axis=0)
    pairs = [np.zeros((2, 0), np.int64)]
    for start in range(0, len(tested), _BLOCK):
        new = (unmatched[tested[start : start + _BLOCK]] @ counts).tocoo()
        cluster = tested[start + new.row]
        enough = new.data >= np.maximum(_MIN_COVERAGE * missing[cluster], min_hits)
        enough &= clusters.sizes[cluster] >= _MIN_CORRELATION**2 * term_totals[new.col]  # else it is lower
        pairs.append(np.array([cluster[enough], new.col[enough]]))
    cluster, term = np.hstack(pairs)

    size, others = clusters.sizes[cluster], clusters.complement_sizes[cluster]
    hits = _count_texts(clusters.cluster_frames, cluster, counts, term)
    other_hits = _count_texts(clusters.path_frames, clusters.path[cluster], counts, term) - hits
    inside, outside, t = hits / size, other_hits / others, compute_t_statistic(size, hits, others, other_hits)
    cluster_rate, term_rate = size / text_count, term_totals[term] / text_count
    variance = cluster_rate * (1 - cluster_rate) * term_rate * (1 - term_rate)
    correlation = (hits / text_count - cluster_rate * term_rate) / np.sqrt(variance + 1e-12)
    passed = (special.stdtr(size + others - 2, -t) < level) & (correlation >= _MIN_CORRELATION)
    passed &= inside >= np.maximum(_MIN_LIFT * outside, _MIN_COVERAGE)
    columns = cluster, term, inside, outside, t, correlation
    return np.asarray(np.rec.fromarrays(columns, TERM_STATISTICS)[passed])


def _count_texts(
    groups: sparse.csr_array, group: np.ndarray, counts: sparse.csr_array, term: np.ndarray
) -> np.ndarray:
    """For each (group, term), sorted by group, count the group's texts that contain the term."""
    result = np.zeros(len(group), np.int64)
    for block in split_sorted(group, [*sort_unique(group)[::_BLOCK], groups.shape[0]]):
        rows, row = np.unique(group[block], return_inverse=True)
        columns, column = np.unique(term[block], return_inverse=True)
        result[block] = (groups[rows] @ counts[:, columns]).toarray()[row, column]
    return result
