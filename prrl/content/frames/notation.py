"""Normalization of spreadsheet notation (28/11/1950, 1.234,5) for dates and numbers.

A value is read from its own text and the settings, never from other frames. Learning infers the settings of
each path and stores them in the rule file, since "28/11/1950" determines how to read "01/02/1950".
"""

import datetime
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prrl.content.columns import sort_unique
from prrl.content.config import FrameConfig
from prrl.content.frames.graph import NONE, Frames, KeyPath, Notation
from prrl.content.frames.values import format_value, normalize_key
from prrl.utils.formatting import format_list

LAST_YEAR = 2200  # smaller numbers under a date key are years

_NUMERIC = re.compile(r"[-+]?\d[-+\d.,/eE\xa0\u202f．]*")
_STANDARD = re.compile(r"-?[0-9]+|[0-9]{4}-[0-9]{2}(-[0-9]{2})?")
_PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_YEAR_FIRST = re.compile(r"(\d{4})[/.](\d\d?)[/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_DECIMAL_POINT = re.compile(r"-?(?:[1-9]\d{0,2}(?:[, ]\d{3})+(?:\.\d+)?|\d+|\d+\.\d+(?:[eE][-+]?\d\d?)?)")
_DECIMAL_COMMA = re.compile(r"-?(?:[1-9]\d{0,2}(?:[. ]\d{3})+|\d+)(?:,\d+)?")
_SERIAL = re.compile(r"([1-7]?\d{4})(?:[.,]\d+)?")  # days since `_DAY_ZERO`, with an optional fraction
_DAY_ZERO = datetime.date(1899, 12, 30)
_DATE_KEY = re.compile(r"(?i:(?<![a-z])(date|datum|fecha|born|died|dob|birthdate)(?![a-z]))|Date(?![a-z])")

_log = logging.getLogger(__name__)


class _Readings(NamedTuple):
    """The normalized text of a value for each possible choice of one setting."""

    setting: str
    by_choice: dict[Any, str]
    default: str
    """The text to use if there are two choices and the setting is missing."""


def normalize_notation(
    frames: Frames, config: FrameConfig, stored: Mapping[KeyPath, Notation] | None, float_nodes: np.ndarray
) -> Frames:
    """Return `frames` with normalized values. Plain decimals such as "3.10" stay as they are written.

    Args:
        frames: Frames whose values are as written.
        config: Its notation settings take precedence over those of a path.
        stored: The settings of each path, from a rule file. If None, they are inferred from `frames`.
        float_nodes: The nodes that had a floating-point type, and so have no notation.
    """
    written = frames.value.copy()
    written[float_nodes] = NONE
    candidates = np.zeros(len(frames.values) + 1, bool)
    candidates[frames.numeric_candidates] = [
        not _STANDARD.fullmatch(frames.values[code]) for code in frames.numeric_candidates.tolist()
    ]
    date_paths = {code for code, path in enumerate(frames.paths) if path and _DATE_KEY.search(path[-1])}
    by_key = {tuple(map(normalize_key, path)): notation for path, notation in (stored or {}).items()}
    explicit = config.model_dump(include={"day_first", "decimal_mark", "serial_dates"}, exclude_none=True)
    codes, value, inferred = frames.value_codes, frames.value.copy(), {}
    ambiguous: dict[str, list[tuple[str, _Readings, str]]] = defaultdict(list)

    for path_code in sorted({*sort_unique(frames.path[candidates[written]]).tolist(), *date_paths}):
        path, is_date = frames.paths[path_code], path_code in date_paths
        nodes = frames.nodes_by_path[path]
        old = frames.value[nodes] if is_date else written[nodes]  # a serial date can be a float
        kept = (old != NONE) & (is_date | candidates[old])
        distinct, inverse = np.unique(old[kept], return_inverse=True)
        texts = [frames.values[code] for code in distinct.tolist()]
        readings = [_list_readings(text, is_date and config.serial_dates is not False) for text in texts]
        implied = _infer_notation(readings)
        settings = (implied if stored is None else by_key.get(tuple(map(normalize_key, path)), {})) | explicit
        if required := {k: v for k, v in implied.items() if v != "." and k not in explicit}:
            inferred[path] = required

        examples: dict[str, tuple[str, _Readings, str]] = {}
        new = []
        for text, reading in zip(texts, readings, strict=True):
            normalized = reading.by_choice.get(settings.get(reading.setting), reading.default)
            if len(reading.by_choice) == 1:
                (normalized,) = reading.by_choice.values()
            elif (
                reading.by_choice
                and reading.setting not in settings
                and _needs_warning(text, reading, implied)
            ):
                examples.setdefault(reading.setting, (text, reading, "/".join(path)))
            new.append(codes.setdefault(normalized or text, len(codes)))
        value[nodes[kept]] = np.array(new, np.int32)[inverse]
        for setting, example in examples.items():
            ambiguous[setting].append(example)

    for setting, ((text, reading, _), *_) in ambiguous.items():
        paths = format_list([path for *_, path in ambiguous[setting]])
        cause = f"{text} may be {' or '.join(reading.by_choice.values())}, and is read as {reading.default}"
        _log.warning(f"{cause}; set frames.{setting} (ambiguous values are in {paths})")
    result = replace(frames, value=value, values=list(codes), notation=inferred)
    result.value_codes = codes
    return result


def _list_readings(text: str, allow_serial: bool) -> _Readings:
    if not _NUMERIC.fullmatch(text):
        return _Readings("", {}, "")
    plain = unicodedata.normalize("NFKC", text)
    if allow_serial and (match := _SERIAL.fullmatch(plain)) and int(match[1]) > LAST_YEAR:
        date = str(_DAY_ZERO + datetime.timedelta(int(match[1])))
        return _Readings("serial_dates", {True: date, False: text}, text)
    if match := _YEAR_FIRST.fullmatch(plain):
        return _Readings("", {None: _format_iso_date(*match.groups())}, "")
    if match := _YEAR_LAST.fullmatch(plain):
        first, separator, second, year = match.groups()
        texts: dict[Any, str] = {
            True: _format_iso_date(year, second, first),
            False: _format_iso_date(year, first, second),
        }
        setting, texts = "day_first", {order: date for order, date in texts.items() if date}
        default = texts.get(True, "") if separator == "." else text
    else:
        setting, texts = "decimal_mark", {}
        if _DECIMAL_POINT.fullmatch(plain):
            keep = _PLAIN_DECIMAL.fullmatch(plain)  # it may be an identifier
            texts["."] = plain if keep else _format_number(re.sub("[, ]", "", plain))
        if _DECIMAL_COMMA.fullmatch(plain):
            texts[","] = _format_number(re.sub("[. ]", "", plain).replace(",", "."))
        default = texts.get(".", "")
    if len(texts) == 2 and len(set(texts.values())) == 1:
        return _Readings("", {None: texts.popitem()[1]}, "")
    return _Readings(setting, texts, default)


def _infer_notation(readings: list[_Readings]) -> Notation:
    """Return each setting that a majority of the unambiguous values requires."""
    votes: dict[str, list[Any]] = defaultdict(list)
    for reading in readings:
        if reading.setting and len(reading.by_choice) == 1:
            votes[reading.setting] += reading.by_choice
    return {
        name: c
        for name, choices in votes.items()
        for c in set(choices)
        if 2 * choices.count(c) > len(choices)
    }


def _needs_warning(text: str, reading: _Readings, implied: Notation) -> bool:
    """Whether the default reading of an ambiguous value deserves a warning."""
    if reading.setting in implied:
        return reading.by_choice[implied[reading.setting]] != reading.default
    if reading.setting == "decimal_mark":  # 12,000 and 1.234 nearly always mean what they do in English
        return "." in text and text.endswith("0")
    return reading.default == text


def _format_iso_date(year: str, month: str, day: str) -> str:
    return f"{year}-{month:0>2}-{day:0>2}" if 1 <= int(month) <= 12 and 1 <= int(day) <= 31 else ""


def _format_number(text: str) -> str:
    return text if text.lstrip("-").isdigit() else format_value(float(text))
