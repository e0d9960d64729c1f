"""Reads a text file by line, or in blocks of whole lines for workers. Lines end in LF, CRLF or CR."""

import codecs
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prrl.io.files import FilePath, open_bytes
from prrl.io.json_values import parse_json_record
from prrl.io.streams import MAX_RECORD_BYTES, RECORD_TOO_LARGE, stream_lines
from prrl.utils.errors import InputError

BLOCK_BYTES = 4 << 20


def split_line_blocks(
    path: FilePath, size: int, start: int = 0, end: int = sys.maxsize
) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the first line number and the lines of each block of about `size` bytes, without line ends.

    Only the bytes from `start` to `end` are read, and lines are numbered from there.
    """
    first_line, pending, remaining = 1, b"", end - start
    with open_bytes(path) as stream:
        if start:
            stream.seek(start)
        # A short remainder joins the last block.
        while pending := pending + (chunk := stream.read(size if remaining > 1.5 * size else remaining)):
            remaining -= len(chunk)
            # A final CR may be the first half of a CRLF.
            length = max(pending.rfind(b"\n"), pending.rfind(b"\r", 0, -1)) + 1 if chunk else len(pending)
            lines, pending = pending[:length].removeprefix(codecs.BOM_UTF8).splitlines(), pending[length:]
            if len(lines[0] if lines else pending) > MAX_RECORD_BYTES:
                raise InputError(RECORD_TOO_LARGE, path, f"line {first_line}")
            yield first_line, lines
            first_line += len(lines)


@contextmanager
def offset_line_numbers(path: FilePath, start: int) -> Iterator[None]:
    """Add the lines before byte `start` to the line number of an InputError. Only an error counts them."""
    try:
        yield
    except InputError as error:
        if not (start and error.record):
            raise
        skipped = sum(len(lines) for _, lines in split_line_blocks(path, BLOCK_BYTES, end=start))
        line = skipped + int(error.record.removeprefix("line "))
        raise InputError(error.cause, error.file, f"line {line}") from None


def read_lines(path: FilePath) -> Iterator[tuple[str, str]]:
    """Yield the location ("line 3") and text of each non-blank line."""
    return ((f"line {number}", line.rstrip("\r\n")) for number, line in stream_lines(path) if line.strip())


def read_json_lines(path: FilePath) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and JSON object of each non-blank line."""
    for number, line in stream_lines(path):
        if line.strip():
            yield f"line {number}", parse_json_record(line.rstrip().encode(), path, number)
