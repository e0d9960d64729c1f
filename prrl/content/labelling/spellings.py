"""Common spellings of values."""

import math
import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from urllib.parse import unquote

from prrl.content.frames.units import parse_quantity
from prrl.content.frames.values import parse_date, split_date
from prrl.content.labelling.tokens import normalize_word, split_words

Phrase = tuple[str, ...]

MAX_ENDING = 4
"""The maximum number of characters by which an inflected form may exceed its word."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CARDINALS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()  # noqa: SIM905
_NUMBER_WORDS = {"0": ("zero",)} | {
    str(n): words for n, words in enumerate(zip(_CARDINALS, _ORDINALS, strict=True), 1)
}
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")


def get_value_words(value: str) -> Phrase:
    """Return the words of a value that a text may inflect, reorder or omit. Dates and numbers have none.

    >>> get_value_words("http://dbpedia.org/resource/Victoria_(Australia)"), get_value_words("1950-11-28")
    (('victoria',), ())
    """
    if value.isalpha() and value.isascii():  # most values
        return (value.lower(),)
    if _ORDINAL.fullmatch(value):
        return ()
    if value.startswith(("http://", "https://")):
        value = re.sub(r"_\(.*", "", unquote(re.split("[/#:]", value.rstrip("/"))[-1]))
    return split_words(value) if math.isnan(parse_date(value)) and any(map(str.isalpha, value)) else ()


def get_required_word(value: str) -> str:
    """Return the number of a quantity such as "0 sq km", whose unit alone is no mention; otherwise ""."""
    return split_words(value)[0] if parse_quantity(value)[1] else ""


@lru_cache(maxsize=1 << 15)  # shards have most of their dates and numbers in common
def list_spellings(value: str) -> list[Phrase]:
    """Return the phrases that state a date or a number.

    >>> list_spellings("1950-11")
    [('1950', '11'), ('november', '1950'), ('nov', '1950')]
    """
    phrases = [split_words(value)]
    if ordinal := _ORDINAL.fullmatch(value):
        phrases.append(_NUMBER_WORDS.get(ordinal[1], ())[1:])
    elif value in _NUMBER_WORDS:
        phrases += [(word,) for word in _NUMBER_WORDS[value]]
    elif not math.isnan(date := parse_date(value)):
        phrases += _list_date_spellings(*split_date(date))
    return [phrase for phrase in dict.fromkeys(phrases) if phrase]


def _list_date_spellings(year: int, month: int, day: int) -> list[Phrase]:
    y, m, d = str(year), str(month), str(day)
    if not month:
        return [(y,)]
    names = [_MONTHS[month - 1], _MONTHS[month - 1][:3]] + ["sept"] * (month == 9)
    if not day:
        return [(name, y) for name in names]
    named = [form for name in names for form in ((name, d, y), (d, name, y), (d, "of", name, y))]
    numeric = (normalize_word(f"{d}.{m}"), y), (normalize_word(f"{day}.{month:02}"), y), (y, f"{m}-{day:02}")
    return [*named, (d, m, y), (m, d, y), (y, "年", m, "月", d), *numeric]


def find_stem_range(word: str, vocabulary: list[str]) -> tuple[int, int]:
    """Return the range of a sorted vocabulary that shares the stem of `word`, in any language.

    >>> find_stem_range("suhonen", ["suhde", "suhosen"]), find_stem_range("italy", ["it", "italian", "italy"])
    ((1, 2), (1, 3))
    """
    inflects = len(word) >= 3 and word.isalpha()
    stem = word[: max(4, len(word) - 3)] if inflects else word
    return bisect_left(vocabulary, stem), bisect_right(vocabulary, stem + "\U0010ffff" * inflects)
