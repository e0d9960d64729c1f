"""Divides a file into splits, which workers read independently. Splits depend on the file alone."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

from prrl.io.files import COMPRESSION_SUFFIXES, FilePath, open_bytes
from prrl.io.json_records import has_record_per_line, read_json_range
from prrl.io.line_blocks import BLOCK_BYTES
from prrl.io.records import Container, RecordBlock, open_parquet, read_prefix, read_row_groups
from prrl.io.values import BATCH_ROWS

type Split = Callable[[], Iterable[RecordBlock]]  # picklable

_MAX_BYTE_RANGES = 1024  # each boundary costs the driver one read
_LINE_END_SEARCH_BYTES = 1 << 16


def split_file(path: FilePath, container: str, size: int | None = None) -> list[Split]:
    """Return the row groups of Parquet, ranges of about `size` bytes of plain JSON Lines, or no splits."""
    if container == Container.PARQUET and not _is_compressed(path):
        return _split_row_groups(path)
    if (
        container == Container.JSON_LINES
        and not _is_compressed(path)
        and has_record_per_line(read_prefix(path))
    ):
        ranges, schema_cache = _find_byte_ranges(path, size or BLOCK_BYTES), list[Any]()
        return [partial(read_json_range, path, bounds, schema_cache) for bounds in ranges]
    return []


def _is_compressed(path: FilePath) -> bool:
    return os.fspath(path).endswith(COMPRESSION_SUFFIXES)


def _find_byte_ranges(path: FilePath, min_step: int) -> list[tuple[int, int]]:
    """Return ranges of whole lines that cover the file."""
    with open_bytes(path) as file:
        starts, size = [0], file.size()
        step = min_step * -(-size // (min_step * _MAX_BYTE_RANGES))
        for offset in range(step, size, step):
            # Searching backwards keeps a range near a whole number of blocks.
            window_start = max(starts[-1], offset - _LINE_END_SEARCH_BYTES)
            if length := file.read_at(offset - window_start, window_start).rfind(b"\n") + 1:
                starts.append(window_start + length)
    return list(pairwise([*starts, size]))


def _split_row_groups(path: FilePath) -> list[Split]:
    """Join consecutive row groups until they fill a block."""
    with open_parquet(path) as file:
        sizes = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
    splits: list[Split] = []
    groups, first_record, row_count = list[int](), 1, 0
    for index, size in enumerate(sizes):
        groups.append(index)
        row_count += size
        if row_count >= BATCH_ROWS or (row_count and index == len(sizes) - 1):
            splits.append(partial(read_row_groups, path, groups, first_record))
            groups, first_record, row_count = [], first_record + row_count, 0
    return splits
