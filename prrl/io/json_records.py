"""Splits JSON and JSON Lines files into blocks of unparsed records, and parses those with Arrow."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from prrl.io.files import FilePath, add_error_context, open_bytes
from prrl.io.json_values import MAX_DEPTH, TOO_DEEP, parse_json_record
from prrl.io.line_blocks import BLOCK_BYTES, offset_line_numbers, split_line_blocks
from prrl.io.streams import MAX_RECORD_BYTES, RECORD_TOO_LARGE
from prrl.io.values import is_list, to_table
from prrl.utils.errors import InputError

_SAMPLE_RECORDS = 100
_STRING = rb'"(?:[^"\\]|\\.)*+"'
# What may stand between records, for each number of brackets around them.
_SEPARATORS = [re.compile(p) for p in (rb"[\s,]*", rb"[\s,\[\]]*", rb"(?:[\s,:\[\]{}]|%b)*" % _STRING)]


@dataclass(frozen=True)
class JsonBlock:
    """Records as they are written, and the line on which each starts."""

    path: FilePath
    texts: Sequence[bytes]
    lines: Sequence[int]
    schema_cache: list[pa.Schema]
    """The schema of the last block that Python parsed. The blocks of a file share it within a process."""
    separators: Sequence[bytes] = ()
    """The bytes before each record, unless the file has one record per line."""
    start: int = 0
    """The byte offset from which `lines` count."""

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for text, line in zip(self.texts, self.lines, strict=True):
            yield f"line {line}", parse_json_record(text, self.path, line)

    def to_table(self) -> pa.Table:
        """Arrow parses the block if it matches the schema of earlier records; otherwise Python does."""
        with add_error_context(self.path), offset_line_numbers(self.path, self.start):
            if not self.schema_cache:
                self.schema_cache.append(to_table([*islice(self._parse_records(), _SAMPLE_RECORDS)]).schema)
            with suppress(pa.ArrowException):
                table = _parse_with_schema(b"\n".join(self.texts), self.schema_cache[0])
                if len(table) == len(self.texts) and not any(map(_may_be_rounded, table.columns)):
                    return table
            table = to_table(list(self._parse_records()))
            self.schema_cache[0] = table.schema
            return table

    def _parse_records(self) -> Iterator[dict[str, Any]]:
        for text, (location, record) in zip(self.texts, self.records(), strict=True):
            if text.count(b"[") + text.count(b"{") > MAX_DEPTH and _find_brackets(text)[1].max() > MAX_DEPTH:
                raise InputError(TOO_DEEP, self.path, location)
            yield record


def split_json_lines(path: FilePath) -> Iterator[JsonBlock]:
    """Yield blocks of a file with one record per line, or of indented records one after another."""
    blocks = read_json_range(path, (0, sys.maxsize), [])
    if first := next(blocks, None):
        yield from chain([first], blocks) if _is_one_value(first.texts[0]) else split_json_document(path, 0)


def read_json_range(path: FilePath, bounds: tuple[int, int], schema_cache: list) -> Iterator[JsonBlock]:
    """Yield the blocks in a byte range of whole lines, of a file with one record per line."""
    with offset_line_numbers(path, bounds[0]):
        for first_line, lines in split_line_blocks(path, BLOCK_BYTES, *bounds):
            if indices := [index for index, line in enumerate(lines) if line and not line.isspace()]:
                numbers = [first_line + index for index in indices]
                yield JsonBlock(path, [lines[i] for i in indices], numbers, schema_cache, start=bounds[0])


def has_record_per_line(prefix: bytes) -> bool:
    """Return whether the first non-blank line of a file's `prefix` is one whole value."""
    return any(map(_is_one_value, prefix.lstrip().splitlines()[:1]))


def split_json_document(path: FilePath, nesting: int) -> Iterator[JsonBlock]:
    """Yield blocks of the objects that lie inside `nesting` brackets: 1 for an array of records.

    Arrow reads only JSON Lines, and the streaming parsers build a Python object for every value.
    """
    line, depth, schema_cache = 1, 0, list[pa.Schema]()
    with open_bytes(path) as stream:
        data = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        while True:
            offsets, depths = _find_brackets(data, depth)
            codes = np.frombuffer(data, np.uint8)
            ends = (offsets[(depths == nesting) & (codes[offsets] == ord("}"))] + 1).tolist()
            starts = offsets[(depths == nesting + 1) & (codes[offsets] == ord("{"))][: len(ends)]
            lines = (line + np.searchsorted(np.flatnonzero(codes == ord("\n")), starts)).tolist()
            texts = [data[start:end] for start, end in zip(starts.tolist(), ends, strict=False)]
            separators = [data[end:start] for end, start in zip([0, *ends], starts.tolist(), strict=False)]
            for separator in dict.fromkeys(separators):
                _check_separator(separator, nesting, path, lines[separators.index(separator)])
            if texts and len(texts[0]) > MAX_RECORD_BYTES:
                raise InputError(RECORD_TOO_LARGE, path, f"line {lines[0]}")
            if texts:
                yield JsonBlock(path, texts, lines, schema_cache, separators)
                line, data, depth = lines[-1] + texts[-1].count(b"\n"), data[ends[-1] :], nesting
            next_line = line + data.count(b"\n", 0, len(data) - len(data.lstrip(b" \t\r\n,[")))
            if len(data) > MAX_RECORD_BYTES:
                raise InputError(f"{RECORD_TOO_LARGE}, or a bracket is missing", path, f"line {next_line}")
            if not (chunk := stream.read(BLOCK_BYTES)):
                break
            data += chunk
    if depths[-1] if len(depths) else depth:
        cause = "the JSON is never closed; a bracket or a quotation mark is missing, or the file is cut off"
        raise InputError(cause, path, f"line {next_line}")
    _check_separator(data, nesting, path, next_line + data.count(b"\n"))


def select_json_records(path: FilePath, keep: Iterable[bool], nesting: int) -> Iterator[bytes]:
    """Yield a file of the same structure that has only the records whose flag is set, unchanged."""
    flags, delimiter, closing = iter(keep), b"", b""
    yield b"{" if nesting == 2 else b"["
    for block in split_json_document(path, nesting):
        for separator, text in zip(block.separators, block.texts, strict=True):
            for key in find_group_keys(separator):
                yield b"%b%b: [" % (closing, key)
                delimiter, closing = b"", b"],\n"
            if next(flags, False):
                yield delimiter + text
                delimiter = b",\n"
    yield b"]}\n" if nesting == 2 else b"]\n"


def find_group_keys(separator: bytes) -> list[bytes]:
    """Return the keys, as JSON strings, that stand before a record of `{"key": [records], ...}`."""
    return re.findall(_STRING, separator)


def _check_separator(separator: bytes, nesting: int, path: FilePath, end_line: int) -> None:
    if unexpected := _SEPARATORS[nesting].sub(b"", separator, count=1):
        cause = "expected a JSON object for each record, one per line or all in one array"
        raise InputError(cause, path, f"line {end_line - unexpected.count(b'\n')}")


def _find_brackets(data: bytes, initial_depth: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset of each bracket outside a string, and the nesting depth after it."""
    codes = np.frombuffer(data, np.uint8)
    backslashes = np.flatnonzero(codes[:-1] == ord("\\"))
    run_starts = np.maximum.accumulate(backslashes * (np.diff(backslashes, prepend=-2) > 1))
    folded = codes | 0x20  # maps [ and ] to { and }
    is_syntax = codes == ord('"')
    is_syntax |= folded == ord("{")
    is_syntax |= folded == ord("}")
    is_syntax[backslashes[(backslashes - run_starts) % 2 == 0] + 1] = False  # escaped characters
    offsets = np.flatnonzero(is_syntax)
    is_quote = codes[offsets] == ord('"')
    offsets = offsets[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    return offsets, initial_depth + np.cumsum(np.where(folded[offsets] == ord("{"), 1, -1))


def _is_one_value(line: bytes) -> bool:
    return not line.rstrip().endswith(b",") and np.count_nonzero(_find_brackets(line)[1] == 0) == 1


def _parse_with_schema(data: bytes, schema: pa.Schema) -> pa.Table:
    # With type inference, Arrow would convert text that looks like a date.
    table = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )
    table.validate(full=True)
    return table


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Return whether a long integer may have been parsed as a float."""
    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if is_list(column.type):
        return _may_be_rounded(pc.list_flatten(column))
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
