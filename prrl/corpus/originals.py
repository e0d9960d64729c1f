"""Writes selected records of a corpus unchanged, in the format of their input files."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prrl.corpus.formats.registry import FILE_FORMATS
from prrl.corpus.schema import Source
from prrl.io.delimited import read_delimited_batches
from prrl.io.files import FilePath, get_local_file, is_pipe
from prrl.io.json_records import select_json_records, split_json_lines
from prrl.io.records import Container
from prrl.io.schemas import join_tables
from prrl.io.streams import get_file_stamp, stream_lines
from prrl.utils.errors import InputError


def get_original_names(sources: Sequence[Source]) -> list[str]:
    """Return the file names that `write_originals` will use, or raise an InputError if it cannot run."""
    names = []
    for source in sources:
        if source.container == Container.TABLE:
            raise InputError("a table has no file format to keep; filter it by the verdicts", source.name)
        if not source.one_pair_each:
            cause = f"its records ({source.layout}) hold several pairs each"
            raise InputError(f"{cause}; use the OpenNRE output", source.name)
        if source.container not in _SELECTORS and source.container != Container.PARQUET:
            raise InputError(
                f"prrl cannot write {source.container} files; use the OpenNRE output", source.name
            )
        if is_pipe(source.name):
            raise InputError("--keep-format reads its input again; save the pipe to a file", source.name)
        if get_file_stamp(source.name) != source.stamp:
            raise InputError("the file has changed since it was read", source.name)
        if (name := Path(source.name).name) in names:
            raise InputError(f"two inputs are called {name}, so their outputs would collide; rename one")
        names.append(name)
    return names


def write_originals(sources: Sequence[Source], origins: pa.Table, directory: Path) -> list[Path]:
    """For each source, write a file of the same name with the records that `origins` lists."""
    paths = [directory / name for name in get_original_names(sources)]
    directory.mkdir(parents=True, exist_ok=True)
    source_indices, records = origins["source"].to_numpy(), origins["record"].to_numpy()
    for index, (source, path) in enumerate(zip(sources, paths, strict=True)):
        kept = np.unique(records[source_indices == index])
        if source.container == Container.PARQUET:
            pq.write_table(join_tables([pq.read_table(get_local_file(source.name))]).take(kept), path)
            continue
        with pa.output_stream(str(path), buffer_size=1 << 20) as file:
            file.writelines(
                _SELECTORS[source.container](source.name, np.bincount(kept).astype(bool).tolist())
            )
    return paths


def _select_delimited_rows(path: FilePath, keep: list[bool]) -> Iterator[bytes]:
    first_lines = {line for _, lines in read_delimited_batches(path) for line in lines}
    flags, is_kept = iter(keep), True  # the lines above the first row are the header
    for number, line in stream_lines(path):
        is_kept = next(flags, False) if number in first_lines else is_kept
        if is_kept:
            yield line.encode()


def _select_json_lines(path: FilePath, keep: list[bool]) -> Iterator[bytes]:
    return compress((text + b"\n" for block in split_json_lines(path) for text in block.texts), keep)


# Each takes a flag for every record up to the last one that is kept.
_SELECTORS: dict[str, Callable[[FilePath, list[bool]], Iterator[bytes]]] = {
    Container.DELIMITED: _select_delimited_rows,
    Container.JSON_LINES: _select_json_lines,
    Container.JSON_ARRAY: partial(select_json_records, nesting=1),
    Container.JSON_WRAPPED: partial(select_json_records, nesting=2),
    **{name: file_format.select for name, file_format in FILE_FORMATS.items() if file_format.select},
}
