"""Divides the documents of some sources into splits, which workers read independently."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from prrl.alignment.documents import Document, has_records, read_documents, read_record_documents, read_source
from prrl.corpus.config import Columns
from prrl.distributed.loading import BlockReader, InputPlan, list_readers
from prrl.distributed.streaming import BlockStream, LocalStream
from prrl.io.files import is_path
from prrl.io.line_blocks import BLOCK_BYTES
from prrl.io.records import detect_container
from prrl.io.sources import get_source_names
from prrl.io.splits import Split, split_file
from prrl.io.streams import get_file_stamp

if TYPE_CHECKING:
    from prrl.distributed.ray_data import RayDataRuntime


class DocumentSplit(NamedTuple):
    rank: int
    read: Callable[[], Iterable[Document]]


def stream_documents(
    runtime: RayDataRuntime | None,
    sources: list[Any],
    columns: Columns,
    *,
    size: int = BLOCK_BYTES,
    directory: Path | None = None,
) -> BlockStream[DocumentSplit]:
    """Return splits that hold the documents of `read_documents`, in order.

    Args:
        runtime: With None, one split is read lazily in this process.
        sources: Files and tables.
        columns: Column names that override the defaults.
        size: The approximate bytes of a split. A document is never divided.
        directory: Where the in-process stream stores blocks.
    """
    if runtime is None:
        return LocalStream([DocumentSplit(0, partial(read_documents, sources, columns))], directory)
    shared = runtime.find_shared_files(sources)
    splits = [
        split_file(source, detect_container(source), size) if is_shared and has_records(source) else []
        for source, is_shared in zip(sources, shared, strict=True)
    ]
    # Ids and errors name record numbers, so the records before each split are counted first.
    counts = iter(
        runtime.create_stream(chain.from_iterable(parts[:-1] for parts in splits)).map(_count_records)
    )
    plans = []
    for source, name, parts, is_shared in zip(
        sources, get_source_names(sources), splits, shared, strict=True
    ):
        readers, number = list[BlockReader](), 0
        if is_shared and not has_records(source):  # one document, which a worker streams
            readers.append(partial(_read_text, source, name, columns))
        for part in parts:
            readers.append(partial(_read_split, part, source, name, columns, number))
            number += 0 if part is parts[-1] else next(counts)
        plans.append(InputPlan(source, partial(_read_batches, source, name, columns, size), readers))
    next(counts, None)  # ends the execution, which releases its resources
    groups = _group_readers(list_readers(plans, shared, runtime.world_size), plans, size)
    return runtime.create_stream(
        DocumentSplit(rank, partial(_chain_readers, g)) for rank, g in enumerate(groups)
    )


def _count_records(split: Split) -> list[int]:
    return [sum(len(block.to_table()) for block in split())]


def _read_split(split: Split, *arguments: Any) -> list[Iterator[Document]]:
    return [read_record_documents((block.to_table() for block in split()), *arguments)]


def _read_text(source: Any, name: str, columns: Columns) -> list[Iterator[Document]]:
    return [read_source(source, name, columns)]


def _read_batches(source: Any, name: str, columns: Columns, size: int) -> Iterator[list[Document]]:
    """Yield lists of picklable documents, each with about `size` characters."""
    batch, length = [], 0
    for document in read_source(source, name, columns):
        batch.append(document := document._replace(paragraphs=list(document.paragraphs)))
        if (length := length + 1 + sum(map(len, document.paragraphs))) >= size:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


def _group_readers(
    readers: Iterable[tuple[int, BlockReader]], plans: list[InputPlan], size: int
) -> Iterator[list[BlockReader]]:
    """Join the readers of consecutive small files."""
    group, length = [], 0
    for index, reader in readers:
        group.append(reader)
        stamp = get_file_stamp(source) if is_path(source := plans[index].source) else None
        if (length := length + (stamp[0] if stamp else size)) >= size:
            yield group
            group, length = [], 0
    if group:
        yield group


def _chain_readers(readers: list[BlockReader]) -> Iterator[Document]:
    return (document for reader in readers for batch in reader() for document in batch)
