"""A corpus's usable rows, with the columns that the label model derives from them."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from prrl.corpus.bags import Bags
from prrl.corpus.grouping import BAG_COUNTS, CORPUS_COUNTS, count_groups, count_mirrored_facts
from prrl.corpus.sharding import Rows, ShardedTable
from prrl.distributed.exchange import gather_columns, run_on_worker
from prrl.distributed.worker_group import WorkerGroup
from prrl.label_model.features import FeatureWorker
from prrl.label_model.phrases import Phrases
from prrl.patterns.language import Pattern
from prrl.patterns.matching import CompiledPatterns, PatternMatches
from prrl.patterns.mining import MinedPattern, build_mined_patterns, mine_sample, sample_mining_rows


class Sentences:
    """Per-row arrays on the driver; the text stays on the workers.

    Args:
        rows: Usable rows of the corpus schema.
        relations: A stored selector's relations, the null one first. By default, those of `rows`.
        symmetric: A stored selector's symmetric relations. By default they are detected.

    Attributes:
        labels: Each row's index in `relations`; 0 is the null relation.
        claims: The rows outside the null relation, whose labels can be wrong.
        counts: The columns BAG_COUNTS and CORPUS_COUNTS.
        bag_sizes: For each row, the distinct sentences of its bag.
        pair_keys: A hash of each row's two entities, the same in either order and in any corpus.
    """

    def __init__(
        self, rows: Rows, relations: list[str] | None = None, symmetric: Collection[str] | None = None
    ) -> None:
        self.rows = ShardedTable.from_table(rows)
        self.relations = relations or self.rows.list_relations()
        self.labels = self.rows.find_labels(self.relations)
        self.claims = np.flatnonzero(self.labels > 0)
        names = ["pair", *BAG_COUNTS, *CORPUS_COUNTS]
        self.counts = gather_columns(count_groups(self.rows.key_partitions), names)
        self.pair_keys, self.bag_sizes = self.counts.pop("pair"), self.counts["bag_size"]
        self.is_symmetric = (
            self._detect_symmetry() if symmetric is None else np.isin(self.relations, [*symmetric])
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def bags(self) -> Bags:
        return self.rows.bags

    @cached_property
    def bag_of_row(self) -> np.ndarray:
        return self.bags.bag_of_row

    @cached_property
    def feature_workers(self) -> WorkerGroup[FeatureWorker]:
        columns = self.rows.split(self.labels, self.pair_keys, self.is_symmetric[self.labels])
        return self.rows.partitions.derive_group(FeatureWorker, columns)

    def fetch_phrases(self, rows: np.ndarray) -> WorkerGroup[Phrases]:
        """Return the hashed phrases of some ascending rows, in parts that stay on the workers."""
        partitions, local_rows = self.rows.locate(rows)
        workers = self.feature_workers.select_workers(partitions)
        return workers.derive_group(FeatureWorker.take_phrases, zip(local_rows))

    def match_patterns(self, patterns: Sequence[Pattern]) -> PatternMatches:
        if not patterns:
            return PatternMatches([], [])
        compiled = CompiledPatterns.compile(patterns, self.relations)
        matches = zip(self.feature_workers.run_all(FeatureWorker.match_patterns, compiled), self.rows.offsets)  # noqa: B905
        return PatternMatches.from_hits(
            patterns, np.concatenate([hits + np.array([0, start]) for hits, start in matches])
        )

    def mine_patterns(self, logits: np.ndarray) -> list[MinedPattern]:
        """Find phrases that mark the rows with high `logits`: selected on a sample, counted on all rows."""
        sample = sample_mining_rows(len(self))
        arguments = self.rows.take_ref(sample), logits[sample], self.relations
        patterns = run_on_worker(self.rows.partitions, mine_sample, *arguments)
        return build_mined_patterns(patterns, self.sum_match_scores(patterns, logits))

    def sum_match_scores(self, patterns: Sequence[Pattern], logits: np.ndarray) -> np.ndarray:
        """Return [2, pattern]: the number of matches, and the sum of their scores."""
        compiled = CompiledPatterns.compile(patterns, self.relations)
        arguments = ((compiled, local) for [local] in self.rows.split(logits))
        return np.sum(self.feature_workers.run_each(FeatureWorker.sum_match_scores, arguments), axis=0)

    def sum_by_relation(
        self, values: np.ndarray | None = None, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """For each relation, the sum of `values` over `rows`, or the row count."""
        return np.bincount(self.labels[rows], values, len(self.relations))

    def average_by_relation(self, values: np.ndarray) -> np.ndarray:
        return self.sum_by_relation(values) / np.maximum(self.sum_by_relation(), 1)

    def center_by_relation(self, values: np.ndarray) -> np.ndarray:
        return values - self.average_by_relation(values)[self.labels]

    def _detect_symmetry(self) -> np.ndarray:
        """A relation is symmetric if most of its facts, and over two, are also listed reversed."""
        facts, mirrored = count_mirrored_facts(self.rows.key_partitions, self.relations)
        return (mirrored > np.maximum(facts / 2, 2)) & (np.arange(len(mirrored)) > 0)
