"""Applies a stored selector on the workers, to buckets of whole entity pairs. The driver holds no scores."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from prrl.api.clean_content import RowColumns, RunContent, get_row_columns
from prrl.corpus.grouping import CORPUS_COUNTS, add_pair_keys, count_groups, hash_keys
from prrl.corpus.schema import SCHEMA, Corpus, find_indices
from prrl.corpus.sharding import ShardedCorpus, ShardedTable
from prrl.distributed.exchange import ROW, shuffle_rows
from prrl.distributed.worker_group import ObjectRef
from prrl.label_model.sentences import Sentences
from prrl.patterns.language import Pattern
from prrl.patterns.mining import MinedPattern, build_mined_patterns
from prrl.selector.job import Job
from prrl.selector.outcome import CleaningOutcome, list_notes, select_answers
from prrl.selector.store import StoredSelector
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list

_BUCKET_ROWS = 100_000  # on average. Patterns are mined from the first bucket


def apply_selector(
    job: Job,
    selector: StoredSelector,
    corpus: ShardedCorpus,
    answers: np.ndarray,
    thresholds: Mapping[str, float],
) -> tuple[RunContent, list[str]]:
    """Return the verdicts of `corpus`, which do not depend on its partitions or on workers, and their notes.

    Raises:
        InputError: If no usable row has one of the selector's relations.
    """
    relations, offsets = selector.selector.relations, corpus.rows.offsets
    tables = corpus.rows.partitions.derive_group(
        _add_columns,
        (
            (first, local, relations)
            for first, [local] in zip(offsets, corpus.rows.split(answers), strict=False)
        ),
    )
    scored_counts = sum(tables.run_all(_count_scored_rows, -(-len(corpus) // _BUCKET_ROWS)))
    if not np.any(scored_counts):
        raise InputError(
            f"it has none of the run's relations: {format_list(relations[1:])}", corpus.sources[0].name
        )
    # A bucket with nothing to score joins a neighbor.
    targets = np.maximum(np.cumsum(np.greater(scored_counts, 0)) - 1, 0)
    counts = shuffle_rows(count_groups(tables.derive_group(_select_scored_keys)), "pair", targets)
    count_refs = counts.submit_each(pa.Table.select, [(list(CORPUS_COUNTS),)] * len(counts))
    buckets = shuffle_rows(tables, "pair", targets).derive_group(
        _Bucket, ((ref, Job(job.config), selector) for ref in count_refs)
    )
    del tables, counts, count_refs

    [patterns] = buckets.select_workers([0]).run_all(_Bucket.mine_patterns)
    mined = build_mined_patterns(
        patterns, np.sum(buckets.run_all(_Bucket.sum_match_scores, patterns), axis=0)
    )
    outcomes = buckets.derive_group(_Bucket.build_outcome, [(thresholds, mined)] * len(buckets))
    columns = buckets.derive_group(_Bucket.build_columns, [(offsets,)] * len(buckets))
    columns = shuffle_rows(columns, "partition", np.arange(len(corpus.partitions)))
    new_facts = ShardedTable(outcomes.derive_group(_collect_new_facts))
    order = np.argsort(-new_facts.gather_column("score").to_numpy(), kind="stable")
    refs = columns.submit_each(_convert_columns, [()] * len(columns))
    content = RunContent(corpus, relations, mined, outcomes, refs, partial(_iter_tables, new_facts, order))
    return content, list_notes(outcomes)


class _Bucket:
    """Rows of whole entity pairs, which are scored as a corpus of their own but for CORPUS_COUNTS."""

    def __init__(
        self, table: pa.Table, counts: ObjectRef[pa.Table], job: Job, selector: StoredSelector
    ) -> None:
        self._config, self._rows = job.config, table[ROW].to_numpy()
        self._scored, self._answers = table["scored"].to_numpy(), table["answer"].to_numpy()
        rows, no_columns = table.select(SCHEMA.names), table.select([])
        self._corpus = ShardedCorpus.from_corpus(Corpus(rows, no_columns, no_columns, ()))
        self._sentences = Sentences(
            self._corpus.rows.filter(self._scored), selector.selector.relations, selector.symmetric_relations
        )
        corpus_counts = counts.get()
        self._sentences.counts |= {name: corpus_counts[name].to_numpy() for name in CORPUS_COUNTS}
        self._selection = selector.apply(job, self._sentences, select_answers(self._answers, self._scored))

    def mine_patterns(self) -> list[Pattern]:
        return [mined.pattern for mined in self._sentences.mine_patterns(self._selection.logits)]

    def sum_match_scores(self, patterns: list[Pattern]) -> np.ndarray:
        return self._sentences.sum_match_scores(patterns, self._selection.logits)

    def build_outcome(self, thresholds: Mapping[str, float], mined: list[MinedPattern]) -> CleaningOutcome:
        arguments = self._corpus, self._scored, self._answers, thresholds, self._sentences, self._selection
        self._outcome = CleaningOutcome.from_selection(self._config, *arguments, mined=mined)
        return self._outcome

    def build_columns(self, offsets: np.ndarray) -> pa.Table:
        partitions = np.searchsorted(offsets, self._rows, "right") - 1
        return pa.table({ROW: self._rows, "partition": partitions, **get_row_columns(self._outcome)})


def _add_columns(rows: pa.Table, first_row: int, answers: np.ndarray, relations: list[str]) -> pa.Table:
    is_scored = rows["problem"].is_null().to_numpy() & (find_indices(rows["relation"], relations) >= 0)
    return (
        add_pair_keys(rows, first_row).append_column("scored", [is_scored]).append_column("answer", [answers])
    )


def _count_scored_rows(table: pa.Table, bucket_count: int) -> np.ndarray:
    return np.bincount(
        table["pair"].filter(table["scored"]).to_numpy() % bucket_count, minlength=bucket_count
    )


def _select_scored_keys(table: pa.Table) -> pa.Table:
    return hash_keys(table, table[ROW][0].as_py()).filter(table["scored"])


def _convert_columns(table: pa.Table) -> RowColumns:
    columns = table.drop_columns([ROW, "partition", "reason"])
    reasons = table["reason"].dictionary_encode().to_numpy()  # one object for each distinct reason
    return {name: columns[name].to_numpy() for name in columns.column_names} | {"reason": reasons}


def _collect_new_facts(outcome: CleaningOutcome) -> pa.Table:
    return pa.concat_tables(outcome.new_facts.iter_tables())


def _iter_tables(rows: ShardedTable, order: np.ndarray, size: int) -> Iterator[pa.Table]:
    return (rows.take(order[start : start + size]) for start in range(0, len(order) or 1, size))
