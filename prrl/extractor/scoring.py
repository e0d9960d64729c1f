"""Batched inference for entity pairs and for single sentences."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus import ragged
from prrl.corpus.bags import PAIR_COLUMNS, Bags, group_bags
from prrl.corpus.schema import SPAN_COLUMNS
from prrl.distributed.worker_group import LocalWorkerGroup, WorkerGroup
from prrl.extractor.model import Classifier, split_batches
from prrl.utils.progress import track

_INPUT_COLUMNS = ["text", *SPAN_COLUMNS]
_MENTION_COLUMNS = (*PAIR_COLUMNS, "text", "head_start", "tail_start")
_ROWS_AT_ONCE = 20_000
_MAX_BATCH_SCORES = 2_000_000
# A pair's score is a geometric mean of its bag's and its best sentence's, with this weight on the latter.
_SENTENCE_WEIGHTS = {"attention": 0, "supported": 0.25, "best-sentence": 1}
_BYTES_PER_ROW = 400  # a longer sentence counts as several rows

type ModelReplicas = WorkerGroup[Classifier]


def score_pairs(model: Classifier, rows: pa.Table, replicas: ModelReplicas | None = None) -> np.ndarray:
    """Return probabilities with shape [pair, relation], with pairs in order of first appearance."""
    bags = group_pair_bags(rows)
    probabilities, end = np.empty((len(bags), len(model.spec.relations)), np.float32), 0
    for batch, scores in map_batches(_score_bags, model, rows, bags, replicas):
        probabilities[end : (end := end + len(batch))] = scores
    return probabilities


def score_sentences(model: Classifier, rows: pa.Table) -> np.ndarray:
    """Return probabilities with shape [row, relation], scoring each sentence independently."""
    singletons = Bags(np.arange(len(rows)), np.arange(len(rows) + 1))
    return np.concatenate([scores for _, (_, scores) in map_batches(score_batch, model, rows, singletons)])


def group_pair_bags(rows: pa.Table) -> Bags:
    """Group rows by ordered pair, counting a sentence with several labels once."""
    distinct = group_bags(rows, _MENTION_COLUMNS).first_rows
    pairs = group_bags(rows.select(PAIR_COLUMNS).take(distinct), PAIR_COLUMNS)
    return Bags(distinct[pairs.rows], pairs.offsets)


def map_batches[Result](
    task: Callable[[Classifier, pa.Table, np.ndarray], Result],
    model: Classifier,
    rows: pa.Table,
    bags: Bags,
    replicas: ModelReplicas | None = None,
    skip: int = 0,
) -> Iterator[tuple[Bags, Result]]:
    """Yield each batch of `bags` after the first `skip`, with the result of `task(model, rows, offsets)`.

    The batches do not depend on the number of `replicas`.
    """
    replicas = replicas or LocalWorkerGroup([model])
    size = min(_ROWS_AT_ONCE, _MAX_BATCH_SCORES // len(model.spec.relations))
    row_costs = 1 + pc.binary_length(rows["text"]).to_numpy()[bags.rows] // _BYTES_PER_ROW
    bag_costs = np.diff(ragged.compute_offsets(row_costs)[bags.offsets])
    batches = [bags.take(indices) for indices in split_batches(bag_costs, size)[skip:]]
    sentences = rows.select(_INPUT_COLUMNS).combine_chunks()  # avoids a concatenation in every `take`
    workers = replicas.select_workers(index % len(replicas) for index in range(len(batches)))
    results = workers.stream_each(task, ((sentences.take(batch.rows), batch.offsets) for batch in batches))
    return track(zip(batches, results, strict=True), "Scoring sentences", len(batches))


def score_batch(model: Classifier, rows: pa.Table, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return [bag, relation] probabilities according to `pair_score`, and [sentence, relation] ones."""
    bag_scores, sentence_scores = model.predict_probabilities(
        model.encoder.prepare(rows), offsets, frozen=True
    )
    if weight := _SENTENCE_WEIGHTS[model.spec.config.pair_score]:
        bag_scores = bag_scores ** (1 - weight) * np.maximum.reduceat(sentence_scores, offsets[:-1]) ** weight
    return bag_scores, sentence_scores


def _score_bags(model: Classifier, rows: pa.Table, offsets: np.ndarray) -> np.ndarray:
    return score_batch(model, rows, offsets)[0]
