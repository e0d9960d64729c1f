"""Sparse binary matrices of texts by keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from prrl.content.columns import sort_unique


class Incidence(NamedTuple):
    """A row for each text, and a column for each of the sorted `keys`."""

    matrix: sparse.csr_array
    keys: np.ndarray

    @classmethod
    def from_pairs(cls, text: np.ndarray, keys: np.ndarray, texts: int) -> Incidence:
        keys, column = np.unique(keys, return_inverse=True)
        coordinates = text.astype(np.int32), column.astype(np.int32)
        return cls(sparse.csr_array((np.ones(len(text), bool), coordinates), (texts, len(keys))), keys)

    @classmethod
    def stack(cls, shards: Sequence[Incidence]) -> Incidence:
        keys = sort_unique(np.concatenate([shard.keys for shard in shards]))
        parts = [shard._remap_columns(np.searchsorted(keys, shard.keys), len(keys)) for shard in shards]
        return cls(sparse.vstack(parts, "csr"), keys)

    @property
    def text_counts(self) -> np.ndarray:
        """The number of texts that contain each key."""
        return np.bincount(self.matrix.indices, minlength=len(self.keys))

    def mask_rows(self, texts: np.ndarray) -> Incidence:
        """Return a copy whose rows outside the mask `texts` are empty."""
        if texts.all():
            return self
        matrix = self.matrix.copy()
        matrix.data = np.repeat(texts, np.diff(matrix.indptr))
        matrix.eliminate_zeros()
        return Incidence(matrix, self.keys)

    def group_keys(self, group: np.ndarray, group_count: int) -> sparse.csr_array:
        """Return the matrix of groups by texts, where `group` is each key's group."""
        matrix = self._remap_columns(group, group_count).T.tocsr()
        matrix.sum_duplicates()
        return matrix.astype(np.int32)

    def _remap_columns(self, column: np.ndarray, column_count: int) -> sparse.csr_array:
        old = self.matrix
        return sparse.csr_array(
            (old.data, column.astype(np.int32)[old.indices], old.indptr), (old.shape[0], column_count)
        )
