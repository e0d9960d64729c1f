"""Finds problems in a corpus that would break training or inflate a test score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus.bags import PAIR_COLUMNS, TRIPLE_COLUMNS, compute_group_ids
from prrl.corpus.labels import (
    NULL_LIKE_ADVICE,
    SIMILAR_RELATIONS_ADVICE,
    find_null_like_relations,
    find_similar_relations,
)
from prrl.corpus.marking import format_excerpt
from prrl.corpus.pairs import find_shared_pair_rows
from prrl.corpus.schema import NULL_RELATION, ROLES, SCHEMA, Corpus, find_indices, list_relations
from prrl.corpus.spans import MISALIGNED, classify_spans
from prrl.utils.formatting import format_list, format_path

type Severity = Literal["error", "warning", "note"]

RARE_BELOW_ROWS = 10
LARGE_BAG_ROWS = 1_000


@dataclass(frozen=True)
class Finding:
    severity: Severity
    kind: str
    """A stable identifier, such as `duplicates`."""
    rows: int
    message: str
    example: str
    advice: str


def validate_corpus(corpus: Corpus, test: Corpus | None = None) -> list[Finding]:
    """Return the findings about a corpus and its test data, errors first."""
    findings = [
        *_check_usable(corpus),
        *_check_spans(corpus),
        *_check_duplicates(corpus),
        *_check_labels(corpus),
        *_check_bags(corpus),
    ]
    if test is not None:
        findings += [
            *_check_usable(test),
            *_check_spans(test),
            *_check_duplicates(test),
            *_check_test_data(corpus, test),
        ]
    return sorted(findings, key=lambda finding: ("error", "warning", "note").index(finding.severity))


def _check_usable(corpus: Corpus) -> Iterator[Finding]:
    for problem in corpus.rows["problem"].drop_null().unique().to_pylist():
        if problem.endswith("not in the sentence"):
            kind, advice = "bad-spans", "Give the entity's offsets, or spell its name as the sentence does."
        elif problem.endswith("no relation"):
            kind = "missing-values"
            advice = "Fill it in. pandas reads the label NA as a blank unless given keep_default_na=False."
        else:
            kind, advice = "missing-values", "Fill it in, or name its column with --column."
        rows = pc.equal(corpus.rows["problem"], problem).fill_null(False).to_numpy()
        message = f"cannot be used: {problem}"
        yield from _report_rows(
            corpus, rows, "error", kind, message, f"{advice} Such rows are not trained on."
        )


def _check_spans(corpus: Corpus) -> Iterator[Finding]:
    usable = corpus.usable
    yield from _report_rows(
        corpus,
        corpus.origins["repaired"].to_numpy() & usable,
        "warning",
        "repaired-spans",
        "had offsets that missed the entity, which was then found by its name",
        "If there are many, check what the offsets count.",
    )
    head, tail = (_get_spans(corpus.rows, role) for role in ROLES)
    text = corpus.rows["text"].combine_chunks()
    # With no name to match, only a span whose edges fall inside a word or on a space is misaligned.
    empty_names = pa.repeat(pa.scalar("", pa.large_string()), len(corpus))
    misaligned = (classify_spans(text, empty_names, head) == MISALIGNED) | (
        classify_spans(text, empty_names, tail) == MISALIGNED
    )
    yield from _report_rows(
        corpus,
        misaligned & usable,
        "warning",
        "ragged-spans",
        "have a span that starts or ends inside a word or on a space",
        "They are used as given. If there are many, check what the offsets count.",
    )
    yield from _report_rows(
        corpus,
        (np.maximum(head[:, 0], tail[:, 0]) < np.minimum(head[:, 1], tail[:, 1])) & usable,
        "note",
        "overlapping-spans",
        "have a head and a tail that overlap",
        "They are used. Check that the two are different things.",
    )


def _check_duplicates(corpus: Corpus) -> Iterator[Finding]:
    content = [name for name in SCHEMA.names if name not in ("id", "problem")]
    yield from _report_rows(
        corpus,
        _mark_repeats(compute_group_ids(corpus.rows, content)) & corpus.usable,
        "warning",
        "duplicates",
        "repeat an earlier row",
        "Each copy counts in training. Remove them unless that is intended.",
    )
    yield from _report_rows(
        corpus,
        _mark_repeats(compute_group_ids(corpus.rows, ["id"])),
        "warning",
        "repeated-ids",
        "have the id of an earlier row",
        "Judgments and answers are matched by id, so make the ids unique.",
    )


def _check_labels(corpus: Corpus) -> Iterator[Finding]:
    names, usable = list_relations(corpus.rows), corpus.usable
    labels = find_indices(corpus.rows["relation"], names)
    counts = np.bincount(labels[usable], minlength=len(names))
    similar, null_like = find_similar_relations(names), find_null_like_relations(names)
    rare = (counts > 0) & (counts < RARE_BELOW_ROWS) & (np.arange(len(names)) > 0)
    yield from _report_rows(
        corpus,
        rare[labels] & usable,
        "warning",
        "rare-relations",
        f"have a relation with under {RARE_BELOW_ROWS} rows: {_format_names(names, rare)}",
        "These are too rare to learn. Add sentences, or merge them into other relations.",
    )
    yield from _report_rows(
        corpus,
        np.isin(names, similar)[labels] & usable,
        "warning",
        "similar-relations",
        f"have relations that differ only in case or punctuation: {format_list(similar)}",
        SIMILAR_RELATIONS_ADVICE,
    )
    yield from _report_rows(
        corpus,
        np.isin(names, null_like)[labels] & usable,
        "note",
        "null-like-relations",
        f"have a label that is taken as a real relation: {format_list(null_like)}",
        NULL_LIKE_ADVICE,
    )
    if np.count_nonzero(counts) == 1:
        advice = "A classifier needs at least two classes. Add rows with another relation, or NA rows."
        yield from _report_rows(corpus, usable, "warning", "one-relation", "have the same label", advice)
    elif not counts[0]:
        advice = (
            "An extractor trained on them finds a relation everywhere. Add NA rows, or pass --null-relation."
        )
        yield from _report_rows(
            corpus, usable, "note", "no-null-relation", "have a relation; none is NA", advice
        )


def _check_bags(corpus: Corpus) -> Iterator[Finding]:
    usable = corpus.usable
    pairs, bags = compute_group_ids(corpus.rows, PAIR_COLUMNS), compute_group_ids(corpus.rows, TRIPLE_COLUMNS)
    null = pc.equal(corpus.rows["relation"], NULL_RELATION).to_numpy()
    relations = np.bincount(pairs, weights=~_mark_repeats(bags) & ~null)[pairs]
    yield from _report_rows(
        corpus,
        null & (relations > 0) & usable,
        "note",
        "null-and-related",
        "have no relation, though other rows give their pair one",
        "That is normal if sentences were labelled one by one. A knowledge base should not do it.",
    )
    yield from _report_rows(
        corpus,
        ~null & (relations > 1) & usable,
        "note",
        "several-relations",
        "are about a pair that has several relations",
        "Nothing is needed: each relation of a pair has a separate bag.",
    )
    yield from _report_rows(
        corpus,
        (np.bincount(bags)[bags] > LARGE_BAG_ROWS) & usable,
        "note",
        "large-bags",
        f"are in a bag of over {LARGE_BAG_ROWS:,} sentences",
        "Most sentences of such a bag seldom state its fact. Check that the ids are not placeholders.",
    )


def _check_test_data(corpus: Corpus, test: Corpus) -> Iterator[Finding]:
    yield from _report_rows(
        test,
        find_shared_pair_rows(test, corpus),
        "error",
        "shared-pairs",
        "of the test data are about an entity pair that the training data also has",
        "A model can memorise these pairs. Split the data by entity pair.",
    )
    names = list_relations(test.rows)
    unseen = ~np.isin(names, list_relations(corpus.rows))
    yield from _report_rows(
        test,
        unseen[find_indices(test.rows["relation"], names)],
        "warning",
        "unseen-relations",
        f"of the test data have a relation that the training data lacks: {_format_names(names, unseen)}",
        "No model can predict these. Check their spelling, or move some to the training data.",
    )


def _report_rows(
    corpus: Corpus, rows: np.ndarray, severity: Severity, kind: str, predicate: str, advice: str
) -> Iterator[Finding]:
    """Yield a finding if the mask `rows` selects any. The first is its example."""
    if count := int(rows.sum()):
        message = f"{count:,} of {len(corpus):,} rows {predicate}"
        yield Finding(severity, kind, count, message, _format_example(corpus, int(rows.argmax())), advice)


def _format_example(corpus: Corpus, row: int) -> str:
    values = corpus.rows.slice(row, 1).to_pylist()[0]
    fact = ", ".join(values[name][:80] for name in ("head_name", "relation", "tail_name"))
    return " ".join(f"{format_path(corpus.describe_origin(row))} ({fact}): {format_excerpt(values)}".split())


def _get_spans(rows: pa.Table, role: str) -> np.ndarray:
    return np.stack([rows[f"{role}_start"], rows[f"{role}_end"]], axis=1).astype(np.int64)


def _mark_repeats(groups: np.ndarray) -> np.ndarray:
    """Mark each row whose group occurred earlier. `groups` are numbered in order of first appearance."""
    return groups <= np.maximum.accumulate(np.concatenate([[-1], groups[:-1]]))


def _format_names(names: list[str], mask: np.ndarray) -> str:
    return format_list([names[index] for index in np.flatnonzero(mask)])
