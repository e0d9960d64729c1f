"""Finds where a sentence mentions a name."""

import re
import string
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from prrl.corpus.characters import is_inside_word

Span = tuple[int, int]

_MAX_OCCURRENCES = 200
_ACCENT = re.compile("[\u0300-\u036f]")
_ASCII_PUNCTUATION = dict(zip("‘’“”–—", "''\"\"--", strict=True))


def find_name(text: str, name: str) -> list[Span]:
    """Return the name's whole-word occurrences, under the strictest comparison that finds any.

    >>> find_name("Parisians love Paris", "paris"), find_name("in Sao  Paulo", "São_Paulo")
    ([(15, 20)], [(3, 13)])
    """
    if not name.strip(string.punctuation):
        return []
    exact = [
        (start, end) for start, end in _find_occurrences(text, name) if not is_inside_word(text, start, end)
    ]
    if exact and "_" in text:
        # Where underscores join the words of a name, `york` must not match in `new_york`.
        return [(a, b) for a, b in exact if "_" not in (text[a - 1 : a], text[b : b + 1])] or exact
    if exact or len(name) == 1:  # `S` must not match in `it's`
        return exact
    lower = [
        span
        for span in _find_occurrences(fold_case(text), fold_case(name))
        if not is_inside_word(text, *span)
    ]
    return lower or [span for span in _find_folded_occurrences(text, name) if not is_inside_word(text, *span)]


def fold_case(text: str) -> str:
    """Fold case, underscores and apostrophes without changing the length."""
    return text.replace("İ", "I").lower().replace("_", " ").replace("’", "'").replace("ς", "σ")


def _fold_text(text: str) -> str:
    """Drop case, accents and spaces, and use ASCII punctuation."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
        for typographic, plain in _ASCII_PUNCTUATION.items():
            text = text.replace(typographic, plain)
    return "".join(text.lower().replace("_", "").split())


@cache
def _get_folded_length(character: str) -> int:
    return len(_fold_text(character))


def _find_folded_occurrences(text: str, name: str) -> Iterator[Span]:
    spans = _find_occurrences(_fold_text(text), _fold_text(name))
    ends = list(accumulate(map(_get_folded_length, text))) if spans else []
    for first, after in spans:
        start, end = bisect_right(ends, first), bisect_left(ends, after) + 1
        while end < len(text) and unicodedata.combining(text[end]):
            end += 1
        yield start, end


def _find_occurrences(text: str, name: str) -> list[Span]:
    spans: list[Span] = []
    start = text.find(name) if name else -1
    while start >= 0 and len(spans) < _MAX_OCCURRENCES:
        spans.append((start, start + len(name)))
        start = text.find(name, start + 1)
    return spans
