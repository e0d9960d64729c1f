"""Reads corpora of any format into one schema. Workers read, parse and keep the blocks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prrl.corpus import ragged
from prrl.corpus.blocks import CorpusBlock
from prrl.corpus.columns import ColumnMap
from prrl.corpus.config import ReadConfig
from prrl.corpus.formats.brat import is_brat_directory
from prrl.corpus.formats.registry import FILE_FORMATS, detect_file_format
from prrl.corpus.inference import infer_columns, require_columns
from prrl.corpus.labels import find_null_labels
from prrl.corpus.schema import Corpus, Source
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.exchange import run_on_worker
from prrl.distributed.loading import InputPlan, load_blocks
from prrl.distributed.worker_group import LocalRuntime, Runtime, WorkerGroup
from prrl.io.files import FilePath, add_error_context, get_suffix, is_path
from prrl.io.records import RecordBlock, batch_records, detect_container, is_empty_file, read_blocks
from prrl.io.schemas import unify_types
from prrl.io.sources import RECORD_SUFFIXES, RecordSources, expand_sources, get_source_names, list_inputs
from prrl.io.splits import split_file
from prrl.io.streams import get_file_stamp
from prrl.io.uris import resolve_location
from prrl.io.values import JSON
from prrl.utils.errors import InputError

type CorpusSource = RecordSources | Corpus

_SAMPLE_ROWS = 500
_SUFFIXES = RECORD_SUFFIXES | {".txt", ".xml", ".pubtator"}


class _Input(NamedTuple):
    name: str
    id_prefix: str
    container: str
    stamp: tuple[int, int] | None
    plan: InputPlan


class _Description(NamedTuple):
    source: Source
    labels: list[str]
    header: pa.Table  # the flattened columns, without rows


def read_corpus(data: CorpusSource, config: ReadConfig | None = None, *, labelled: bool = True) -> Corpus:
    """Read files or tables of any supported format, in order, as one corpus.

    Args:
        data: A path, directory, glob, in-memory table or list of dicts, or a list of those.
        config: Overrides for the columns, the null relation and the unit of offsets.
        labelled: Whether a relation is required. If not, a record without one has the null relation.

    Returns:
        One row for each entity pair. A row that cannot be used states its `problem`.

    Raises:
        InputError: If a source is unreadable or ambiguous, or no row can be used.
    """
    if isinstance(data, Corpus):
        return data
    return read_sharded_corpus(LocalRuntime(), data, config, labelled=labelled).collect()


def read_sharded_corpus(
    runtime: Runtime, data: CorpusSource, config: ReadConfig | None = None, *, labelled: bool = True
) -> ShardedCorpus:
    """Like `read_corpus`, but leave the rows on the workers. The result does not depend on their number."""
    if isinstance(data, Corpus):
        return ShardedCorpus.from_corpus(data, runtime)
    config, shard_groups = config or ReadConfig(), list(map(_expand_input, list_inputs(data)))
    expanded = list(chain.from_iterable(shard_groups))
    inputs = list(map(_open_input, expanded, get_source_names(expanded), strict=True))
    blocks, input_indices = load_blocks(runtime, [source.plan for source in inputs], CorpusBlock)
    bounds = np.searchsorted(input_indices, range(len(inputs) + 1))
    descriptions = [
        _describe_input(source, blocks.select_workers(range(start, end)), config, labelled)
        for source, (start, end) in zip(inputs, pairwise(bounds), strict=True)
    ]
    sources = tuple(_resolve_null_names(descriptions, shard_groups, config.null_relation))
    with add_error_context(sources[0].name):
        requested = config.columns.model_dump(exclude_none=True)
        require_columns(requested, [source.columns for source in sources], descriptions[0].header)
    blocks.run_each(
        CorpusBlock.map_rows, [(sources[i], i, inputs[i].id_prefix, labelled) for i in input_indices]
    )
    _unify_schemas(blocks)
    corpus = ShardedCorpus(blocks.derive_group(CorpusBlock.to_corpus, [(sources,)] * len(blocks)), sources)
    if not any(corpus.partitions.run_all(_has_usable_row)):
        cause = f"{corpus.rows.take(np.zeros(1, int))['problem'][0]}, and no other row can be used either"
        raise InputError(cause, sources[0].name, "record 1")
    return corpus


def _has_usable_row(partition: Corpus) -> bool:
    return partition.rows["problem"].null_count > 0


def _expand_input(source: Any) -> list[Any]:
    """Replace a glob or a directory of shards by its non-empty files. A brat directory is one source."""
    if is_path(source) and (location := resolve_location(source)).is_dir():
        if (location / "run.json").exists():
            raise InputError("this is a run's directory, not a corpus; name its cleaned.jsonl", source)
        if is_brat_directory(source):
            return [source]
    shards = expand_sources([source], _SUFFIXES)
    if len(shards) == 1:
        return shards
    return [shard for shard in shards if not _is_empty_shard(shard)] or shards


def _is_empty_shard(path: str) -> bool:
    """An empty partition may have a header or a schema."""
    return not detect_file_format(path) and is_empty_file(path)


def _open_input(source: Any, id_prefix: str) -> _Input:
    if not is_path(source):
        plan = InputPlan(source, partial(read_blocks, _keep_index(source)))
        return _Input(id_prefix, id_prefix, detect_container(source).value, None, plan)
    if get_suffix(source) == ".txt" and Path(source).with_suffix(".ann").exists():
        raise InputError(
            "this is the text of a brat document; name its directory, or only .ann files", source
        )
    if file_format := detect_file_format(source):
        container, plan = file_format.name, InputPlan(source, partial(_read_format, file_format.name, source))
    else:
        container = detect_container(source).value
        plan = InputPlan(source, partial(read_blocks, source), split_file(source, container))
    return _Input(str(source), id_prefix, container, get_file_stamp(source), plan)


def _read_format(name: str, path: FilePath) -> Iterator[RecordBlock]:
    return batch_records(FILE_FORMATS[name].read(path), path)


def _keep_index(source: Any) -> Any:
    """Name a DataFrame's index, unless it is 0, 1, 2, ..., so that it becomes a field of the verdicts."""
    if not hasattr(source, "iloc") or np.array_equal(source.index, np.arange(len(source))):
        return source
    names = []
    for level, name in enumerate(source.index.names):
        if name is None:
            name = "index" if source.index.nlevels == 1 else f"level_{level}"
            while name in source:
                name = f"frame_{name}"
        names.append(name)
    return source.rename_axis(names)


def _describe_input(
    source: _Input, blocks: WorkerGroup[CorpusBlock], config: ReadConfig, labelled: bool
) -> _Description:
    """Decide how one source is read, from all of its blocks."""
    record_offsets = ragged.compute_offsets(np.array(blocks.run_all(len), np.int64)).tolist()
    if not record_offsets[-1]:
        raise InputError("it holds no records", source.name)
    with add_error_context(source.name):
        _unify_schemas(blocks)
        [layout] = blocks.select_workers([0]).run_all(CorpusBlock.detect_layout)
        row_counts = blocks.run_each(
            CorpusBlock.expand_pairs, [(first, layout) for first in record_offsets[:-1]]
        )
        _unify_schemas(blocks)
        sample = _sample_rows(blocks, row_counts)
        names, reading = run_on_worker(blocks, infer_columns, sample, config, labelled)
    labels = list(dict.fromkeys(chain.from_iterable(blocks.run_all(CorpusBlock.list_labels, names))))
    one_pair_each = sum(row_counts) == record_offsets[-1]
    described = Source(source.name, source.container, layout, one_pair_each, names, reading, (), source.stamp)
    return _Description(described, labels, sample.schema.empty_table())


def _resolve_null_names(
    descriptions: list[_Description], shard_groups: list[list[Any]], null_relation: str | None
) -> Iterator[Source]:
    """Decide for the shards of one input together: a small shard may lack some labels."""
    remaining = iter(descriptions)
    for group in shard_groups:
        shards = list(islice(remaining, len(group)))
        labels = list(dict.fromkeys(label for shard in shards for label in shard.labels))
        null_names = tuple(find_null_labels(labels, null_relation))
        yield from (replace(shard.source, null_names=null_names) for shard in shards)


def _sample_rows(blocks: WorkerGroup[CorpusBlock], row_counts: list[int]) -> pa.Table:
    """Return evenly spaced rows, with the flattened columns of the whole source."""
    # Two passes: a column of bare names counts as objects if another block has an object there.
    known_names = set(chain.from_iterable(blocks.run_all(CorpusBlock.list_columns)))
    names = {name: name for names in blocks.run_all(CorpusBlock.list_columns, known_names) for name in names}
    stride = -(-sum(row_counts) // _SAMPLE_ROWS)
    first_rows = ragged.compute_offsets(np.array(row_counts))[:-1].tolist()
    samples = blocks.run_each(CorpusBlock.sample_rows, [(-first % stride, stride) for first in first_rows])
    return ColumnMap.from_names(pa.concat_tables(samples), names).table.select(list(names))


def _unify_schemas(blocks: WorkerGroup[CorpusBlock]) -> None:
    """Do on the workers what `prrl.io.schemas.concat_tables` does before it concatenates."""
    schemas = blocks.run_all(CorpusBlock.get_schema)
    if any(schema != schemas[0] for schema in schemas):
        types = unify_types(schemas)
        lossy_columns = chain.from_iterable(blocks.run_all(CorpusBlock.find_lossy_columns, types))
        blocks.run_all(CorpusBlock.cast_columns, types | dict.fromkeys(lossy_columns, JSON))
