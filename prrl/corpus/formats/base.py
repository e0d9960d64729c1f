"""The two kinds of format that a module can define."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from prrl.io.files import FilePath

type Record = dict[str, Any]


@dataclass(frozen=True)
class FileFormat:
    """A file syntax that `prrl.io.records` does not read.

    Attributes:
        name: Shown by `prrl check`, and stored in runs.
        matches: Whether a file has this format, from its path and its first 64 KB.
        read: Yields the file's records.
        select: Yields the file's bytes with only the records whose flag is set, for `--keep-format`.
    """

    name: str
    matches: Callable[[FilePath, str], bool]
    read: Callable[[FilePath], Iterator[Record]]
    select: Callable[[FilePath, list[bool]], Iterator[bytes]] | None = None


@dataclass(frozen=True)
class RecordLayout:
    """A kind of record that lists its entity pairs, in any container.

    Attributes:
        name: Shown by `prrl check`, and stored in runs.
        matches: Whether a source has this layout, from its first block of records.
        expand: Yields an OpenNRE record for each pair. It pops the fields that it uses; the others are
            copied to every pair.
    """

    name: str
    matches: Callable[[pa.Table], bool]
    expand: Callable[[Record], Iterator[Record]]
