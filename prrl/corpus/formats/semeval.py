"""SemEval-2010 task 8: a numbered sentence with entity markers, then a label line and a comment line."""

import re
from collections.abc import Iterator
from itertools import compress

from prrl.corpus.formats.base import FileFormat, Record
from prrl.corpus.formats.markers import parse_markers
from prrl.io.files import FilePath
from prrl.io.streams import stream_lines
from prrl.utils.errors import InputError

_SENTENCE_LINE = re.compile(r'\s*(\d+)\s+"(.*)"\s*')
_FILE_START = re.compile(r'\d+[ \t]+"[^\r\n]*<e1>[^\r\n]*"[ \t]*(?:[\r\n]|$)')


def _group_lines(path: FilePath) -> Iterator[list[tuple[int, str]]]:
    lines: list[tuple[int, str]] = []
    for number, line in stream_lines(path):
        if lines and _SENTENCE_LINE.fullmatch(line):
            yield lines
            lines = []
        if lines or line.strip():
            lines.append((number, line))
    yield lines


def _read_file(path: FilePath) -> Iterator[Record]:
    for (_, first_line), *lines in _group_lines(path):
        _, record_id, sentence, _ = _SENTENCE_LINE.split(first_line)
        label, extras = None, {}
        for number, line in lines:
            if line.lstrip().startswith("Comment"):
                extras["comment"] = line.partition(":")[2].strip()
            elif line.strip() and (label or "<e1>" in line):
                raise InputError('expected a number and a "sentence" in quotes', path, f"line {number}")
            elif line.strip():
                label = line.strip()
        yield {"id": record_id, **parse_markers(sentence, label), **extras}


def _select_records(path: FilePath, keep: list[bool]) -> Iterator[bytes]:
    return (line.encode() for lines in compress(_group_lines(path), keep) for _, line in lines)


FORMAT = FileFormat(
    "SemEval-2010", lambda _, prefix: bool(_FILE_START.match(prefix)), _read_file, _select_records
)
