"""Opens input files, pipes and standard input, with errors that name the file."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeIs

import pyarrow as pa

from prrl.io.uris import RemotePath, fetch_file, resolve_location
from prrl.utils.errors import InputError

FilePath = str | os.PathLike[str]

NOT_UTF8 = "this is not UTF-8 text; save the file as UTF-8"
STANDARD_INPUT = "-"
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSION_SUFFIXES = tuple(_CODECS)


def is_path(source: Any) -> TypeIs[FilePath]:
    return isinstance(source, str | os.PathLike)


def is_pipe(path: FilePath) -> bool:
    return os.fspath(path) in (STANDARD_INPUT, "/dev/stdin") or Path(path).is_fifo()


def strip_compression_suffix(path: FilePath) -> Path:
    file = Path(path)
    return file.with_suffix("") if file.suffix in COMPRESSION_SUFFIXES else file


def get_suffix(source: object) -> str:
    """Return a path's lower-case extension, ignoring compression, or "" for an in-memory table.

    >>> get_suffix("train.JSONL.gz")
    '.jsonl'
    """
    return strip_compression_suffix(source).suffix.lower() if is_path(source) else ""


def get_local_file(path: FilePath) -> Path:
    """Return a seekable local file: `path` itself, or a temporary copy of a pipe or an S3 object."""
    if not is_pipe(path):
        return fetch_file(path)
    return _spool_pipe(
        os.fspath(path), None if os.fspath(path) == STANDARD_INPUT else Path(path).stat().st_ino
    )


@cache
def _spool_pipe(path: str, inode: int | None) -> Path:
    """Drain a pipe once: format detection and job restarts read the input again."""
    copy = Path(tempfile.mkdtemp(prefix="prrl-pipe-"), Path(path).name)
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    with (
        nullcontext(sys.stdin.buffer) if inode is None else Path(path).open("rb") as pipe,
        copy.open("wb") as file,
    ):
        file.writelines(iter(lambda: pipe.read(1 << 20), b""))
    return copy


@contextmanager
def open_bytes(path: FilePath) -> Iterator[pa.NativeFile]:
    """Open a file for reading, and decompress it according to its extension."""
    location, suffix = resolve_location(path), Path(path).suffix
    try:
        file = location.open("rb") if isinstance(location, RemotePath) else str(get_local_file(path))
        with pa.input_stream(file, _CODECS.get(suffix)) as stream:
            yield stream
    except FileNotFoundError:
        raise InputError("there is no such file", path) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error}", path) from None


def map_temporary_file(name: str, write: Callable[[Path], None]) -> pa.Buffer:
    """Return what `write` writes as a memory map of an unlinked file, which uses no memory until read."""
    with tempfile.TemporaryDirectory() as directory:
        write(file := Path(directory, name))
        with pa.memory_map(str(file)) as mapped:
            return mapped.read_buffer()


def read_bytes(path: FilePath) -> bytes:
    with open_bytes(path) as stream:
        return stream.read()


def read_text(path: FilePath) -> str:
    return decode_utf8(read_bytes(path), path)


def decode_utf8(content: bytes, path: FilePath, first_line: int = 1) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + error.object.count(b"\n", 0, error.start)
        raise InputError(NOT_UTF8, path, f"line {line}") from None


@contextmanager
def add_error_context(source: object) -> Iterator[None]:
    """Add the path of `source` to an InputError that names no file."""
    try:
        yield
    except InputError as error:
        file = error.file or (source if is_path(source) else None)
        raise InputError(error.cause, file, error.record) from None
