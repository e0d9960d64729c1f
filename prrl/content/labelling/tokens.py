"""Tokenization for value matching: normalizes case, accents and number notation, and keeps offsets.

Unlike `corpus.tokens`, it keeps "1,200", "3.5" and "2-1" as single tokens and drops punctuation.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b

import numpy as np

from prrl.content.columns import create_code_table, encode_values

_IDEOGRAPHS = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # written without spaces: each character is a word
_GROUPED = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)"
_WORD = re.compile(
    rf"""(
        [^\W\d_{_IDEOGRAPHS}]+(?:[\u0300-\u036f]+[^\W\d_]*)*
      | {_GROUPED}
      | \d+(?:[.:]\d+|,\d\d?(?!\d))    # a decimal or a time
      | \d{{1,3}}[-–—−]\d{{1,3}}(?!\d)  # a score; 1922-1927 is two years
      | \d+(?:(?:st|nd|rd|th)\b)?
      | [{_IDEOGRAPHS}]
    )""",
    re.VERBOSE,
)


def normalize_word(word: str) -> str:
    """
    >>> [normalize_word(word) for word in ("Kärpät", "1,200", "3,50", "2–1", "82nd", "07")]
    ['karpat', '1200', '3.5', '2-1', '82', '7']
    """
    if word[0].isdecimal():
        return _normalize_number(word)
    if word.isascii():
        return word.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word)).casefold()


@lru_cache(maxsize=1 << 16)
def _normalize_number(word: str) -> str:
    digits = word.replace(",", "") if re.fullmatch(_GROUPED, word) else word.rstrip("stndrh")
    digits = re.sub("[,:]", ".", re.sub("[–—−]", "-", digits))
    return re.sub(r"^0+(?=\d)", "", digits.rstrip("0").rstrip(".") if "." in digits else digits)


def split_words(text: str) -> tuple[str, ...]:
    return tuple(map(normalize_word, _WORD.findall(text)))


@dataclass
class Tokens:
    """The concatenated tokens of several texts."""

    vocabulary: list[str]
    """Sorted."""
    word: np.ndarray
    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    """`start` and `end` are character offsets within the token's own text."""
    capital: np.ndarray
    offsets: np.ndarray
    """The first token of each text, then the number of tokens."""

    @property
    def texts(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def vocabulary_keys(self) -> np.ndarray:
        return hash_words(self.vocabulary)

    @property
    def key(self) -> np.ndarray:
        """Each token's word hash, which is the same on all shards."""
        return self.vocabulary_keys[self.word]

    def get_neighbours(self, column: np.ndarray, positions: np.ndarray, step: int) -> np.ndarray:
        """Return `column` at `step` tokens from each position, or -1 beyond the edge of its text."""
        neighbours = np.clip(positions + step, 0, len(self.word) - 1)
        return np.where(
            (neighbours == positions + step) & (self.text[neighbours] == self.text[positions]),
            column[neighbours],
            -1,
        )


# `corpus.hashes` and `utils.random` import pandas and numba, which triples the CPU time of a small run.
def hash_words(words: Sequence[str]) -> np.ndarray:
    """Return a 64-bit hash of each word that is the same in every process."""
    digests = [blake2b(word.encode(), digest_size=8).digest() for word in words]
    return np.frombuffer(b"".join(digests), np.int64)


def hash_rows(*columns: np.ndarray) -> np.ndarray:
    """Hash each row of the integer columns, so that shards agree on a group key without communication."""
    key = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        key += column.astype(np.uint64)
        for _ in range(2):
            key *= np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(32)
    return key.view(np.int64)


def tokenize(texts: Sequence[str]) -> Tokens:
    parts = _WORD.split("\n".join(texts))  # gap, word, gap, ..., gap
    start, end = np.cumsum(np.fromiter(map(len, parts), np.int64))[:-1].reshape(-1, 2).T
    text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
    offsets = np.searchsorted(start, text_starts)
    text = np.repeat(np.arange(len(texts)), np.diff(offsets))
    forms = create_code_table()
    form = encode_values(parts[1::2], forms)
    normalized = list(map(normalize_word, forms))
    codes = {word: code for code, word in enumerate(sorted(set(normalized)))}
    capital = np.array([word[0].isupper() for word in forms], bool)
    start, end = ((edge - text_starts[text]).astype(np.int32) for edge in (start, end))
    return Tokens(
        list(codes), encode_values(normalized, codes)[form], text, start, end, capital[form], offsets
    )
