"""Streams the paragraphs of documents from text files, directories and tables."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from prrl.corpus.columns import ColumnAliases, find_columns
from prrl.corpus.config import Columns
from prrl.io.files import get_suffix, is_path, is_pipe
from prrl.io.records import read_prefix, read_tables
from prrl.io.sources import (
    RECORD_SUFFIXES,
    RecordSources,
    expand_sources,
    get_source_names,
    list_directory,
    list_inputs,
)
from prrl.io.streams import stream_lines
from prrl.io.uris import resolve_location
from prrl.io.values import to_labels, to_values
from prrl.utils.errors import InputError

type TextSource = RecordSources

_TEXT_SUFFIXES = {".txt", ".text", ".md"}
_SUFFIXES = {"", *_TEXT_SUFFIXES, *RECORD_SUFFIXES}
_DOCUMENT_COLUMNS: ColumnAliases = {
    "text": ("text", "content", "contents", "body", "document", "article", "paragraph", "sentence"),
    "id": ("id", "docid", "documentid"),
    "subject": ("subject", "subjectid", "entity", "entityid"),
    "title": ("title", "name", "headword"),
}
_SAMPLE_LINES = 200
_MAX_WRAP_WIDTH = 120
_MAX_PARAGRAPH_LINES = 1_000
_FINAL_PUNCTUATION = re.compile(r"[.!?。！？:][\"'”’)\]」]*\s*$")
_INNER_PUNCTUATION = re.compile(r"\w\w[.!?] +\w|[。！？]\w")


class Document(NamedTuple):
    name: str
    paragraphs: Iterable[str]
    subject_keys: tuple[str, ...] = ()
    """Ids or names that may identify the entity that the document is about, most reliable first."""


def list_sources(texts: TextSource) -> tuple[list[Any], list[Path]]:
    """Return the files and tables to read, and the files in directories with an unsupported extension."""
    sources, skipped_files = [], []
    for source in list_inputs(texts):
        if is_path(source) and resolve_location(source).is_dir():
            files = list_directory(source)
            sources += [file for file in files if get_suffix(file) in _SUFFIXES]
            skipped_files += [Path(file) for file in files if get_suffix(file) not in _SUFFIXES]
        else:
            sources += expand_sources([source], _SUFFIXES)
            if is_path(last := sources[-1]) and not (is_pipe(last) or resolve_location(last).exists()):
                raise InputError("there is no such file or directory", source)
    if not sources:
        raise InputError("there are no text files here (.txt, .md, .jsonl, .csv, .parquet, .xlsx)", texts)
    return sources, skipped_files


def read_documents(sources: list[Any], columns: Columns) -> Iterator[Document]:
    """Yield one document per text file, and one per record of a table."""
    for source, name in zip(sources, get_source_names(sources), strict=True):
        yield from read_source(source, name, columns)


def read_source(source: Any, name: str, columns: Columns) -> Iterator[Document]:
    """Yield the documents of one file or table, whose short `name` is the prefix of missing ids."""
    if has_records(source):
        yield from read_record_documents(read_tables(source), source, name, columns)
    else:
        lines = (line for _, line in stream_lines(source))
        yield Document(name, _split_paragraphs(lines), _get_subject_keys(None, *get_source_names([source])))


def has_records(source: Any) -> bool:
    """Return whether `source` is a table of documents, and not one text."""
    return not is_path(source) or get_suffix(source) in RECORD_SUFFIXES or read_prefix(source)[:2] == b'{"'


def read_record_documents(
    tables: Iterable[pa.Table], source: Any, name: str, columns: Columns, number: int = 0
) -> Iterator[Document]:
    """Yield the documents in `tables`, which follow `number` earlier records of `source`."""
    requested = {part: column for part, column in columns if column and part in _DOCUMENT_COLUMNS}
    aliases = {part: names for part, names in _DOCUMENT_COLUMNS.items() if part not in requested}
    file = source if is_path(source) else name
    for table in tables:
        found = find_columns(table, aliases, requested)
        for part in ("text", *requested):
            if part not in found:
                raise found.build_missing_error(part, file)
        keys = (to_labels(found[part]).to_pylist() for part in ("subject", "id", "title"))
        for text, subject, record_id, title in zip(to_values(found["text"]), *keys, strict=True):
            number += 1
            if isinstance(text, dict):
                raise InputError(
                    "its text is an object; name the key with --column", file, f"record {number}"
                )
            text = "\n\n".join(map(str, text)) if isinstance(text, list) else str(text or "")
            paragraphs = _split_paragraphs(text.splitlines())
            yield Document(
                record_id or f"{name}:{number}", paragraphs, _get_subject_keys(subject, record_id, title)
            )


def _get_subject_keys(subject: str | None, *keys: str | None) -> tuple[str, ...]:
    """An id or title without a letter is omitted, since it can equal an entity id by coincidence."""
    return tuple(filter(None, (subject, *(key for key in keys if key and any(map(str.isalpha, key))))))


def _split_paragraphs(lines: Iterable[str]) -> Iterator[str]:
    """Each line is a paragraph, unless the text is hard-wrapped: then blank lines separate paragraphs."""
    remaining = iter(lines)
    sample = list(islice(remaining, _SAMPLE_LINES))
    max_lines = _MAX_PARAGRAPH_LINES if _is_wrapped(sample) else 1
    buffer: list[str] = []
    for line in chain(sample, remaining, [""]):
        if words := line.split():
            buffer.append(" ".join(words))
        if buffer and (not words or len(buffer) == max_lines):
            yield unicodedata.normalize("NFC", " ".join(buffer))
            buffer = []


def _is_wrapped(lines: list[str]) -> bool:
    """Whether all lines are short, and most full-width lines end in the middle of a sentence."""
    if len(lines) < 2 or (width := max(map(len, lines))) > _MAX_WRAP_WIDTH:
        return False
    full = [line for line, following in pairwise(lines) if following.strip() and len(line) > 0.7 * width]
    unterminated = sum(not _FINAL_PUNCTUATION.search(line) for line in full)
    punctuated = sum(
        bool(_FINAL_PUNCTUATION.search(line) or _INNER_PUNCTUATION.search(line)) for line in lines
    )
    # Lines with hardly any punctuation are a list, or one sentence each.
    return 2 * unterminated > len(full) and 6 * punctuated >= sum(bool(line.strip()) for line in lines)
