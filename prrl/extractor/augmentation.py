"""Generates training rows that distant supervision lacks.

A corpus rarely has a pair whose sentence denies the fact, a reversed pair, or an unknown name, so a model can
fit it from the names alone. The generated rows differ from real ones in only that respect.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pyarrow as pa

from prrl.corpus.bags import PAIR_COLUMNS, group_bags
from prrl.corpus.schema import NULL_RELATION, SCHEMA, SPAN_COLUMNS, find_indices, list_relations
from prrl.corpus.sharding import ShardedTable
from prrl.extractor.clauses import Clause, affirm_clause, hypothesize_clause, negate_clause
from prrl.extractor.config import TrainConfig
from prrl.judge.candidates import build_name_hypotheses, split_relation_name
from prrl.utils.random import derive_key, draw_uniform, mix_key

_SOURCE_ROWS = 20_000  # the most rows that the driver fetches
_MIN_EDITED_ROWS, _MAX_EDITED_ROWS = 400, 30_000
_ROWS_PER_HYPOTHESIS, _ROWS_PER_NEW_RELATION = 10, 100
_FEW_FACTS = 20  # with more, the corpus shows a relation's direction, which its name may not
_MIN_MIRRORED_FRACTION = 0.02
_SYMMETRIC_WORDS = {
    "adjacent", "associated", "border", "borders", "colleague", "friend", "interacts", "married", "partner",
    "related", "relative", "sibling", "siblings", "similar", "spouse", "synonym",
}  # fmt: skip
_SYLLABLES = [a + b + c for a in "bdfghjklmnprstvwz" for b in "aeiou" for c in ("", "", "l", "n", "r", "s")]

type Example = tuple[Clause, str]  # with its relation
type SwappedLabels = Mapping[str, str | None]  # by relation; None if its direction is uncertain


def generate_rows(
    rows: ShardedTable, confidence: np.ndarray | None, hypotheses: Mapping[str, str], config: TrainConfig
) -> pa.Table:
    """Generate rows of the corpus schema, each about a new entity pair.

    Args:
        rows: The training rows.
        confidence: For each row, the probability that its label is correct, if it is known.
        hypotheses: Templates of some relations, which need not occur in `rows`.
        config: Provides the seed. With a `generated_fraction` of 0, only `hypotheses` generate rows.

    Returns:
        Sentences that state a relation, and negated, hypothetical and reversed ones with the null relation.
    """
    if not config.generated_fraction and not hypotheses:
        return SCHEMA.empty_table()
    rng, keys = Random(config.seed), rows.group_keys
    relations = list(dict.fromkeys([*list_relations(keys), *sorted(hypotheses)]))
    labels, bags = find_indices(keys["relation"], relations), group_bags(keys)
    facts = bags.first_rows[labels[bags.first_rows] > 0]
    fact_counts = np.bincount(labels[facts], minlength=len(relations))

    heads, tails = (keys[name].to_numpy() for name in PAIR_COLUMNS)
    pairs, reversed_pairs = mix_key(heads, tails), mix_key(tails, heads)
    is_mirrored = np.isin(mix_key(reversed_pairs, labels)[facts], mix_key(pairs, labels)[facts])
    mirrored_counts = np.bincount(labels[facts], is_mirrored & (heads != tails)[facts], len(relations))
    swapped_labels = {
        relation: _choose_swapped_label(relation, mirrored, int(total))
        for relation, mirrored, total in zip(relations, mirrored_counts, fact_counts, strict=True)
    }

    # A reversed pair with a fact of another relation is no counterexample.
    is_directed = np.array([label == NULL_RELATION for label in swapped_labels.values()])
    is_source = (labels > 0) & ~(np.isin(reversed_pairs, pairs[facts]) & is_directed[labels])
    weights = is_source * (1 if confidence is None else confidence * (confidence >= 0.5))
    # A relation's facts are equally likely, and its total weight is the square root of their number.
    weights = weights / bags.sizes[bags.bag_of_row] / np.sqrt(fact_counts[labels].clip(1))
    sources = _fetch_sources(rows, weights, config.seed)

    examples: list[Example] = []
    if config.generated_fraction:
        row_count = int(np.clip(config.generated_fraction * len(rows), _MIN_EDITED_ROWS, _MAX_EDITED_ROWS))
        examples += islice(_edit_sentences(sources, swapped_labels, rng), row_count)
    mentions = defaultdict(list)
    for clause, relation in sources:
        mentions[relation].append(clause.mentions)
    for relation, fact_count in zip(relations[1:], fact_counts[1:], strict=True):
        if relation in hypotheses:
            templates = [hypotheses[relation]]
        elif not (config.generated_fraction and fact_count < _FEW_FACTS):
            continue
        else:
            templates = build_name_hypotheses(relation)
        generated = _fill_hypotheses(relation, templates, mentions[relation], swapped_labels, rng)
        examples += islice(generated, _ROWS_PER_HYPOTHESIS if fact_count else _ROWS_PER_NEW_RELATION)
    return _build_table(examples)


def append_rows(rows: ShardedTable, generated: pa.Table | None) -> ShardedTable:
    """Return `rows` followed by `generated`, which joins the last partition."""
    if not generated:
        return rows
    tables = [generated[:0]] * (len(rows.partitions) - 1) + [generated]
    return ShardedTable(rows.partitions.derive_group(_concatenate_tables, zip(tables)))


def _choose_swapped_label(relation: str, mirrored_count: int, fact_count: int) -> str | None:
    """Return the label of a fact with swapped arguments, or None if the relation may be symmetric."""
    words = split_relation_name(relation)
    if mirrored_count > max(fact_count / 2, 2) or " ".join(words) in _SYMMETRIC_WORDS:
        return relation
    if mirrored_count > _MIN_MIRRORED_FRACTION * fact_count or _SYMMETRIC_WORDS.intersection(words):
        return None
    return NULL_RELATION


def _concatenate_tables(first: pa.Table, second: pa.Table) -> pa.Table:
    return pa.concat_tables([first, second], promote_options="default")


def _fetch_sources(rows: ShardedTable, weights: np.ndarray, seed: int) -> dict[Example, float]:
    """Fetch a uniform sample of the rows with positive `weights` from the workers."""
    candidates = np.flatnonzero(weights)
    priorities = draw_uniform(derive_key(seed, "sources"), candidates)
    sample = np.sort(candidates[np.argsort(priorities)[:_SOURCE_ROWS]])
    records = rows.take(sample, ["text", "relation", *SPAN_COLUMNS]).to_pylist()
    return {
        (clause, record["relation"]): weight
        for record, weight in zip(records, weights[sample].tolist(), strict=True)
        if (clause := Clause.from_row(record))
    }


def _edit_sentences(
    sources: Mapping[Example, float], swapped_labels: SwappedLabels, rng: Random
) -> Iterator[Example]:
    """Yield edits of weighted random `sources`, without end unless there are none."""
    simple = _sample_forever(
        {source: weight for source, weight in sources.items() if source[0].is_simple}, rng
    )
    for clause, relation in _sample_forever(sources, rng):
        renamed = rename_entities(clause, rng)
        yield renamed, relation
        if swapped_labels[relation] == NULL_RELATION:
            yield rng.choice([clause, renamed]).swap_roles(), NULL_RELATION
        for short_clause, label in islice(simple, 1):
            yield from _contrast_clause(
                replace(short_clause, before="", after=""), label, swapped_labels, rng
            )


def _fill_hypotheses(
    relation: str,
    templates: list[str],
    mentions: list[tuple[str, str]],
    swapped_labels: SwappedLabels,
    rng: Random,
) -> Iterator[Example]:
    while templates:
        names = rng.choice(mentions or [[_invent_name(rng.choice(["A", "A B"]), rng) for _ in range(2)]])
        clause = Clause.from_template(rng.choice(templates), *names)
        yield from _contrast_clause(clause, relation, swapped_labels, rng)


def _contrast_clause(
    clause: Clause, relation: str, swapped_labels: SwappedLabels, rng: Random
) -> Iterator[Example]:
    """Yield two sentences that state `clause`, a negated and a hypothetical one, and a swapped one."""
    renamed = rename_entities(clause, rng)
    for variant in clause, renamed:
        yield affirm_clause(variant, rng), relation
    for edit in negate_clause, hypothesize_clause:
        yield edit(rng.choice([clause, renamed]), rng), NULL_RELATION
    variant = affirm_clause(rng.choice([clause, renamed]), rng)
    if rng.random() < 0.5:  # the names keep their roles, and change positions
        variant = variant.replace_mentions(*variant.mentions[::-1])
    if swapped_label := swapped_labels[relation]:
        yield variant.swap_roles(), swapped_label


def _sample_forever[Item](weights: Mapping[Item, float], rng: Random) -> Iterator[Item]:
    while weights:
        yield from rng.choices(list(weights), list(weights.values()), k=1000)


def rename_entities(clause: Clause, rng: Random) -> Clause:
    """Replace both mentions by invented names."""
    return clause.replace_mentions(*(_invent_name(mention, rng) for mention in clause.mentions))


def _invent_name(mention: str, rng: Random) -> str:
    """Return random syllables with the word count and the case of `mention`. Numbers and dates are kept."""
    if re.search(r"\b\d", mention):
        return mention
    word_count = min(max(len(mention.replace("_", " ").split()), 1), 3)
    name = " ".join("".join(rng.choices(_SYLLABLES, k=rng.choice([1, 2, 2]))) for _ in range(word_count))
    return name if mention.islower() else name.title()


def _build_table(examples: Sequence[Example]) -> pa.Table:
    records = []
    for index, (clause, relation) in enumerate(examples):
        row_id, (head, tail) = f"\0generated {index}", clause.mentions
        entities = {"head_id": row_id, "head_name": head, "tail_id": row_id, "tail_name": tail}
        records.append({"id": row_id, "relation": relation, **entities, **clause.to_row()})
    return pa.Table.from_pylist(records, SCHEMA)
