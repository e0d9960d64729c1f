"""Dates and numbers in their usual spellings, normalised to one canonical form."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, None)
} | {"sept": 9}
# `re` scans fastest for a pattern that starts with a character set, so look-behinds follow the first digit.
_DAY, _YEAR = r"(?P<day>\d(?<!\d\d)\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})(?!\d)"
_MONTH = r"(?P<month>[A-Za-z]{3,9}+)(?: ?\.)?"
_DATES = [
    re.compile(rf"{_DAY}\.?[ -](?:of )?{_MONTH}(?: ?,)?[ -]{_YEAR}"),
    re.compile(rf"\b{_MONTH} {_DAY}(?: ?, ?| ){_YEAR}"),
    re.compile(r"(?P<year>\d(?<!\d\d)\d{3})[-/年](?P<month>\d\d?)[-/月](?P<day>\d\d?)(?!\d)日?"),
    re.compile(rf"(?P<day>\d(?<![\d./]\d)\d?)(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator){_YEAR}"),
]
_FOUR_DIGITS = re.compile("[0-9][0-9]{3}")
_MAX_YEAR_OFFSET = 25  # as in "28th. of September ., 1950"
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?(?:Z|\+00:?00)?$")

# `one` is omitted, since it is usually a pronoun.
_NUMBER_NAMES = "two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {word: str(number) for number, word in enumerate(_NUMBER_NAMES.split(), 2)}
_EXPONENTS = {None: 0, "hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE = rf"(?: (?P<scale>{'|'.join(filter(None, _EXPONENTS))}))?\b(?![.,]\d)"
_DIGITS = r"(?P<digits>\d(?<![\w.,]\d)(?:\d{0,2}(?:,\d{3})+|\d*)(?:\.\d+)?)"
_DIGIT_NUMBER = re.compile(_DIGITS + _SCALE)
_NUMBER = re.compile(
    rf"(?:{_DIGITS}|\b(?<!-)(?<!hundred and )(?P<word>{'|'.join(_NUMBER_WORDS)})(?!-)){_SCALE}"
)
# A leading zero marks a code, and the point in `1.200` may be a thousands separator.
_EXACT_ONLY = re.compile(r"0\d.*|[1-9]\d{0,2}\.\d\d0")

type Literal = tuple[int, int, str]


def find_dates(text: str) -> Iterator[Literal]:
    """Yield (start, end, ISO date). A date such as 01/02/2024, whose month is ambiguous, is skipped.

    >>> [value for *_, value in find_dates("28 November 1950, Nov. 3rd, 1951, 11/28/1950, 01/02/2024")]
    ['1950-11-28', '1951-11-03', '1950-11-28']
    """
    if not (years := [match.start() for match in _FOUR_DIGITS.finditer(text)]):
        return
    for pattern in _DATES:
        for match in pattern.finditer(text, years[0] - _MAX_YEAR_OFFSET, years[-1] + _MAX_YEAR_OFFSET):
            day, month = int(match["day"]), match["month"].lower()
            month = int(month) if month.isdigit() else _MONTHS.get(month, 0)
            if match.groupdict().get("separator") in ("/", "-") and day != month:
                if max(day, month) <= 12:
                    continue
                month, day = sorted((day, month))
            if 1 <= month <= 12 and 1 <= day <= 31:
                yield *match.span(), f"{match['year']}-{month:02}-{day:02}"


def find_numbers(text: str) -> Iterator[Literal]:
    """Yield (start, end, decimal string).

    >>> [value for *_, value in find_numbers("1,200,000 or 1.2 million, 3.50, two, twenty-two")]
    ['1200000', '1200000', '3.5', '2']
    """
    for match in (_NUMBER if any(map(text.__contains__, _NUMBER_WORDS)) else _DIGIT_NUMBER).finditer(text):
        if match[0].isascii() and match[0].isdigit() and match[0][0] != "0":
            yield *match.span(), match[0]
            continue
        digits = (match["digits"] or _NUMBER_WORDS[match["word"]]).replace(",", "")
        if not _EXACT_ONLY.fullmatch(digits):
            value = f"{Decimal(f'{digits}e{_EXPONENTS[match["scale"]]}'):f}"
            yield *match.span(), value.rstrip("0").rstrip(".") if "." in value else value


def parse_literal(name: str) -> str | None:
    """Return the canonical form of a name that is a date or a number.

    >>> parse_literal("+1950-11-28T00:00:00Z"), parse_literal("1200.0"), parse_literal("Apollo 11")
    ('1950-11-28', '1200', None)
    """
    has_digits = name[0].isdigit() or name[-1].isdigit() or name[0] == "+"
    return parse_spelling(name) if has_digits else None


@lru_cache(1 << 12)
def parse_spelling(text: str) -> str | None:
    """Like `parse_literal`, for a mention, which may also be a word such as `twelve`."""
    text = _MIDNIGHT.sub("", text.removeprefix("+"))
    literals = (*find_dates(text), *find_numbers(text))
    return next((value for start, end, value in literals if end - start == len(text)), None)
