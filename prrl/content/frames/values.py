"""Parsing of values and keys. Values are stored as text, so JSON 5 equals "5" in a CSV."""

import datetime
import math
import re
from collections.abc import Set

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?", re.ASCII)
_DATE = re.compile(r"\+?(\d{4})(?:-(0\d|1[0-2])(?:-([0-2]\d|3[01])(?:[T ]\d\d:\d\d[\d:.+Z-]*)?)?)?", re.ASCII)


def format_value(value: object) -> str:
    """Return a scalar as text, or "" if it is missing.

    >>> [format_value(value) for value in (5.0, True, None, math.nan, " NA ", datetime.date(1950, 11, 28))]
    ['5', 'true', '', '', 'NA', '1950-11-28']
    """
    match value:
        case str():
            return value.strip()
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float():
            return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
        case datetime.date():
            return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def parse_number(text: str) -> float:
    """Parse a plain decimal number; return NaN for any other text."""
    return float(text) if len(text) < 32 and _NUMBER.fullmatch(text) else math.nan


def parse_date(text: str) -> float:
    """Parse an ISO date as the number YYYYMMDD, with 00 for a missing part; otherwise return NaN.

    >>> parse_date("1950-11-28T10:00:00Z"), parse_date("1950"), parse_date("28/11/1950")
    (19501128.0, 19500000.0, nan)
    """
    match = _DATE.fullmatch(text)
    return float("".join(match.groups("00"))) if match else math.nan


def split_date(date: float) -> tuple[int, int, int]:
    return int(date) // 10_000, int(date) // 100 % 100, int(date) % 100


def format_date(date: float) -> str:
    return "{:04}-{:02}-{:02}".format(*split_date(date))


def match_key_spellings(names: Set[str], reference: Set[str]) -> dict[str, str]:
    """Map each of `names` that `reference` has only in another case or spacing to that spelling.

    >>> match_key_spellings({"Birth Date", "age", "AGE", "town"}, {"birth_date", "age"})
    {'Birth Date': 'birth_date'}
    """
    unmatched = {normalize_key(name): name for name in sorted(reference - names)}
    return {
        name: unmatched[normalize_key(name)] for name in names - reference if normalize_key(name) in unmatched
    }


def normalize_key(name: str) -> str:
    """Remove the differences of case and spacing that retyping a header introduces."""
    return re.sub(r"[\s_-]", "", name).casefold()
