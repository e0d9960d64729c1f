"""The judge's sentence encodings, as features of the rows that it read."""

from dataclasses import dataclass, field

import numpy as np

COMPONENT_COUNT = 32


@dataclass(frozen=True)
class SparseFeatures:
    """`values[i]` are the features of `rows[i]`. Those of the other rows are zero."""

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return the dense features of some distinct `rows`."""
        dense = np.zeros((len(rows), self.values.shape[1]), np.float32)
        _, targets, sources = np.intersect1d(rows, self.rows, assume_unique=True, return_indices=True)
        dense[targets] = self.values[sources]
        return dense


def reduce_encodings(encodings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the leading principal components of the variation within relations, at about unit scale."""
    if not encodings.size:
        return np.empty((len(labels), 0), np.float16)
    centered = center_by_label(encodings.astype(np.float32), labels)
    centered /= centered.std(0) + 1e-6
    axes = np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1][:, :COMPONENT_COUNT]
    axes *= np.sign(axes.sum(0))  # an eigenvector's sign depends on rounding
    return (centered @ axes * (axes.shape[1] / len(axes)) ** 0.5).astype(np.float16)


def center_by_label(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    centered = values.copy()
    for label in np.unique(labels):
        centered[labels == label] -= values[labels == label].mean(0)
    return centered
