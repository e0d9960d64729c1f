"""Ranks the facts that a classifier predicts. Workers hold the text, and the driver 12 bytes a fact."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic

import numpy as np
import pyarrow as pa

from prrl.corpus import ragged
from prrl.corpus.bags import PAIR_COLUMNS, compute_group_ids
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.sharding import ShardedTable
from prrl.distributed.exchange import ROW
from prrl.distributed.worker_group import ObjectRef, WorkerGroup
from prrl.distributed.writing import write_partitions
from prrl.extractor.model import Classifier
from prrl.extractor.scoring import ModelReplicas, group_pair_bags, map_batches, score_batch
from prrl.io.checkpoint import Checkpoint, State
from prrl.utils.progress import track

CHECKPOINT_SECONDS = 60.0
_TABLE_ROWS = 100_000
_TEXT_COLUMNS = [*PAIR_COLUMNS, "text", "id", "head_name", "tail_name"]
# `row` is the pair's sentence with the highest sentence-level probability of the relation.
_FACT_DTYPE = np.dtype([("row", np.uint32), ("relation", np.int32), ("score", np.float32)])

# Takes facts by descending score and the rows that they index, and returns the facts to keep.
type FactFilter = Callable[[np.ndarray, pa.Table], np.ndarray]


@dataclass(frozen=True)
class Ranking:
    """Facts by descending score. They store row indices, since one sentence may support hundreds."""

    facts: np.ndarray
    rows: ShardedTable
    relations: list[str]

    def __len__(self) -> int:
        return len(self.facts)

    def iter_tables(self) -> Iterator[pa.Table]:
        """Yield the facts with their names and sentences, in one or more tables."""
        return (_expand_facts(None, *arguments) for arguments in self._iter_chunks())

    def write(self, path: Path, *, sharded: bool = False) -> None:
        """Write the tables of `iter_tables`, which the workers build and encode."""
        hosts, chunk_count = self.rows.partitions.group_by_process(), -(-len(self) // _TABLE_ROWS) or 1
        workers = hosts.select_workers(index % len(hosts) for index in range(chunk_count))
        write_partitions(workers, _expand_facts, self._iter_chunks(), path, sharded=sharded)

    def _iter_chunks(self) -> Iterator[tuple[np.ndarray, ObjectRef[pa.Table], list[str]]]:
        for start in range(0, len(self) or 1, _TABLE_ROWS):
            facts = self.facts[start : start + _TABLE_ROWS]
            yield facts, self.rows.take_ref(facts["row"].astype(np.int64), _TEXT_COLUMNS), self.relations


def rank_facts(
    replicas: ModelReplicas,
    buckets: WorkerGroup[pa.Table],
    min_score: float,
    filters: list[FactFilter],
    checkpoint: Checkpoint,
) -> tuple[np.ndarray, int]:
    """Score buckets of whole entity pairs, resuming from and saving to `checkpoint`.

    Args:
        replicas: The classifier on each worker.
        buckets: Usable corpus rows, with the column ROW.
        min_score: The threshold below which facts are left out.
        filters: Applied in order to the facts of each bucket.
        checkpoint: Holds the facts of the finished buckets.

    Returns:
        The facts by descending score, and the number of ordered pairs.
    """
    saved = checkpoint.latest or State({"buckets": 0, "pairs": 0}, {"facts": np.empty(0, np.uint8)})
    chunks, totals, saved_at = [saved.arrays["facts"].view(_FACT_DTYPE)], dict(saved.values), monotonic()
    pending = buckets.select_workers(range(totals["buckets"], len(buckets)))
    # Submitted at once, so that no transfer waits behind the scoring of another bucket.
    refs = pending.submit_each(pa.table, [()] * len(pending))
    workers = replicas.select_workers(
        index % len(replicas) for index in range(totals["buckets"], len(buckets))
    )
    results = workers.stream_each(_score_bucket, ((ref, min_score, filters) for ref in refs))
    for facts, pair_count in track(results, "Scoring entity pairs", len(refs)):
        chunks.append(facts.copy())
        totals = {"buckets": totals["buckets"] + 1, "pairs": totals["pairs"] + pair_count}
        if monotonic() - saved_at >= CHECKPOINT_SECONDS:
            chunks = [np.concatenate(chunks)]
            checkpoint.save(State(totals, {"facts": chunks[0].view(np.uint8)}))
            saved_at = monotonic()
    return _sort_facts(chunks), totals["pairs"]


def keep_best_direction(facts: np.ndarray, rows: pa.Table) -> np.ndarray:
    """A FactFilter that keeps the direction of each entity pair that has the highest-scoring fact."""
    row = facts["row"]
    _, best, pair_ids = np.unique(hash_pairs(rows)[row], return_index=True, return_inverse=True)
    directions = compute_group_ids(rows, PAIR_COLUMNS)[row]
    return facts[directions == directions[best[pair_ids]]]


def _sort_facts(chunks: list[np.ndarray]) -> np.ndarray:
    facts = np.concatenate(chunks)
    return facts[np.argsort(-facts["score"], kind="stable")]


def _score_bucket(
    model: Classifier, bucket: ObjectRef[pa.Table], min_score: float, filters: list[FactFilter]
) -> tuple[np.ndarray, int]:
    if not len(rows := bucket.get()):
        return np.empty(0, _FACT_DTYPE), 0
    bags, chunks = group_pair_bags(rows), []
    for batch, facts in map_batches(partial(_select_facts, min_score=min_score), model, rows, bags):
        facts["row"] = batch.rows[facts["row"]]
        chunks.append(facts)
    facts = _sort_facts(chunks)
    for keep_facts in filters:
        facts = keep_facts(facts, rows)
    facts["row"] = rows[ROW].to_numpy()[facts["row"]]
    return facts, len(bags)


def _expand_facts(
    _worker: object, facts: np.ndarray, rows: ObjectRef[pa.Table], relations: list[str]
) -> pa.Table:
    best_rows = rows.get()
    return pa.table(
        {
            "head": best_rows["head_id"],
            "tail": best_rows["tail_id"],
            "relation": pa.array(relations).take(facts["relation"]),
            "score": facts["score"],
            "sentence": best_rows["text"],
            "sentence_id": best_rows["id"],
            "head_name": best_rows["head_name"],
            "tail_name": best_rows["tail_name"],
        }
    )


def _select_facts(model: Classifier, rows: pa.Table, offsets: np.ndarray, min_score: float) -> np.ndarray:
    bag_scores, sentence_scores = score_batch(model, rows, offsets)
    bag, relation = np.nonzero(bag_scores[:, 1:] >= min_score)
    relation += 1  # column 0 is the null relation
    candidates, bounds = ragged.select_segments(offsets, bag)
    fact = ragged.get_segment_ids(bounds)
    support = sentence_scores[candidates, relation[fact]]
    is_best = support == np.maximum.reduceat(support, bounds[:-1])[fact]
    facts = np.empty(len(bag), _FACT_DTYPE)
    facts["row"] = np.minimum.reduceat(np.where(is_best, candidates, len(rows) - 1), bounds[:-1])
    facts["relation"], facts["score"] = relation, bag_scores[bag, relation]
    return facts
