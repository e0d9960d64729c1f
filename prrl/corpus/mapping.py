"""Maps records that hold one entity pair each onto the corpus schema."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus.columns import ColumnMap
from prrl.corpus.formats import markers
from prrl.corpus.offsets import read_offsets, to_character_spans
from prrl.corpus.schema import NULL_RELATION, ROLES, SCHEMA
from prrl.corpus.spans import normalize_text, repair_spans
from prrl.io.values import TEXT, is_list, parse_list, to_labels, to_text, to_values


def map_records(
    columns: ColumnMap, reading: str, ids: pa.Array, labelled: bool
) -> tuple[pa.Table, np.ndarray]:
    """Return the corpus rows, and for each whether a span that the record gave was repaired."""
    if reading == markers.READING:
        columns, reading = markers.apply_markers(columns), "characters"
    text, original_spans = read_text_and_spans(columns, reading)
    names = [read_names(columns, role) for role in ROLES]
    text, original_spans = normalize_text(text, names[0], names[1], original_spans)
    spans = repair_spans(text, names[0], names[1], original_spans)
    relation = to_labels(columns["relation"])
    rows = {"id": ids, "text": text, "relation": relation.fill_null(NULL_RELATION)}
    problems = {"it has no text": pc.or_(pc.equal(text, ""), pc.utf8_is_space(text))}
    for index, role in enumerate(ROLES):
        name = _fill_missing_names(names[index], text, spans[:, index])
        rows[f"{role}_id"] = pc.coalesce(to_labels(columns[f"{role}_id"]), name)
        rows[f"{role}_name"] = name
        rows[f"{role}_start"], rows[f"{role}_end"] = spans[:, index].T
        problems[f"it has no {role}"] = pc.equal(name, "")
        problems[f"the {role} is not in the sentence"] = pa.array(spans[:, index, 0] < 0)
    if labelled:
        problems["it has no relation"] = relation.is_null()
    rows["problem"] = pc.case_when(pc.make_struct(*problems.values()), *problems)
    has_offsets = np.array([f"{role}_span" in columns or f"{role}_start" in columns for role in ROLES])
    repaired = (spans != original_spans).any(axis=2) & (spans[..., 0] >= 0) & has_offsets
    return pa.table(rows).cast(SCHEMA), repaired.any(axis=1)


def read_text_and_spans(columns: ColumnMap, reading: str) -> tuple[pa.LargeStringArray, np.ndarray]:
    column = columns["tokens" if "tokens" in columns else "text"]
    tokens = _read_token_lists(column) if "tokens" in columns or is_list(column.type) else None
    text = (
        to_text(column).combine_chunks() if tokens is None else pc.binary_join(tokens, pa.scalar(" ", TEXT))
    )
    text = text.fill_null("")
    return text, to_character_spans(read_offsets(columns), reading, text, tokens)


def read_names(columns: ColumnMap, role: str) -> pa.LargeStringArray:
    return to_labels(columns[role]).combine_chunks().fill_null("")


def _read_token_lists(column: pa.ChunkedArray) -> pa.Array:
    if is_list(column.type) and column.type.value_type in (pa.string(), TEXT):
        lists = column.combine_chunks().cast(pa.list_(TEXT))
        if not lists.flatten().null_count:
            return lists
    return pa.array(map(_parse_tokens, to_values(column)), pa.list_(TEXT))


def _parse_tokens(cell: object) -> list[str]:
    if (tokens := parse_list(cell)) is None:
        return cell.split(" ") if isinstance(cell, str) else []
    return ["" if token is None else str(token) for token in tokens]


def _fill_missing_names(names: pa.LargeStringArray, text: pa.LargeStringArray, spans: np.ndarray) -> pa.Array:
    """Name an entity that has only a span by the text in that span."""
    missing = pc.equal(names, "")
    rows = zip(text.filter(missing).to_pylist(), spans[np.asarray(missing)].tolist(), strict=True)
    mentions = pa.array([sentence[start:end] for sentence, (start, end) in rows], TEXT)
    return pc.replace_with_mask(names, missing, to_labels(mentions).combine_chunks().fill_null(""))
