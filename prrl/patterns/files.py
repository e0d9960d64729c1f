"""Readers for pattern files: prrl's line format, ReHession's JSON Lines and NERO's JSON array."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from prrl.io.files import FilePath, read_text
from prrl.io.streams import stream_lines
from prrl.patterns.language import FEW, GAP, Pattern, parse_pattern, parse_phrase
from prrl.patterns.masked import HEAD, TAIL
from prrl.utils.errors import InputError

type PatternSource = FilePath | Iterable[str]


def load_patterns(source: PatternSource) -> list[Pattern]:
    """Load patterns.

    Args:
        source: A pattern file, whose first character identifies its format, or lines in prrl's format.

    Returns:
        The patterns, in input order.

    Raises:
        InputError: If a pattern is malformed. The message names the file and the line.
    """
    if not isinstance(source, str | os.PathLike):
        return _parse_records(enumerate(source, 1), parse_pattern, None, "pattern")
    text = read_text(source)
    if not text.lstrip().startswith("["):
        return parse_lines(source, _parse_rehession if text.lstrip().startswith("{") else parse_pattern)
    try:
        return _parse_records(enumerate(orjson.loads(text), 1), _parse_nero, source, "item")
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", source, f"line {error.lineno}") from None


def parse_lines[T](path: FilePath, parse: Callable[[str], T]) -> list[T]:
    """Parse each line that is neither blank nor a comment, and convert a ValueError to an InputError."""
    lines = ((number, line.strip()) for number, line in stream_lines(path))
    return _parse_records(((n, line) for n, line in lines if line and line[0] != "#"), parse, path, "line")


def _parse_records[T](
    records: Iterable[tuple[int, Any]], parse: Callable[[Any], T], path: FilePath | None, unit: str
) -> list[T]:
    parsed = []
    for number, record in records:
        try:
            parsed.append(parse(record))
        except ValueError as error:
            cause = f"not valid JSON: {error.msg}" if isinstance(error, orjson.JSONDecodeError) else error
            raise InputError(str(cause), path, f"{unit} {number}") from None
    return parsed


def _parse_rehession(line: str) -> Pattern:
    """Keep only the phrase and the entity order, since a corpus has no entity types."""
    match orjson.loads(line):
        case {"Texture": str(phrase), "relationType": str(relation), "reserved": "0" | "1" | 0 | 1 as swap}:
            first, second = (TAIL, HEAD) if int(swap) else (HEAD, TAIL)
            return Pattern(relation, (first, GAP, *parse_phrase(phrase.replace("<JJ>", FEW)), GAP, second))
    raise ValueError("a ReHession pattern needs `Texture`, `relationType`, and `reserved` of 0 or 1")


def _parse_nero(record: Any) -> Pattern:
    match record:
        case [str(relation), str(phrase)]:
            phrase = re.sub(r"SUBJ-\w+", HEAD, re.sub(r"OBJ-\w+", TAIL, phrase))
            return Pattern(relation, parse_phrase(phrase))
    raise ValueError("a NERO pattern is a list of a relation and a phrase")
