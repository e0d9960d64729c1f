"""Two-pass alignment: the first pass counts rows and stores sentences, and the second labels them."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prrl.alignment.config import AlignConfig
from prrl.alignment.document_splits import DocumentSplit
from prrl.alignment.knowledge import KnowledgeBase
from prrl.alignment.labeller import BUCKET_BITS, Labeller
from prrl.alignment.mentions import NAME, Lexicon
from prrl.alignment.pairs import Pairs, build_records
from prrl.alignment.sentences import SentenceBatch, find_sentences
from prrl.corpus.schema import NULL_RELATION
from prrl.utils.progress import track

_BLOCK_BATCHES = 16  # about 4 MB of text
# Indexed by 2 * (head is mentioned) + (tail is mentioned) + (the match is ambiguous).
_REASONS = [
    "neither is ever mentioned",
    "the head is never mentioned",
    "the tail is never mentioned",
    "no sentence mentions both",
    "the name fits several entities",
]


class ScannedBlock(NamedTuple):
    """What the first pass found in some sentences. Each array has one entry per occurrence."""

    key: tuple[int, int]  # ascending in input order
    sentence_count: int
    names: np.ndarray
    facts: np.ndarray
    ambiguous_facts: np.ndarray
    null_buckets: np.ndarray
    sentences: list[pa.RecordBatch]  # those with a pair


class NullSample(NamedTuple):
    """NA rows come from whole buckets, lowest first, to keep bags whole. The last gives the remainder."""

    last_bucket: int
    remainders: dict[tuple[int, int], int]  # by block key, the rows to take from the last bucket


class AlignmentCounts:
    """Totals of the first pass. Their size depends on the knowledge base, and not on the texts."""

    def __init__(self, fact_count: int, name_count: int) -> None:
        self.sentence_count = 0
        self.rows_per_fact = np.zeros(fact_count, np.int64)
        self.is_ambiguous = np.zeros(fact_count, bool)
        self.rows_per_bucket = np.zeros(1 << BUCKET_BITS, np.int64)
        self.name_seen = np.zeros(name_count, bool)

    def add_block(self, block: ScannedBlock) -> None:
        self.sentence_count += block.sentence_count
        self.name_seen[block.names] = self.is_ambiguous[block.ambiguous_facts] = True
        np.add.at(self.rows_per_fact, block.facts, 1)
        np.add.at(self.rows_per_bucket, block.null_buckets, 1)

    def sample_null_rows(self, na_ratio: float, blocks: Iterable[ScannedBlock]) -> NullSample:
        null_count = round(na_ratio * int(self.rows_per_fact.sum()))
        last_bucket = int(np.searchsorted(np.cumsum(self.rows_per_bucket), null_count))
        remainder, remainders = null_count - int(self.rows_per_bucket[:last_bucket].sum()), {}
        for block in blocks:
            remainders[block.key] = min(remainder, int(np.count_nonzero(block.null_buckets == last_bucket)))
            remainder -= remainders[block.key]
        return NullSample(last_bucket, remainders)


class Aligner:
    """The two passes, on independent blocks. A copy in another process rebuilds the indices."""

    def __init__(self, knowledge_base: KnowledgeBase, config: AlignConfig) -> None:
        self._knowledge_base, self._facts, self._config = knowledge_base, knowledge_base.facts, config
        self._relation_labels = knowledge_base.relation_labels
        self._lexicon = Lexicon(knowledge_base.names)
        self._labeller = Labeller(self._facts, self._lexicon, config)

    def __reduce__(self) -> tuple[type, tuple]:
        return Aligner, (self._knowledge_base, self._config)

    def create_counts(self) -> AlignmentCounts:
        return AlignmentCounts(self._facts.num_rows, len(self._lexicon.offsets) - 1)

    def scan_documents(self, split: DocumentSplit) -> Iterator[ScannedBlock]:
        """The first pass: find the sentences, and their facts and NA pairs."""
        batches = find_sentences(
            split.read(), self._lexicon, coreference=self._config.coreference, unlisted_literals="anonymous"
        )
        scans = map(self._scan_batch, track(batches, "Reading texts"))
        for number, group in enumerate(batched(scans, _BLOCK_BATCHES, strict=False)):
            counts, *arrays, sentences = zip(*group, strict=True)
            names, facts, ambiguous_facts, buckets = map(np.concatenate, arrays)
            yield ScannedBlock(
                (split.rank, number), sum(counts), names, facts, ambiguous_facts, buckets, [*sentences]
            )

    def _scan_batch(self, batch: SentenceBatch) -> tuple[Any, ...]:
        paired = SentenceBatch(batch.table.filter(batch.table["mentions"].value_lengths().to_numpy() > 1))
        facts, _, ambiguous_facts = self._labeller.match_facts(paired)
        buckets = self._labeller.find_null_pairs(paired)[0]
        return len(batch.table), batch.mentions[:, NAME].copy(), facts, ambiguous_facts, buckets, paired.table

    def iter_records(
        self, block: ScannedBlock, sample: NullSample
    ) -> Iterator[tuple[list[dict[str, Any]], np.ndarray]]:
        """The second pass: yield batches of OpenNRE records, each with a mask of its test rows."""
        last_bucket, remainder = sample.last_bucket, sample.remainders[block.key]
        relations = self._facts["relation"]
        for batch in map(SentenceBatch, block.sentences):
            facts, fact_pairs, _ = self._labeller.match_facts(batch)
            buckets, null_pairs = self._labeller.find_null_pairs(batch)
            sampled, from_last = buckets < last_bucket, np.flatnonzero(buckets == last_bucket)[:remainder]
            sampled[from_last] = True
            remainder -= len(from_last)

            labels = np.array(relations.take(facts).to_pylist() + [NULL_RELATION] * sampled.sum(), object)
            pairs = Pairs(*map(np.concatenate, zip(fact_pairs, null_pairs.take(sampled), strict=True)))
            order = np.argsort(batch.sentence_indices[pairs.mentions[:, 0]], kind="stable")
            records = build_records(batch, pairs.take(order), self._lexicon.ids)
            for record, label in zip(records, labels[order], strict=True):
                record["relation"] = label
                if self._relation_labels:
                    record["relation_label"] = self._relation_labels.get(label)
            yield records, self._labeller.is_test(pairs)[order]

    def get_unmatched_facts(self, counts: AlignmentCounts) -> pa.Table:
        """Return the facts that matched no sentence, each with its `reason`."""
        seen = np.zeros(len(self._lexicon.ids) + 1, np.int8)
        seen[self._lexicon.expand_names(np.flatnonzero(counts.name_seen))[1]] = 1
        codes = 2 * seen[self._labeller.heads] + seen[self._labeller.tails] + counts.is_ambiguous
        return self._facts.append_column("reason", pa.array(_REASONS).take(codes)).filter(
            counts.rows_per_fact == 0
        )
