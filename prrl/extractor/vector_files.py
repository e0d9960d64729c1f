"""Streaming readers of word vector files: GloVe text, and word2vec text and binary."""

import io
from collections.abc import Callable, Container, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from prrl.io.files import open_bytes
from prrl.io.streams import stream_lines
from prrl.utils.errors import InputError

SUFFIXES = ".txt", ".vec", ".bin", ".gz", ".bz2", ".zst"
_MAX_SIZE = 10_000
_MAX_WORD_BYTES = 10_000

# The location in the file, the word, and a parser of its vector. Parsing is lazy: most words are skipped.
type _Entry = tuple[str, str, Callable[[], np.ndarray]]


def read_vectors(path: Path, requested: Container[str], prefix_count: int) -> dict[str, np.ndarray]:
    """Read the first `prefix_count` words and the `requested` words, lowercased. Duplicates are ignored."""
    entries = _read_binary_entries(path) if ".bin" in path.suffixes else _read_text_entries(path)
    vectors: dict[str, np.ndarray] = {}
    for index, (location, spelling, parse_vector) in enumerate(entries):
        word = spelling.lower()
        if word not in vectors and (index < prefix_count or word in requested):
            try:
                vectors[word] = np.asarray_chkfinite(parse_vector())
            except ValueError as error:
                raise InputError(f"this is not a word and its vector: {error}", path, location) from None
    if not vectors:
        raise InputError("the file contains no word vectors", path)
    return vectors


def _read_text_entries(path: Path) -> Iterator[_Entry]:
    size = 0
    for number, line in stream_lines(path):
        if line.isspace() or (number == 1 and _parse_header(line)):
            continue
        line = line.replace("\t", " ").rstrip()
        size = size or max(line.count(" "), 1)
        word, *numbers = line.rsplit(" ", size)  # from the right, since a word may contain spaces
        yield f"line {number}", word, partial(_parse_vector, numbers, size)


def _parse_vector(numbers: list[str], size: int) -> np.ndarray:
    if len(numbers) != size:
        raise ValueError(f"expected {size} numbers, as on the first line, but found {len(numbers)}")
    return np.array(numbers, np.float32)


def _read_binary_entries(path: Path) -> Iterator[_Entry]:
    with open_bytes(path) as raw:
        stream = io.BufferedReader(raw)
        size = _parse_header(stream.readline(100).decode(errors="replace"))
        if not size:
            raise InputError("this is not word2vec's binary format", path)
        number = 0
        while word := _read_binary_word(stream):
            number += 1
            content = stream.read(4 * size)
            if len(content) < 4 * size:
                raise InputError("the file is truncated", path, f"word {number}")
            yield f"word {number}", word, partial(np.frombuffer, content, "<f4")


def _read_binary_word(stream: BinaryIO) -> str:
    word = bytearray()
    while (byte := stream.read(1)) not in (b" ", b"") and len(word) < _MAX_WORD_BYTES:
        word += byte
    return word.lstrip(b"\n").decode(errors="replace")


def _parse_header(line: str) -> int | None:
    """Return the vector size from a word2vec header, "<word count> <size>", or None for another line."""
    match line.split():
        case [words, size] if words.isdecimal() and size.isdecimal() and int(size) <= _MAX_SIZE:
            return int(size)
    return None
