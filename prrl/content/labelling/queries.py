"""The values to search for in each text. Paths and values are identified by their global codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prrl.content.columns import is_member, sort_unique
from prrl.content.frames.graph import NONE, Frames

PAIR_BASE = 1 << 32
_DECOY_TEXTS = 3000
_MAX_DECOY_WEIGHT = 10


class Leaves(NamedTuple):
    """The value nodes to search for."""

    text: np.ndarray
    path: np.ndarray
    value: np.ndarray
    node: np.ndarray
    fact: np.ndarray
    """The index in `Frames.facts` of the fact that is or contains the node."""
    table_row: np.ndarray
    """The nearest ancestor that is an object in a list of several, or NONE."""


class Decoys(NamedTuple):
    """Queries for a value in the text of a frame that lacks it. All their matches are spurious."""

    text: np.ndarray
    path: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    """The number of real queries that each decoy represents."""


@dataclass
class ShardInput:
    """The input of one labeller. Text indices are relative to its shard."""

    leaves: Leaves
    decoys: Decoys
    codes: np.ndarray
    values: np.ndarray
    """The text of each of `codes`."""
    is_first_shard: np.ndarray
    """For each value, whether no earlier shard contains it."""
    value_count: int
    text_count: int
    by_record: bool


class Queries:
    """The distinct (text, path, value) triples of the leaves and the decoys, sorted by text."""

    def __init__(self, leaves: Leaves, decoys: Decoys) -> None:
        first, leaf_query = _find_distinct_rows(leaves.text, leaves.value, leaves.path)
        real = leaves.text[first], leaves.path[first], leaves.value[first], np.zeros(len(first))
        text, path, value, weight = map(np.concatenate, zip(real, decoys, strict=True))
        order = np.argsort(text, kind="stable")
        self.text, self.path, self.value, self.weight = text[order], path[order], value[order], weight[order]
        self.real = self.weight == 0
        self.pair = encode_pair(self.path.astype(np.int64), self.value)
        self.leaf_query = np.argsort(order)[leaf_query]


def encode_pair(path: Any, value: Any) -> Any:
    """Combine path and value codes, scalars or arrays, into one integer."""
    return path * PAIR_BASE + value


def build_shard_inputs(frames: Frames, seed: int) -> Iterator[ShardInput]:
    """Yield the input for each shard of the texts."""
    decoys, texts = _sample_decoys(frames, seed), frames.texts
    values, seen = np.array(frames.values, object), np.zeros(len(frames.values), bool)
    counts = len(values), int(frames.has_text.sum())
    node_slices, decoy_slices = texts.split_by_shard(frames.frame), texts.split_by_shard(decoys.text)
    for first, nodes, rows in zip(texts.bounds, node_slices, decoy_slices, strict=False):
        leaves = _collect_leaves(frames, np.arange(nodes.start, nodes.stop))
        codes = sort_unique(np.concatenate([frames.value[nodes], decoys.value[rows]]))
        codes = codes[codes != NONE]
        yield ShardInput(
            leaves._replace(text=leaves.text - first),
            Decoys(decoys.text[rows] - first, *(column[rows] for column in decoys[1:])),
            codes,
            values[codes],
            ~seen[codes],
            *counts,
            by_record=frames.unit is not None,
        )
        seen[codes] = True


def _collect_leaves(frames: Frames, nodes: np.ndarray) -> Leaves:
    nodes = nodes[(frames.value[nodes] != NONE) & (frames.node_fact[nodes] != NONE)]
    nodes = nodes[frames.has_text[frames.frame[nodes]]]
    columns = frames.frame[nodes], frames.path[nodes], frames.value[nodes], nodes, frames.node_fact[nodes]
    return Leaves(*columns, frames.find_ancestors(nodes, frames.is_table_row))


def _sample_decoys(frames: Frames, seed: int) -> Decoys:
    """Assign the values of each sampled frame to the text of another."""
    texts, values = np.flatnonzero(frames.has_text), len(frames.values)
    sample = np.random.default_rng(seed).permutation(texts)[:_DECOY_TEXTS]
    other = np.full(len(frames), NONE)
    other[sample] = np.roll(sample, 1)
    source, path, value, *_ = _collect_leaves(frames, np.flatnonzero((other != NONE)[frames.frame]))
    text, present = other[source], sort_unique(source.astype(np.int64) * values + value)
    rows = _find_distinct_rows(text, value, path)[0]
    rows = rows[~is_member(text[rows] * values + value[rows], present)]
    # Few frames lack a common value, so each of its decoys has a higher weight.
    frame_counts = np.bincount(present % values)[value[rows]]
    weight = np.minimum(len(sample) / (len(sample) - frame_counts), _MAX_DECOY_WEIGHT)
    return Decoys(text[rows], path[rows], value[rows], weight * len(texts) / len(sample))


def _find_distinct_rows(
    text: np.ndarray, value: np.ndarray, path: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct triple, and each row's triple index."""
    values, paths = int(value.max(initial=0)) + 1, int(path.max(initial=0)) + 1
    keys = (text.astype(np.int64) * values + value) * paths + path
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse
