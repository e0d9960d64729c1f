"""Conversion of nested records into the columns of `Frames`."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any

import numpy as np

from prrl.content.columns import create_code_table, encode_values
from prrl.content.frames.graph import NONE, Frames, KeyPath
from prrl.content.frames.values import format_value
from prrl.utils.errors import InputError

MAX_NESTING = 64
MAX_NODES = 1_000_000
TOO_LARGE = f"this frame has more than {MAX_NODES:,} values and objects"


class FrameBuilder:
    """Accumulates records. Nulls, empty strings and empty lists produce no node."""

    def __init__(self) -> None:
        self._nodes: list[int] = []  # parent, path, step and value of each node in turn
        self._root = 0
        self._paths: list[KeyPath] = [()]
        self._children: list[dict[str, tuple[int, int]]] = [{}]  # per path: key -> (path, step)
        self._steps: list[str] = [""]
        self._item_steps: dict[int, list[int]] = {}  # list step -> steps of its items
        self._values: dict[str, int] = {}
        self.float_nodes: list[int] = []

    def add(self, record: dict[str, Any]) -> None:
        self._root = len(self._nodes) // 4
        self._add(record, NONE, 0, 0, 0)
        self._check_size()

    def build(self, ids: list[str], has_text: np.ndarray) -> Frames:
        parent, path, step, value = np.array(self._nodes, dtype=np.int32).reshape(-1, 4).T.copy()
        tables = self._paths, self._steps, list(self._values)
        return Frames(ids, has_text, parent, path, path, step, value, value, *tables)

    def _add(self, item: Any, parent: int, path: int, step: int, depth: int) -> None:
        if depth > MAX_NESTING:
            raise InputError(f"this frame is nested more than {MAX_NESTING} levels deep")
        nodes, values = self._nodes, self._values
        if isinstance(item, dict):
            node, children = len(nodes) // 4, self._children[path]
            nodes += parent, path, step, NONE
            for key, child in item.items():
                child_path, child_step = children.get(key) or self._add_path(path, key)
                if type(child) is not str:
                    self._add(child, node, child_path, child_step, depth + 1)
                elif text := child.strip():  # inlined, since a call per string doubles the time
                    nodes += node, child_path, child_step, values.setdefault(text, len(values))
        elif isinstance(item, (list, tuple, np.ndarray)):
            self._check_size(len(item))
            for child, child_step in zip(item, self._get_item_steps(step, len(item)), strict=False):
                self._add(child, parent, path, child_step, depth + 1)
        elif text := format_value(item):
            if isinstance(item, float | Decimal):
                self.float_nodes.append(len(nodes) // 4)
            nodes += parent, path, step, values.setdefault(text, len(values))

    def _check_size(self, extra_nodes: int = 0) -> None:
        if len(self._nodes) // 4 + extra_nodes - self._root > MAX_NODES:
            raise InputError(TOO_LARGE)

    def _add_path(self, path: int, key: str) -> tuple[int, int]:
        self._children[path][key] = len(self._paths), len(self._steps)
        self._paths.append((*self._paths[path], str(key)))
        self._steps.append("/" + str(key).replace("~", "~0").replace("/", "~1"))
        self._children.append({})
        return self._children[path][key]

    def _get_item_steps(self, step: int, item_count: int) -> list[int]:
        item_steps = self._item_steps.setdefault(step, [])
        while len(item_steps) < item_count:
            self._steps.append(f"{self._steps[step]}/{len(item_steps)}")
            item_steps.append(len(self._steps) - 1)
        return item_steps


def concatenate_frames(shards: Sequence[Frames]) -> Frames:
    """Concatenate shards of frames, merging their path, step and value tables."""
    paths, steps, values = create_code_table(), create_code_table(), create_code_table()
    offsets = np.cumsum([0, *(len(shard.parent) for shard in shards)])
    parent = np.empty(offsets[-1], np.intp)  # a narrower type would be converted at each use as an index
    path, step, value = np.empty((3, offsets[-1]), np.int32)
    for shard, (first, end) in zip(shards, pairwise(offsets), strict=True):
        parent[first:end] = np.where(shard.parent == NONE, NONE, shard.parent + first)
        path[first:end] = encode_values(shard.paths, paths)[shard.path]
        step[first:end] = encode_values(shard.steps, steps)[shard.step]
        value[first:end] = np.append(encode_values(shard.values, values), NONE)[shard.value]
    ids = [*chain(*(shard.ids for shard in shards))]
    has_text = np.concatenate([shard.has_text for shard in shards])
    frames = Frames(ids, has_text, parent, path, path, step, value, value, [*paths], [*steps], [*values])
    values.default_factory, frames.value_codes = None, values
    return frames
