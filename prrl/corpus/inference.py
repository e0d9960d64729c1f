"""Infers, from a sample of a source's records, which columns to read and what the offsets count."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from prrl.corpus.bags import compute_group_ids
from prrl.corpus.columns import (
    CORPUS_ALIASES,
    NUMBER,
    ColumnMap,
    describe_columns,
    find_columns,
    is_same_name,
    matches_all,
)
from prrl.corpus.config import ReadConfig
from prrl.corpus.formats import markers
from prrl.corpus.mapping import map_records, read_names, read_text_and_spans
from prrl.corpus.offsets import READINGS
from prrl.corpus.schema import ROLES
from prrl.corpus.spans import EXACT, OTHER_MENTION, classify_spans
from prrl.io.values import is_list, to_labels
from prrl.utils.errors import InputError

# Without names, another reading replaces the default only if it aligns this many more of the spans.
_MIN_ALIGNMENT_GAIN = 0.1


def infer_columns(sample: pa.Table, config: ReadConfig, labelled: bool) -> tuple[dict[str, str], str]:
    """Return the column of each part, and the reading of the offsets.

    Raises:
        InputError: If a required part has no column, or the sample fits two columns or readings equally.
    """
    requested = config.columns.model_dump(exclude_none=True)
    columns = find_columns(sample, CORPUS_ALIASES, requested)
    names = columns.names
    for part in "text", *ROLES, *["relation"] * labelled:
        if alternatives := columns.alternatives.get(part):
            names[part] = _choose_column(columns, part, alternatives)
    has_offsets = {
        role: f"{role}_span" in names or {f"{role}_start", f"{role}_end"} <= names.keys() for role in ROLES
    }
    is_marked = not any(has_offsets.values()) and markers.has_markers(columns)
    present = {"text": "tokens" in names, **{role: is_marked or has_offsets[role] for role in ROLES}}
    for part, is_present in (present | {"relation": not labelled}).items():
        if not is_present and part not in names:
            require_columns(requested, [names], sample)
            raise columns.build_missing_error(part, None)
    if is_marked:
        names.pop("tokens", None)
        return names | {f"{role}_span": names["text"] for role in ROLES}, markers.READING
    reading: str = config.spans
    if reading == "auto":
        reading, _ = _infer_reading(columns)
        if _is_tacred(columns) and reading == "tokens-inclusive":
            reading = _infer_tacred_reading(columns)
    return _select_text_column(columns, reading).names, reading


def require_columns(requested: Mapping[str, str], sources: list[dict[str, str]], sample: pa.Table) -> None:
    """Raise an InputError unless each requested column is used by one of the sources."""
    for part, name in requested.items():
        if not any(is_same_name(names.get(part, ""), name) for names in sources):
            raise InputError(
                f"there is no column {name!r} to read the {part} from. {describe_columns(sample)}"
            )


def _choose_column(columns: ColumnMap, part: str, alternatives: list[str]) -> str:
    preferred = columns.names[part]
    if part in ROLES:  # `h.name` and `head_mention` describe the same entity, unlike `head` and `subject`
        alternatives = [
            name for name in alternatives if name.strip()[0].lower() != preferred.strip()[0].lower()
        ]
    candidates = [preferred, *(name for name in alternatives if not _is_redundant(columns, part, name))]
    if part != "relation" and len(candidates) > 1:
        scores = [
            _score_columns(ColumnMap(columns.table, columns.names | {part: name})) for name in candidates
        ]
        if max(scores) == (0, 0):
            return preferred
        candidates = [name for name, score in zip(candidates, scores, strict=True) if score == max(scores)]
    first, *others = candidates
    others = [name for name in others if not is_same_name(name, "context")]
    if others and not is_same_name(first, "relation"):
        raise InputError(
            f"{first!r} and {others[0]!r} could both hold the {part}; choose with --column {part}=NAME"
        )
    return first


def _is_redundant(columns: ColumnMap, part: str, other: str) -> bool:
    """Return whether column `other` is empty, copies the part's column, or only renames its relations."""
    labels = pa.table({"preferred": to_labels(columns[part]), "other": to_labels(columns.table[other])})
    if labels["other"].null_count == len(labels) or labels["preferred"].equals(labels["other"]):
        return True
    first, second = (compute_group_ids(labels.drop_null(), [name]) for name in labels.column_names)
    # In a small sample, two unrelated columns of names may be one-to-one by chance.
    is_conclusive = len(first) > 2 * len(set(first)) or matches_all(labels["other"], NUMBER)
    return part == "relation" and is_conclusive and np.array_equal(first, second)


def _score_columns(columns: ColumnMap) -> tuple[int, int]:
    """Return the number of spans that hold their names, and the number of usable rows."""
    reading, match_count = _infer_reading(columns)
    ids = pa.repeat("", len(columns.table))
    rows, _ = map_records(_select_text_column(columns, reading), reading, ids, labelled=False)
    return match_count, rows["problem"].null_count


def _infer_reading(columns: ColumnMap) -> tuple[str, int]:
    """Return the reading under which most spans hold their names, and that count."""
    default = "tokens-inclusive" if _is_tacred(columns) else "tokens"
    if "text" in columns and not is_list(columns["text"].type):
        default = "characters"
    kinds = {reading: _classify_reading(columns, reading) for reading in dict.fromkeys([default, *READINGS])}
    best = max(kinds, key=lambda reading: np.sum(kinds[reading] == EXACT))
    if not (match_count := int(np.sum(kinds[best] == EXACT))):
        aligned = {reading: np.mean(kinds[reading] == OTHER_MENTION) for reading in kinds}
        aligned[default] += _MIN_ALIGNMENT_GAIN
        best = max(aligned, key=aligned.__getitem__)
    return best, match_count


def _is_tacred(columns: ColumnMap) -> bool:
    return columns.names.get("head_start") == "subj_start"


def _infer_tacred_reading(columns: ColumnMap) -> str:
    """TACRED has no names. Its ends are inclusive as published, and exclusive on the Hugging Face Hub."""
    columns = _select_text_column(columns, "tokens")
    if np.any(_classify_reading(columns, "tokens-inclusive") == EXACT):
        return "tokens-inclusive"
    # Under the wrong reading, a one-token span is empty, or a span runs past the end or into punctuation.
    text, spans = read_text_and_spans(columns, "tokens-inclusive")
    is_valid, is_valid_exclusive = spans[..., 0] >= 0, read_text_and_spans(columns, "tokens")[1][..., 0] >= 0
    rows = zip(text.to_pylist(), spans, strict=True)
    punctuation_count = sum(
        sentence[:end].endswith((" .", " ,")) for sentence, row in rows for _, end in row if end > 0
    )
    inclusive_votes = np.sum(is_valid & ~is_valid_exclusive)
    exclusive_votes = np.sum(is_valid_exclusive & ~is_valid) + punctuation_count // 2  # a name may end in "."
    if inclusive_votes != exclusive_votes:
        return "tokens-inclusive" if inclusive_votes > exclusive_votes else "tokens"
    raise InputError(
        "the offsets do not show whether `subj_end` is the entity's last token or the next one; "
        "pass --spans tokens-inclusive (TACRED as published) or --spans tokens (as on the Hugging Face Hub)"
    )


def _classify_reading(columns: ColumnMap, reading: str) -> np.ndarray:
    text, spans = read_text_and_spans(_select_text_column(columns, reading), reading)
    return np.array(
        [classify_spans(text, read_names(columns, role), spans[:, i]) for i, role in enumerate(ROLES)]
    )


def _select_text_column(columns: ColumnMap, reading: str) -> ColumnMap:
    """Of a text and a list of its tokens, keep the one that the offsets refer to."""
    if "text" not in columns or "tokens" not in columns:
        return columns
    unused = "text" if reading.startswith("tokens") else "tokens"
    return ColumnMap(columns.table, {part: name for part, name in columns.names.items() if part != unused})
