"""Reads and writes the JSON metadata of runs and models, which states its kind and format version."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from prrl.io.files import read_text
from prrl.utils.errors import InputError


def write_metadata(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    document = {"format": f"prrl {kind}", "format_version": version, **content}
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    path.write_bytes(orjson.dumps(document, option=options))


def read_metadata(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    """Return the document, or raise InputError if it is of another kind or of a newer version."""
    try:
        document = orjson.loads(read_text(path))
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", path, f"line {error.lineno}") from None
    if not isinstance(document, dict) or document.get("format") != f"prrl {kind}":
        raise InputError(f"this does not describe a prrl {kind}", path)
    version = document.get("format_version")
    if version not in range(1, newest_version + 1):
        raise InputError(f"format version {version} is unknown to this prrl; upgrade prrl", path)
    return document
