"""An inverted index from features to relation classes, and the features that it and its rankers read.

A class is a relation and an order: `2 * label` if the first mention is the head, and `2 * label + 1` if it is
the tail. Stored selectors depend on the hash values.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from prrl.corpus import ragged
from prrl.corpus.hashes import hash_strings
from prrl.corpus.schema import ROLES
from prrl.label_model.features import FeatureWorker
from prrl.label_model.phrases import Phrases, extract_phrases
from prrl.utils.random import mix_key

INDEX_SLOTS = 1 << 20
_CANDIDATE_COUNT = 4
_PRIOR_ROWS, _MIN_ROWS, _MIN_PRECISION = 2.0, 1.2, 0.05  # of a feature's weighted rows in a class
_MAX_DENSE_VOTES = 1 << 22


class PairFeatures(NamedTuple):
    """Features in the order of the two mentions, so that they do not depend on which is the head."""

    wording: Phrases
    entities: Phrases


def extract_pair_features(worker: FeatureWorker, rows: np.ndarray) -> PairFeatures:
    """Return the features of some rows of the worker's partition."""
    masked = worker.masked
    items, offsets = ragged.select_segments(masked.offsets, rows)
    ids, markers = masked.ids[items], np.sort(masked.markers[rows], axis=1)
    ids[offsets[:-1, None] + markers] = [0, 1]  # the ids of the two markers
    wording = extract_phrases(replace(masked, ids=ids, offsets=offsets, markers=markers))

    hashes = np.stack([_hash_entities(worker.rows, role, rows) for role in ROLES], axis=1)
    is_tail_first, width = find_tail_first_rows(worker)[rows], len(ROLES) * hashes.shape[2]
    hashes[is_tail_first] = hashes[is_tail_first, ::-1]
    keys = mix_key(hashes.reshape(len(rows), width), np.arange(width)) >> 32
    return PairFeatures(wording, Phrases(keys.astype(np.int32).ravel(), np.arange(len(rows) + 1) * width))


def find_tail_first_rows(worker: FeatureWorker) -> np.ndarray:
    return worker.masked.markers[:, 1] < worker.masked.markers[:, 0]


def build_index(
    features: PairFeatures, classes: np.ndarray, weights: np.ndarray, class_count: int
) -> sparse.csr_array:
    """Return [slot, class]: each feature's votes for the few classes whose weighted rows it marks."""
    rows = np.flatnonzero(weights)
    targets = sparse.csr_array((weights[rows], (rows, classes[rows])), (len(classes), class_count))
    counts = (_build_matrix(features).T @ targets).tocoo()
    precision = counts.data / (counts.sum(1)[counts.row] + _PRIOR_ROWS)
    lift = precision * weights.sum() / targets.sum(0)[counts.col]
    useful = (counts.data > _MIN_ROWS) & (precision > _MIN_PRECISION) & (lift > 1)
    votes = (precision * np.log(lift))[useful].astype(np.float32)
    return sparse.csr_array((votes, (counts.row[useful], counts.col[useful])), counts.shape)


def retrieve_classes(index: sparse.csr_array, features: PairFeatures, priors: np.ndarray) -> np.ndarray:
    """Return [row, candidate]: the classes with the most votes. `priors` break the ties."""
    matrix, step = _build_matrix(features), _MAX_DENSE_VOTES // len(priors) + 1
    candidates = np.empty((matrix.shape[0], _CANDIDATE_COUNT), np.int64)
    for start in range(0, len(candidates), step):
        votes = (matrix[start : start + step] @ index).toarray()
        votes += 1e-3 * priors / priors.sum()
        for column in candidates[start : start + step].T:
            column[:] = votes.argmax(1)
            votes[np.arange(len(votes)), column] = -1
    return candidates


def _build_matrix(features: PairFeatures) -> sparse.csr_array:
    wording, entities = features
    ids = np.insert(wording.ids, np.repeat(wording.offsets[1:], np.diff(entities.offsets)), entities.ids)
    offsets = wording.offsets + entities.offsets
    return sparse.csr_array(
        (np.ones(len(ids), np.float32), ids & (INDEX_SLOTS - 1), offsets), (len(offsets) - 1, INDEX_SLOTS)
    )


def _hash_entities(table: pa.Table, role: str, rows: np.ndarray) -> np.ndarray:
    """Return [row, feature]. Corpora have no entity types, so the id and parts of the name stand for one."""
    ids, names = (table[f"{role}_{part}"].take(rows).combine_chunks() for part in ("id", "name"))
    encoded = names.dictionary_encode()
    names = encoded.dictionary
    words = pc.ascii_split_whitespace(lowered := pc.utf8_lower(names))  # each name has at least one
    offsets = words.offsets.to_numpy()
    parts = (
        words.values.take(offsets[:-1]),
        words.values.take(offsets[1:] - 1),
        pc.utf8_slice_codeunits(lowered, -3),
    )
    flags = pc.utf8_is_lower(names), pc.utf8_is_upper(names), pc.match_substring_regex(names, "[0-9]")
    shapes = np.diff(offsets).clip(max=4) * 8 + np.packbits(flags, axis=0, bitorder="little")[0]
    columns = np.stack([shapes, *(hash_strings(part).view(np.int64) for part in parts)], axis=1)
    return np.c_[hash_strings(ids).view(np.int64), columns[encoded.indices.to_numpy()]]
