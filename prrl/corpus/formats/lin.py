"""Lin et al.: two ids, two names, a relation and a sentence on each line."""

from collections.abc import Iterator
from itertools import compress

from prrl.corpus.columns import CORPUS_ALIASES, normalize_name
from prrl.corpus.formats.base import FileFormat, Record
from prrl.corpus.names import find_name
from prrl.io.files import FilePath
from prrl.io.streams import stream_lines
from prrl.utils.errors import InputError

_FIELDS = "head_id", "tail_id", "head", "tail", "relation", "sentence"
_END_MARKER = "###END###"


def _matches_file(_: FilePath, prefix: str) -> bool:
    """Without an end marker, require six columns that are not a header, with both names in the last."""
    line = prefix.partition("\n")[0].partition("\r")[0].strip()
    if line.endswith(_END_MARKER):
        return True
    cells = line.split("\t")
    if len(cells) != len(_FIELDS) or any(
        normalize_name(cell) in CORPUS_ALIASES["relation"] for cell in cells
    ):
        return False
    return all(find_name(cells[5], name) for name in cells[2:4])


def _read_file(path: FilePath) -> Iterator[Record]:
    has_markers = False
    for number, line in stream_lines(path):
        if not line.strip():
            continue
        content = line.rstrip().removesuffix(_END_MARKER).rstrip()
        cells = content.split("\t" if "\t" in content else None, len(_FIELDS) - 1)
        if len(cells) != len(_FIELDS):
            cause = f"expected {len(_FIELDS)} columns ({', '.join(_FIELDS)}) but found {len(cells)}"
            raise InputError(cause, path, f"line {number}")
        if has_markers and _END_MARKER not in line and not line.endswith(("\n", "\r")):
            raise InputError(f"it lacks its {_END_MARKER}; the file seems cut off", path, f"line {number}")
        has_markers = _END_MARKER in line
        cells[2:4] = (name.strip("_") for name in cells[2:4])
        yield dict(zip(_FIELDS, cells, strict=True))


def _select_records(path: FilePath, keep: list[bool]) -> Iterator[bytes]:
    return compress((line.encode() for _, line in stream_lines(path) if line.strip()), keep)


FORMAT = FileFormat("Lin et al.", _matches_file, _read_file, _select_records)
