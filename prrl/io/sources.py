"""Expands a data argument (paths, directories, globs, tables) into a list of sources."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from prrl.io.files import STANDARD_INPUT, FilePath, get_suffix, is_path, strip_compression_suffix
from prrl.io.streams import get_file_stamp
from prrl.io.uris import list_files, resolve_location
from prrl.utils.errors import InputError

RECORD_SUFFIXES = frozenset({".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv", ".xlsx"})
_HIDDEN_PATH = re.compile(r"(^|/)(\.|~\$|__MACOSX|_SUCCESS|_started_|_committed_|_temporary|_delta_log)")
_METADATA_FILE = re.compile(r"readme|licen[cs]e|dataset_infos?", re.IGNORECASE)
_SPLIT_NAME = re.compile(r"(?<![a-z])(train|test|dev|val)(?:ing|el|id|idation)?(?![a-z])")


class ArrowStream(Protocol):
    """An Arrow table, or a pandas or Polars DataFrame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type RecordSource = FilePath | ArrowStream | Iterable[Mapping[str, Any]]
type RecordSources = RecordSource | Sequence[RecordSource]


def list_inputs(data: RecordSources) -> list[Any]:
    """Return the items of a list of sources, or `[data]` for one source, such as a list of dicts."""
    if not isinstance(data, Sequence) or isinstance(data, str):
        return [data]
    if not data:
        raise InputError("the list of inputs is empty")
    return [data] if isinstance(data[0], Mapping) else list(data)


def expand_sources(data: RecordSources, suffixes: Collection[str] = RECORD_SUFFIXES) -> list[Any]:
    """Replace each directory and glob by its files.

    Args:
        data: A source or a list of sources.
        suffixes: The extensions of the files to take from a directory.

    Returns:
        File paths and in-memory tables, in order.

    Raises:
        InputError: If a glob or directory has no such file, or a directory mixes training and test files.
    """
    sources: list[Any] = []
    for source in list_inputs(data):
        for match in _expand_glob(source) if is_path(source) else [source]:
            is_directory = is_path(match) and resolve_location(match).is_dir()
            sources += _list_shards(match, suffixes) if is_directory else [match]
    return sources


def list_directory(directory: FilePath) -> list[str]:
    """List the files below a directory or S3 prefix in natural order, except hidden and empty ones."""
    location = resolve_location(directory)
    names = [name for name in list_files(location) if not _HIDDEN_PATH.search(name)]
    return _drop_zero_byte_shards([str(location / name) for name in sorted(names, key=_get_natural_key)])


def get_source_names(sources: Sequence[object]) -> list[str]:
    """Return a distinct short name for each source, from which record ids are built.

    >>> get_source_names(["a/train.jsonl.gz", "a/dev.csv", "b/dev.csv", "b/dev.csv", "-"])
    ['train', 'a/dev.csv', 'b/dev.csv', 'b/dev.csv(2)', 'stdin']
    """
    stems = [strip_compression_suffix(source).stem if is_path(source) else "table" for source in sources]
    stem_counts, name_counts, names = Counter(stems), Counter[str](), []
    for source, stem in zip(sources, stems, strict=True):
        name = "stdin" if stem == STANDARD_INPUT else stem
        if stem_counts[stem] > 1 and is_path(source):
            name = "/".join(Path(source).absolute().parts[-2:])
        name_counts[name] += 1
        names.append(name if name_counts[name] == 1 else f"{name}({name_counts[name]})")
    return [name.encode(errors="replace").decode() for name in names]


def _expand_glob(path: FilePath) -> Sequence[FilePath]:
    if path == "":  # an unset shell variable, which would name the working directory
        raise InputError("the path of an input is an empty string")
    if not glob.has_magic(os.fspath(path)) or resolve_location(path).exists():
        return [path]
    matches = glob.glob(os.fspath(path), recursive=True)  # noqa: PTH207
    if not _HIDDEN_PATH.search(Path(path).name):
        matches = [match for match in matches if not _HIDDEN_PATH.search(Path(match).name)]
    if not matches:
        raise InputError("there is no such file, and no local file matches it as a pattern", path)
    return _drop_zero_byte_shards(sorted(matches, key=_get_natural_key))


def _drop_zero_byte_shards(files: list[str]) -> list[str]:
    """Spark writes a file for an empty partition. If all are empty they stay, so that reading reports it."""
    stamps = (get_file_stamp(file) if get_suffix(file) in RECORD_SUFFIXES else None for file in files)
    return [file for file, stamp in zip(files, stamps, strict=True) if not stamp or stamp[0]] or files


def _list_shards(directory: FilePath, suffixes: Collection[str]) -> list[str]:
    files = [file for file in list_directory(directory) if get_suffix(file) in suffixes]
    files = [file for file in files if not _METADATA_FILE.fullmatch(Path(file).stem)]
    if not files:
        raise InputError(f"this directory has no file that ends in {', '.join(sorted(suffixes))}", directory)
    prefix = str(resolve_location(directory))
    splits = [set(_SPLIT_NAME.findall(file.removeprefix(prefix).lower())) for file in files]
    if len({frozenset(names) for names in splits if names}) > 1:
        names = ", ".join(sorted(set().union(*splits)))
        raise InputError(f"this directory mixes splits ({names}); name the files, or use a glob", directory)
    return files


def _get_natural_key(path: str) -> list[str]:
    """Sort `part-2` before `part-10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
