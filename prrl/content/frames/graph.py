"""All frames as one columnar forest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np

from prrl.content.columns import compute_run_positions, group_rows, sort_unique, split_sorted
from prrl.content.frames.values import parse_date, parse_number
from prrl.distributed.worker_group import LocalWorkerGroup, Runtime, WorkerGroup

KeyPath = tuple[str, ...]
"""The keys from a frame's root to a node, with list positions dropped: the paper's data class."""

type Notation = dict[str, Any]
"""Values of the settings `day_first` and `decimal_mark` for one path."""

NONE = -1


@dataclass
class ShardedTexts:
    """The frames' texts, which stay on the workers that parsed them."""

    shards: WorkerGroup[list[str]] = field(default_factory=lambda: LocalWorkerGroup([]))
    """Each shard holds the texts of consecutive frames, with "" for a frame that has none."""
    bounds: Sequence[int] = (0,)
    """The first frame index of each shard, followed by the frame count."""

    def split_by_shard(self, frames: np.ndarray) -> list[slice]:
        """Return each shard's slice of a sorted array of frame indices."""
        return split_sorted(frames, self.bounds)

    def get_substrings(self, frames: np.ndarray, start: np.ndarray, end: np.ndarray) -> list[str]:
        """Return `text[start:end]` for each of the sorted frame indices."""
        spans = (
            (frames[rows] - first, start[rows], end[rows])
            for rows, first in zip(self.split_by_shard(frames), self.bounds, strict=False)
        )
        return list(chain.from_iterable(self.shards.run_each(_slice_texts, spans)))

    def move_to(self, runtime: Runtime) -> ShardedTexts:
        return replace(self, shards=runtime.create_group(list, zip(self.shards.run_all(list), strict=True)))


def _slice_texts(texts: list[str], *spans: np.ndarray) -> list[str]:
    return [texts[index][start:end] for index, start, end in np.column_stack(spans).tolist()]


@dataclass(eq=False)
class Frames:
    """A node is an object or a value. The items of a list are children of the object that holds the list.

    Nodes are numbered in document order, and each column has one entry per node.
    """

    ids: list[str]
    has_text: np.ndarray
    """One entry per frame, like `ids`."""
    parent: np.ndarray
    """NONE for a root."""
    path: np.ndarray
    """An index into `paths`."""
    source_path: np.ndarray
    """The `path` column as it was read, before keys were respelled or merged into wildcards."""
    step: np.ndarray
    """An index into `steps`: what the node adds to its parent's JSON Pointer, such as "/events/3"."""
    value: np.ndarray
    """An index into `values`, with dates and numbers in standard notation; NONE for an object."""
    written: np.ndarray
    """Like `value`, for the text as it was read."""
    paths: list[KeyPath]
    steps: list[str]
    values: list[str]
    unit: str | None = None
    notation: dict[KeyPath, Notation] = field(default_factory=dict)
    """The settings that the values of a path imply, where they are not the defaults."""
    texts: ShardedTexts = field(default_factory=ShardedTexts)
    truth_cache: dict[tuple[Any, KeyPath], np.ndarray] = field(default_factory=dict, init=False)
    """For the evaluator: the packed truth values of a condition at all nodes of a path."""
    _ancestor_rows: dict[tuple[KeyPath, int], np.ndarray] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def frame(self) -> np.ndarray:
        return np.cumsum(self.parent == NONE, dtype=np.int32) - 1

    @cached_property
    def facts(self) -> np.ndarray:
        """The selectable nodes: all values, or the records that `unit` addresses."""
        return np.flatnonzero(self.value != NONE) if self.unit is None else self._match_pattern(self.unit)

    @cached_property
    def fact_frame(self) -> np.ndarray:
        return self.frame[self.facts]

    @cached_property
    def node_fact(self) -> np.ndarray:
        """For each node, the index in `facts` of the fact that is or contains it, or NONE."""
        owner = np.full(len(self.parent), NONE, np.int32)
        owner[self.facts] = np.arange(len(self.facts), dtype=np.int32)
        while (
            self.unit
            and (inside := (owner == NONE) & (self.parent != NONE) & (owner[self.parent] != NONE)).any()
        ):
            owner[inside] = owner[self.parent[inside]]
        return owner

    @cached_property
    def facts_by_path(self) -> dict[KeyPath, np.ndarray]:
        """Indices into `facts`, for each path that has any."""
        groups = group_rows(self.path[self.facts], len(self.paths))
        return {path: rows for path, rows in zip(self.paths, groups, strict=True) if len(rows)}

    @cached_property
    def nodes_by_path(self) -> dict[KeyPath, np.ndarray]:
        return dict(zip(self.paths, group_rows(self.path, len(self.paths)), strict=True))

    @cached_property
    def path_frame_counts(self) -> np.ndarray:
        """For each of `paths`, the number of frames that have it."""
        pairs = sort_unique(self.path.astype(np.int64) * len(self) + self.frame)
        return np.bincount(pairs // len(self), minlength=len(self.paths))

    @cached_property
    def descendant_paths(self) -> dict[KeyPath, list[KeyPath]]:
        """For each path, itself and the paths below it."""
        descendants = defaultdict(list)
        for path in self.paths:
            for length in range(len(path) + 1):
                descendants[path[:length]].append(path)
        return descendants

    @cached_property
    def is_list_item(self) -> np.ndarray:
        return np.array([step.count("/") > 1 for step in self.steps])[self.step]

    @cached_property
    def is_table_row(self) -> np.ndarray:
        """Marks the objects that are in a list of several items."""
        return (self.value == NONE) & (self.siblings[0] > 1)

    @cached_property
    def row(self) -> np.ndarray:
        """Each node's index among the nodes of its path."""
        row = np.empty(len(self.parent), np.int32)
        for nodes in self.nodes_by_path.values():
            row[nodes] = np.arange(len(nodes), dtype=np.int32)
        return row

    @cached_property
    def value_codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}

    @cached_property
    def numeric_candidates(self) -> np.ndarray:
        """The codes of the values whose first character can start a number or a date."""
        first = np.array(self.values, "U1")
        return np.flatnonzero(np.strings.isdecimal(first) | np.isin(first, list("+-.")))

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each of `values` as a number or NaN, followed by a NaN for the index NONE."""
        return self._parse_values(parse_number)

    @cached_property
    def dates(self) -> np.ndarray:
        """Each of `values` as a date, in the layout of `numbers`."""
        return self._parse_values(parse_date)

    @cached_property
    def siblings(self) -> tuple[np.ndarray, np.ndarray]:
        """For each node, its sibling count (same parent and path) and its 1-based position among them."""
        order = np.concatenate(list(self.nodes_by_path.values()))
        group = np.where(self.parent == NONE, -1 - self.frame, self.parent)[order]
        source_path = self.source_path[order]
        group = group * (int(source_path.max()) + 1) + source_path
        count, position = np.empty_like(self.parent), np.empty_like(self.parent)
        position[order] = compute_run_positions(group) + 1
        count[order] = position[order] + compute_run_positions(group[::-1])[::-1]
        return count, position

    def filter_frames(self, kept: np.ndarray) -> Frames:
        """Return the frames selected by the mask `kept`, without their texts."""
        nodes = np.flatnonzero(kept[self.frame])
        parent = self.parent[nodes]
        used = sort_unique(np.concatenate([self.value[nodes], self.written[nodes], [NONE]]))[1:]
        code = np.full(len(self.values) + 1, NONE, np.int32)
        code[used] = np.arange(len(used))
        return Frames(
            list(compress(self.ids, kept.tolist())),
            self.has_text[kept],
            np.where(parent == NONE, NONE, parent - nodes + np.arange(len(nodes))),
            self.path[nodes],
            self.source_path[nodes],
            self.step[nodes],
            code[self.value[nodes]],
            code[self.written[nodes]],
            self.paths,
            self.steps,
            [self.values[value] for value in used.tolist()],
            self.unit,
            self.notation,
        )

    def split_by_frame(self, frame: np.ndarray) -> list[slice]:
        """Return each frame's slice of a sorted array of frame indices."""
        return split_sorted(frame, range(len(self) + 1))

    def get_ancestor_rows(self, path: KeyPath, levels: int) -> np.ndarray:
        """For each node at `path`, return the `row` of its ancestor `levels` levels up."""
        if (path, levels) not in self._ancestor_rows:
            nodes = self.nodes_by_path[path]
            for _ in range(levels):
                nodes = self.parent[nodes]
            self._ancestor_rows[path, levels] = self.row[nodes]
        return self._ancestor_rows[path, levels]

    def get_fact_rows(self, paths: Iterable[KeyPath]) -> np.ndarray:
        """Return the indices into `facts` of the facts at `paths`."""
        return np.concatenate([np.zeros(0, np.intp), *(self.facts_by_path[path] for path in paths)])

    def find_ancestors(self, nodes: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """For each node, return itself or its nearest ancestor that is in `mask`, or NONE."""
        ancestors = nodes.copy()
        while len(pending := np.flatnonzero((ancestors != NONE) & ~mask[ancestors])):
            ancestors[pending] = self.parent[ancestors[pending]]
        return ancestors

    def map_values(self, codes: np.ndarray, function: Callable[[str], Any], default: Any) -> np.ndarray:
        """Apply `function` to the text of each value code, once per distinct code. NONE gives `default`."""
        distinct, inverse = np.unique(codes, return_inverse=True)
        results = [default if code == NONE else function(self.values[code]) for code in distinct.tolist()]
        return np.array(results, type(default))[inverse]

    def get_pointers(self, nodes: Sequence[int] | np.ndarray) -> list[str]:
        """Return the JSON Pointer of each node within its frame."""
        ancestors = np.array(nodes, dtype=np.int64)
        steps = np.array(self.steps, dtype=object)
        result = np.full(len(ancestors), "", dtype=object)
        while len(pending := np.flatnonzero(ancestors != NONE)):
            result[pending] = steps[self.step[ancestors[pending]]] + result[pending]
            ancestors[pending] = self.parent[ancestors[pending]]
        return result.tolist()

    def _parse_values(self, parse: Callable[[str], float]) -> np.ndarray:
        parsed = np.full(len(self.values) + 1, np.nan)
        parsed[self.numeric_candidates] = [
            parse(self.values[value]) for value in self.numeric_candidates.tolist()
        ]
        return parsed

    def _match_pattern(self, pattern: str) -> np.ndarray:
        """Return the nodes that match a pointer pattern. A pattern that ends at a list matches its items."""
        segments = pattern.split("/")[1:]
        steps = [step.split("/")[1:] for step in self.steps]
        lengths = np.array([len(step) for step in steps])
        matched = np.where(self.parent == NONE, 0, NONE)  # the number of pattern segments consumed
        for consumed in range(len(segments)):
            pairs = (zip(segments[consumed:], step, strict=False) for step in steps)
            matches = np.array([all(segment in ("*", key) for segment, key in pair) for pair in pairs])
            reached = (self.parent != NONE) & (matched[self.parent] == consumed) & matches[self.step]
            matched[reached] = consumed + lengths[self.step[reached]]
        return np.flatnonzero(matched >= len(segments))
