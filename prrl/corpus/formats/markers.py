"""Entities that are marked inside the text: `<e1>Ann</e1>` or `[E1]Ann[/E1]`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus.columns import ColumnMap, is_same_name
from prrl.corpus.formats.base import Record
from prrl.io.values import to_table, to_text

READING = "markers"
_MARKER = re.compile(r"[<\[](/?[eE][12])[>\]]")
_DIRECTION = re.compile(r"\s*\(\s*(e[12])\s*,\s*e[12]\s*\)\s*$")


def has_markers(sample: ColumnMap) -> bool:
    """Return whether most texts mark both entities."""
    counts = pc.count_substring_regex(to_text(sample["text"]).drop_null(), _MARKER.pattern).to_numpy()
    return 2 * (counts >= 4).sum() > len(counts)


def parse_markers(text: str, label: str | None, head_name: str | None = None) -> Record:
    """Remove the markers and return their spans. e1 is the head, unless `label` or `head_name` says e2.

    >>> list(parse_markers("[E1] Rain [/E1] from <e2>clouds</e2>", "Cause(e2,e1)").values())
    ['Rain from clouds', 'Cause', 10, 16, 0, 4]
    """
    sentence, *parts = _MARKER.split(text)
    offsets = {}
    for marker, following in zip(parts[::2], parts[1::2], strict=True):
        # Spaces just inside a marker separate it from the entity, and are not part of the text.
        if marker.startswith("/"):
            sentence = sentence.rstrip(" ")
        else:
            following = following.lstrip(" ")
        offsets[marker.lower()] = len(sentence)
        sentence += following
    spans = [(offsets.get(marker), offsets.get(f"/{marker}")) for marker in ("e1", "e2")]
    if label and (direction := _DIRECTION.search(label)):
        label = label[: direction.start()]
        spans = spans[::-1] if direction[1] == "e2" else spans
    elif head_name:
        spans.sort(key=lambda span: not is_same_name(sentence[slice(*span)], head_name))
    head, tail = spans
    keys = "sentence", "relation", "head_start", "head_end", "tail_start", "tail_end"
    return dict(zip(keys, (sentence, label, *head, *tail), strict=True))


def apply_markers(columns: ColumnMap) -> ColumnMap:
    """Return columns with plain text and character offsets."""
    texts, labels, heads = (
        to_text(columns[part]).fill_null("").to_pylist() for part in ("text", "relation", "head")
    )
    parsed = to_table(list(map(parse_markers, texts, labels, heads, strict=True)))
    parts = {part: columns[part] for part in columns.names if not part.endswith("_span")}
    parts |= dict(zip(["text", *parsed.column_names[1:]], parsed.columns, strict=True))
    return ColumnMap(pa.table(parts), {part: part for part in parts})
