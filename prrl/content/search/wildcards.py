"""Merging of rare keys into wildcards, so that paths with little data are searched together."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from prrl.content.columns import create_code_table, encode_values
from prrl.content.frames.graph import Frames
from prrl.content.rules.patterns import ANY_KEY

_MIN_FRAMES, _MIN_FRAME_FRACTION = 5, 0.01
_MAX_PARENT_FRACTION = 0.1
_MIN_RARE_KEYS = 3


def merge_rare_keys(frames: Frames) -> Frames:
    """Return `frames` with `ANY_KEY` in the paths in place of the rare keys of each object that has several.

    A key is rare if few frames have it, both overall and among the frames that have its parent.
    """
    counts = frames.path_frame_counts.tolist()
    limit = max(_MIN_FRAMES, _MIN_FRAME_FRACTION * len(frames))
    merged: dict[Any, Any] = {(): ()}
    parent_counts: Counter[Any] = Counter({(): len(frames)})
    for depth in range(1, max(map(len, frames.paths)) + 1):
        level = [
            (path, count) for path, count in zip(frames.paths, counts, strict=True) if len(path) == depth
        ]
        key_counts: dict[Any, Counter[str]] = defaultdict(Counter)
        for path, count in level:
            key_counts[merged[path[:-1]]][path[-1]] += count
        rare = {
            parent: {
                k for k, n in keys.items() if n < limit and n <= _MAX_PARENT_FRACTION * parent_counts[parent]
            }
            for parent, keys in key_counts.items()
        }
        for path, count in level:
            parent = merged[path[:-1]]
            is_rare = path[-1] in rare[parent] and len(rare[parent]) >= _MIN_RARE_KEYS
            merged[path] = (*parent, ANY_KEY if is_rare else path[-1])
            parent_counts[merged[path]] += count
    codes = create_code_table()
    path_codes = encode_values(map(merged.__getitem__, frames.paths), codes)
    return replace(frames, path=path_codes[frames.path], paths=list(codes))
