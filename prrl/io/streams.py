"""Streams the lines of a text file in bounded memory."""

import io
from collections.abc import Iterator
from functools import partial

from prrl.io.files import NOT_UTF8, FilePath, is_pipe, open_bytes
from prrl.io.uris import RemotePath, resolve_location
from prrl.utils.errors import InputError

_BUFFER_BYTES = 1 << 20  # each read of an object is a request
MAX_RECORD_BYTES = 16 << 20
RECORD_TOO_LARGE = f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MB"


def stream_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, with its line end: LF, CRLF or CR."""
    with open_bytes(path) as stream:
        # Decoding runs ahead of the lines. Escaping bad bytes lets the error name their line.
        text = io.TextIOWrapper(
            io.BufferedReader(stream, _BUFFER_BYTES), "utf-8-sig", "surrogateescape", newline=""
        )
        for number, line in enumerate(iter(partial(text.readline, MAX_RECORD_BYTES + 1), ""), start=1):
            try:
                size = len(line.encode())
            except UnicodeEncodeError:
                raise InputError(NOT_UTF8, path, f"line {number}") from None
            if size > MAX_RECORD_BYTES:
                raise InputError(RECORD_TOO_LARGE, path, f"line {number}")
            yield number, line


def get_file_stamp(path: FilePath) -> tuple[int, int] | None:
    """Return the size and modification time, or None for a pipe or a missing file."""
    file = resolve_location(path)
    if is_pipe(path) or not file.exists():
        return None
    return file.stamp() if isinstance(file, RemotePath) else (file.stat().st_size, file.stat().st_mtime_ns)
