"""Finds the labels that mean no relation, labels that may be misspelt, and gold labels."""

from collections import Counter
from itertools import chain

import numpy as np
import pyarrow as pa

from prrl.corpus.columns import normalize_name
from prrl.corpus.schema import NULL_RELATION, Corpus
from prrl.io.values import parse_list, to_array, to_labels, to_values

ANNOTATED_RELATIONS_FIELD = "anno_relation_list"
SIMILAR_RELATIONS_ADVICE = "They count as different relations. If they are the same, spell them alike."
NULL_LIKE_ADVICE = "If it means no relation, pass it as --null-relation."

_NULL_NAMES = "na", "norelation", "none"
# In a corpus that has one of the names above, these may be real relations.
_WEAK_NULL_NAMES = "other", "false"
_NEGATIVE_CLASSES = {"0", "0.0", "-1", "no", "neg", "negative"}
_POSITIVE_CLASSES = {"1", "1.0", "+1", "yes", "pos", "positive"}


def find_null_labels(labels: list[str], requested: str | None) -> list[str]:
    """Return those of a source's distinct labels that mean no relation.

    >>> find_null_labels(["1", "0"], None), find_null_labels(["1", "0", "2"], None)
    (['0'], [])
    """
    if requested is not None:
        return [label for label in labels if label in (requested, NULL_RELATION)]
    classes = {label.lower() for label in labels}
    if len(classes) <= 2 and classes <= _NEGATIVE_CLASSES | _POSITIVE_CLASSES:
        return [label for label in labels if label.lower() in _NEGATIVE_CLASSES]
    null_labels = [label for label in labels if normalize_name(label) in _NULL_NAMES]
    return null_labels or [label for label in labels if normalize_name(label) in _WEAK_NULL_NAMES]


def find_similar_relations(relations: list[str]) -> list[str]:
    """Return the relations that differ from another only in case or punctuation."""
    counts = Counter(map(normalize_name, relations))
    return [name for name in relations if counts[normalize_name(name)] > 1]


def find_null_like_relations(relations: list[str]) -> list[str]:
    """Return the real relations whose names suggest that they mean no relation."""
    suspects = {*_NULL_NAMES, *_WEAK_NULL_NAMES, *_NEGATIVE_CLASSES}
    return [name for name in relations if name != NULL_RELATION and normalize_name(name) in suspects]


def list_gold_labels(corpus: Corpus, mask: np.ndarray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """List the labels to evaluate against: a row's `anno_relation_list` if it has one, or else its relation.

    Args:
        corpus: Test data, such as the manually annotated NYT10m.
        mask: The rows to evaluate.

    Returns:
        For each label the index of its row among the masked rows, and the labels. A row may have any number.
    """
    relations = corpus.rows["relation"].filter(mask)
    if ANNOTATED_RELATIONS_FIELD not in corpus.fields.column_names:
        return np.arange(len(relations)), relations
    cells = to_values(corpus.fields[ANNOTATED_RELATIONS_FIELD].filter(mask))
    lists = list(map(_list_row_labels, cells, relations.to_pylist(), strict=True))
    labels = to_labels(to_array(list(chain.from_iterable(lists)))).fill_null(NULL_RELATION).to_pylist()
    null_names = {name for source in corpus.sources for name in source.null_names}
    labels = [NULL_RELATION if n in null_names or normalize_name(n) in _NULL_NAMES else n for n in labels]
    return np.repeat(np.arange(len(lists)), list(map(len, lists))), pa.chunked_array([labels], pa.string())


def _list_row_labels(cell: object, relation: str) -> list[object]:
    labels = parse_list(cell)
    return [cell or relation] if labels is None else labels
