"""Summary statistics of a corpus."""

from dataclasses import dataclass

import numpy as np

from prrl.corpus.bags import PAIR_COLUMNS, TRIPLE_COLUMNS, compute_group_ids
from prrl.corpus.schema import NULL_RELATION, Corpus, Source

_BAG_SIZES = {"1": 1, "2": 2, "3-5": 3, "6-20": 6, "21-100": 21, "over 100": 101}


@dataclass(frozen=True)
class CorpusSummary:
    """All counts but `rows` are of the usable rows."""

    sources: tuple[Source, ...]
    rows: int
    usable_rows: int
    pairs: int
    bags: int
    largest_bag: int
    null_share: float
    relations: dict[str, int]
    """The row count of each relation, in descending order."""
    bag_sizes: dict[str, int]
    """The bag count for each range of sizes."""


def summarize_corpus(corpus: Corpus) -> CorpusSummary:
    rows = corpus.rows.select(TRIPLE_COLUMNS).filter(corpus.usable)
    sizes = np.bincount(compute_group_ids(rows, TRIPLE_COLUMNS))
    counted = rows["relation"].value_counts().to_pylist()
    relations = {item["values"]: item["counts"] for item in sorted(counted, key=lambda item: -item["counts"])}
    bags_by_size, _ = np.histogram(sizes, [*_BAG_SIZES.values(), np.inf])
    return CorpusSummary(
        sources=corpus.sources,
        rows=len(corpus),
        usable_rows=rows.num_rows,
        pairs=int(compute_group_ids(rows, PAIR_COLUMNS).max()) + 1,
        bags=len(sizes),
        largest_bag=int(sizes.max()),
        null_share=relations.get(NULL_RELATION, 0) / rows.num_rows,
        relations=relations,
        bag_sizes=dict(zip(_BAG_SIZES, bags_by_size.tolist(), strict=True)),
    )
