"""Converts the offsets that records give, in any unit, to character spans."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus import ragged
from prrl.corpus.columns import ColumnMap
from prrl.corpus.schema import ROLES
from prrl.io.values import is_list, to_text, to_values

READINGS = "characters", "characters-inclusive", "tokens", "tokens-inclusive"
_NUMBER = r"^\d{1,9}(\.\d*)?([eE]\+?0?\d)?$"
_MAX_OFFSET = 10**9


def read_offsets(columns: ColumnMap) -> np.ndarray:
    """Return the offsets as written, with shape (rows, 2, 2) and -1 for anything but a number."""
    offsets = []
    for role in ROLES:
        if f"{role}_span" in columns and f"{role}_start" not in columns:
            offsets += _parse_spans(columns[f"{role}_span"])
        else:
            offsets += [_parse_integers(columns[f"{role}_start"]), _parse_integers(columns[f"{role}_end"])]
    return np.stack(offsets, axis=1).reshape(-1, 2, 2)


def to_character_spans(
    offsets: np.ndarray, reading: str, text: pa.Array, tokens: pa.Array | None
) -> np.ndarray:
    """Convert `offsets`. `text` is `tokens` joined by spaces; without `tokens`, it is split at spaces."""
    spans = offsets.copy()
    spans[..., 1] += reading.endswith("inclusive")
    if reading.startswith("characters"):
        return spans
    tokens = pc.split_pattern(text, " ") if tokens is None else tokens
    counts = pc.list_value_length(tokens).fill_null(0).to_numpy()
    first_tokens = ragged.compute_offsets(counts)[:-1, None, None]
    token_starts = ragged.compute_offsets(pc.utf8_length(tokens.flatten()).to_numpy() + 1)
    starts, ends = spans[..., :1], spans[..., 1:]
    valid = (starts >= 0) & (starts < ends) & (ends <= counts[:, None, None])
    return np.where(
        valid, token_starts[first_tokens + spans * valid] - token_starts[first_tokens] - [0, 1], -1
    )


def _parse_integers(column: pa.ChunkedArray | pa.Array) -> np.ndarray:
    if not pa.types.is_signed_integer(column.type):
        text = pc.utf8_trim_whitespace(to_text(column))
        column = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(pa.float64())
    return np.clip(np.asarray(column.fill_null(-1), np.int64), -1, _MAX_OFFSET)


def _parse_spans(column: pa.ChunkedArray) -> list[np.ndarray]:
    """Return the first and the last number of each cell."""
    if not is_list(column.type):
        column = pa.chunked_array([list(map(_find_numbers, to_values(column)))], pa.list_(pa.string()))
    counts = pc.list_value_length(column).fill_null(0).to_numpy()
    bounds = ragged.compute_offsets(counts)
    numbers = np.append(_parse_integers(pc.list_flatten(column)), -1)
    return [np.where(counts > 0, numbers[indices], -1) for indices in (bounds[:-1], bounds[1:] - 1)]


def _find_numbers(span: Any) -> list[str]:
    """
    >>> _find_numbers("[3, 5]"), _find_numbers("3-5"), _find_numbers([-1, -1.0])
    (['3', '5'], ['3', '5'], ['-1', '-1.0'])
    """
    return re.findall(r"(?<!\d)-?[\d.]+", str(span))
