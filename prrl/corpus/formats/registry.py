"""Lists the corpus formats. To add one, write a module that defines `FORMAT` and append it here."""

from pathlib import Path

import pyarrow as pa

from prrl.corpus.formats import (
    bioc,
    brat,
    casrel,
    cotype,
    doccano,
    docred,
    fewrel,
    label_studio,
    lin,
    pubtator,
    relation_lists,
    semeval,
)
from prrl.corpus.formats.base import FileFormat, RecordLayout
from prrl.io.files import FilePath
from prrl.io.records import read_prefix

# The first format that matches is used.
_FORMATS = (
    brat.FORMAT,
    bioc.FORMAT,
    pubtator.FORMAT,
    fewrel.FILE_FORMAT,
    semeval.FORMAT,
    lin.FORMAT,
    cotype.FORMAT,
    casrel.FORMAT,
    docred.FORMAT,
    fewrel.FORMAT,
    doccano.FORMAT,
    label_studio.FORMAT,
    relation_lists.FORMAT,
)
FILE_FORMATS = {entry.name: entry for entry in _FORMATS if isinstance(entry, FileFormat)}
LAYOUTS = {entry.name: entry for entry in _FORMATS if isinstance(entry, RecordLayout)}


def detect_file_format(path: FilePath) -> FileFormat | None:
    prefix = "" if Path(path).is_dir() else read_prefix(path).decode(errors="replace").lstrip()
    return next((entry for entry in FILE_FORMATS.values() if entry.matches(path, prefix)), None)


def detect_layout(records: pa.Table) -> str | None:
    return next((name for name, layout in LAYOUTS.items() if layout.matches(records)), None)
