"""Marks a row's entities in its text, for display."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from prrl.corpus.schema import ROLES

_MAX_SEGMENT_CHARACTERS = 400
_EXCERPT_CHARACTERS = 160


class TextSegment(NamedTuple):
    text: str
    role: str  # "head", "tail" or ""


def mark_entities(row: Mapping[str, Any]) -> list[TextSegment]:
    """Split the text offset the entities. If they overlap, the shorter is marked. Long segments are elided.

    >>> row = {"text": "Duke Al won", "head_start": 0, "head_end": 7, "tail_start": 0, "tail_end": 4}
    >>> list(map(tuple, mark_entities(row)))
    [('Duke', 'tail'), (' Al', 'head'), (' won', '')]
    """
    text = row["text"]
    spans = sorted(
        ((row[f"{role}_start"], row[f"{role}_end"], role) for role in ROLES),
        key=lambda s: s[1] - s[0],
    )
    segments = []
    for start, end in pairwise(
        sorted({0, len(text), *(max(edge, 0) for span in spans for edge in span[:2])})
    ):
        segment = text[start:end]
        if len(segment) > _MAX_SEGMENT_CHARACTERS:
            segment = (
                f"{segment[: _MAX_SEGMENT_CHARACTERS // 2]} … {segment[-_MAX_SEGMENT_CHARACTERS // 2 :]}"
            )
        segments.append(
            TextSegment(segment, next((role for first, last, role in spans if first <= start < last), ""))
        )
    return segments


def format_excerpt(row: Mapping[str, Any]) -> str:
    """Return the text around the first entity, with brackets that show both spans even where they overlap."""
    text = row["text"]
    edges = [(row[f"{role}_{edge}"], mark) for role in ROLES for edge, mark in (("start", "["), ("end", "]"))]
    marked = sorted((edge for edge in edges if edge[0] >= 0), reverse=True)
    for offset, mark in marked:
        text = text[:offset] + mark + text[offset:]
    start = max(marked[-1][0] - _EXCERPT_CHARACTERS // 4, 0) if marked else 0
    end = start + _EXCERPT_CHARACTERS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
