"""Character classes that define word boundaries, for the tokenizer, span checks and name search."""

import unicodedata
from functools import cache

import numpy as np
from numba import njit

SPACE, LETTER, STANDALONE = range(3)
# Thai and Lao, Myanmar, Khmer, kana, and Chinese characters.
_UNSPACED = (0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)


@cache
def get_character_classes() -> np.ndarray:
    """Return the kind of each code point up to U+FFFF. Higher ones, such as emoji, are STANDALONE."""
    by_category = {"L": LETTER, "M": LETTER, "N": LETTER, "Z": SPACE, "C": SPACE}
    categories = (unicodedata.category(chr(code))[0] for code in range(0x10000))
    kinds = np.array([by_category.get(category, STANDALONE) for category in categories], np.uint8)
    for start, end in _UNSPACED:
        kinds[start:end] = STANDALONE
    kinds[ord("_")] = SPACE
    return kinds


@cache
def _get_letters() -> frozenset[str]:
    return frozenset(map(chr, np.flatnonzero(get_character_classes() == LETTER).tolist()))


def is_inside_word(text: str, start: int, end: int) -> bool:
    """
    >>> is_inside_word("Parisian", 0, 5), is_inside_word("Paris's", 0, 5), is_inside_word("在北京市", 1, 3)
    (True, False, False)
    """
    letters = _get_letters()
    return (start > 0 and text[start - 1] in letters and text[start] in letters) or (
        end < len(text) and text[end] in letters and text[end - 1] in letters
    )


@njit(inline="always")
def decode_character(text: np.ndarray, index: int, kinds: np.ndarray) -> tuple[int, int]:
    """Return the byte width and the kind of the UTF-8 character that starts with byte `index`."""
    lead = int(text[index])
    if lead < 0x80:
        return 1, int(kinds[lead])
    if lead < 0xE0:
        return 2, int(kinds[(lead & 0x1F) << 6 | text[index + 1] & 0x3F])
    if lead < 0xF0:
        return 3, int(kinds[(lead & 0x0F) << 12 | (text[index + 1] & 0x3F) << 6 | text[index + 2] & 0x3F])
    return 4, STANDALONE
