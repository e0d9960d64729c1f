"""Detects that a positional id, such as `train:12`, now names another record.

For each version of a file without ids, a checksum of every row is cached under the file's path and
modification time. A judgments file refers to the version that was current when it was saved.
"""

import logging
import zlib
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus.schema import Corpus, Source
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.worker_group import WorkerGroup
from prrl.io.files import FilePath
from prrl.io.output import stage_output_file
from prrl.io.streams import get_file_stamp
from prrl.io.uris import resolve_location
from prrl.utils.cache import get_cache_directory
from prrl.utils.digest import compute_digest
from prrl.utils.errors import PrrlError
from prrl.utils.formatting import format_path

CONTENT_COLUMNS = ["text", "relation", "head_id", "tail_id"]

logger = logging.getLogger(__name__)


def record_id_history(corpus: ShardedCorpus) -> None:
    """Cache the row checksums of each file without ids. An unwritable cache is ignored."""
    for source, modified, partitions in _list_positional_sources(corpus):
        directory = _get_history_directory(source)
        if directory and not (path := directory / f"{modified}.npy").exists():
            with suppress(PrrlError), stage_output_file(path) as file:
                np.save(file, _gather_checksums(partitions))


def find_moved_rows(corpus: ShardedCorpus, judgments: FilePath) -> np.ndarray:
    """Return the rows whose positional id named other content when `judgments` was saved."""
    moved = np.zeros(len(corpus), bool)
    saved = stamp[1] if (stamp := get_file_stamp(judgments)) else None
    for source, modified, partitions in _list_positional_sources(corpus):
        if saved is None or saved > modified:
            continue
        directory = _get_history_directory(source)
        files = {int(path.stem): path for path in directory.glob("*.npy")} if directory else {}
        if not (versions := sorted(files.keys() - {modified})):
            logger.warning(
                "%s has no ids and is newer than %s, so check that its records have not moved.",
                *map(format_path, (source.name, judgments)),
            )
            continue
        version = max((time for time in versions if time <= saved), default=versions[0])
        before = np.load(files[version])
        now = _gather_checksums(partitions)[: len(before)]
        rows = np.concatenate(partitions.run_all(itemgetter("row")))
        moved[rows[: len(now)]] = now != before[: len(now)]
    record_id_history(corpus)
    return np.flatnonzero(moved)


def _list_positional_sources(corpus: ShardedCorpus) -> Iterator[tuple[Source, int, WorkerGroup[pa.Table]]]:
    """Yield each file that has no id column, its modification time, and its rows."""
    source_indices = corpus.partitions.run_all(_list_source_indices)
    for index, source in enumerate(corpus.sources):
        ranks = [rank for rank, indices in enumerate(source_indices) if index in indices]
        if ranks and source.stamp and "id" not in source.columns:
            arguments = [(index, corpus.rows.offsets[rank]) for rank in ranks]
            yield (
                source,
                source.stamp[1],
                corpus.partitions.select_workers(ranks).derive_group(_select_source, arguments),
            )


def _list_source_indices(partition: Corpus) -> list[int]:
    return partition.origins["source"].unique().to_pylist()


def _select_source(partition: Corpus, index: int, first_row: int) -> pa.Table:
    rows = partition.rows.append_column("row", pa.array(first_row + np.arange(len(partition))))
    return rows.select(["row", *CONTENT_COLUMNS]).filter(pc.equal(partition.origins["source"], index))


def _gather_checksums(partitions: WorkerGroup[pa.Table]) -> np.ndarray:
    return np.concatenate(partitions.run_all(_compute_checksums))


def _get_history_directory(source: Source) -> Path | None:
    with suppress(RuntimeError):  # a container's user may have no home directory
        return get_cache_directory() / "ids" / compute_digest(str(resolve_location(source.name).resolve()))
    return None


def _compute_checksums(rows: pa.Table) -> np.ndarray:
    columns = (rows[name].cast(pa.large_binary()) for name in CONTENT_COLUMNS)
    joined = pc.binary_join_element_wise(*columns, pa.scalar(b"\0", pa.large_binary()))
    return np.fromiter(map(zlib.crc32, joined.to_pylist()), np.uint32)
