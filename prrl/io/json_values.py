"""Parses one JSON record without losing digits."""

import json
from contextlib import suppress
from typing import Any

import orjson

from prrl.io.files import FilePath, decode_utf8
from prrl.utils.errors import InputError

MAX_DEPTH = 100
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def parse_json_record(text: bytes, path: FilePath, line: int) -> dict[str, Any]:
    """Parse the JSON object that starts on `line` of `path`. NaN, which Python writes, becomes None."""
    # orjson is the fast path. It rounds integers beyond 64 bits, and rejects NaN and lone surrogates.
    if b"0" * 19 not in text.translate(_DIGITS_TO_ZERO):
        with suppress(orjson.JSONDecodeError):
            if isinstance(record := orjson.loads(text), dict):
                return record
    try:
        record = json.loads(decode_utf8(text, path, line), parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        if not error.doc[error.pos :].strip():
            cause += "; a bracket is missing, or the file is cut off"
        raise InputError(cause, path, f"line {line + error.lineno - 1}") from None
    except RecursionError:
        raise InputError(TOO_DEEP, path, f"line {line}") from None
    except ValueError:
        raise InputError("it holds a number with thousands of digits", path, f"line {line}") from None
    if not isinstance(record, dict):
        raise InputError("expected a JSON object for each record", path, f"line {line}")
    return record
