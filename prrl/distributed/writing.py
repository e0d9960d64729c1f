"""Writes outputs that workers encode: one file, or a directory with one shard per partition."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from prrl.distributed.worker_group import ObjectRef, WorkerArguments, WorkerGroup
from prrl.io.output import get_shard_name
from prrl.io.tables import create_parquet_writer, encode_part


def write_partitions(
    group: WorkerGroup[Any],
    task: Callable[..., pa.Table | bytes],
    arguments: WorkerArguments,
    path: Path,
    *,
    sharded: bool = False,
) -> None:
    """Write the results of `task` in rank order, with a bounded number of them in memory.

    Args:
        group: The workers that run `task`.
        task: Returns a table, or the bytes of JSON Lines.
        arguments: One tuple per worker.
        path: The staged output, whose extension names the format.
        sharded: Whether `path` becomes a directory of shards.
    """
    if path.suffix.lower() == ".parquet" and not sharded:
        calls = ((group.select_workers([rank]), args) for rank, args in enumerate(arguments))
        refs = ((worker.submit_each(task, [args])[0],) for worker, args in calls)
        encoder = group.select_workers([0]).derive_group(_ParquetEncoder)
        with path.open("wb") as file:
            file.writelines(
                encoder.select_workers([0] * len(group)).stream_each(_ParquetEncoder.encode, refs)
            )
            file.writelines(encoder.run_all(_ParquetEncoder.close))
        return
    writer = PartWriter(path, sharded)
    numbered = ((task, args, writer, index) for index, args in enumerate(arguments))
    for index, part in enumerate(group.stream_each(_write_result, numbered)):
        writer.store_part(part, index)


class PartWriter:
    """Workers call `write_part`, and the driver passes their results to `store_part`, in order."""

    def __init__(self, path: Path, sharded: bool) -> None:
        self.path, self.sharded = path.absolute(), sharded
        if sharded:
            path.mkdir(exist_ok=True)

    def write_part(self, content: pa.Table | bytes, index: int) -> bytes | None:
        """Encode a part. Return it, unless it is a shard and this node has the output directory."""
        data = encode_part(content, self.path, header=self.sharded or index == 0)
        # A staging directory has a random name, so another node has it only through shared storage.
        if not (self.sharded and self.path.is_dir()):
            return data
        self._get_shard_path(index).write_bytes(data)
        return None

    def store_part(self, data: bytes | None, index: int) -> None:
        """Write a part that a worker returned. The first part of a single file replaces its content."""
        if not self.sharded:
            with self.path.open("ab" if index else "wb") as file:
                file.write(data or b"")
        elif data is not None:
            self._get_shard_path(index).write_bytes(data)

    def _get_shard_path(self, index: int) -> Path:
        return self.path / get_shard_name(self.path.name, index)


class _ParquetEncoder:
    """A Parquet file has one footer, so one worker encodes all of it. Each call returns the new bytes."""

    def __init__(self, _host: object) -> None:
        self._sink = io.BytesIO()
        self._writer: Any = None

    def encode(self, ref: ObjectRef[pa.Table]) -> bytes:
        table = ref.get()
        self._writer = self._writer or create_parquet_writer(self._sink, table.schema)
        self._writer.write_table(table)
        return self._drain_sink()

    def close(self) -> bytes:
        self._writer.close()
        return self._drain_sink()

    def _drain_sink(self) -> bytes:
        data = self._sink.getvalue()
        self._sink.seek(0)
        self._sink.truncate()
        return data


def _write_result(
    worker: Any, task: Callable[..., Any], args: tuple, writer: PartWriter, index: int
) -> bytes | None:
    return writer.write_part(task(worker, *args), index)
