"""Splits sentences into lower-case tokens, directly on Arrow's buffers.

A token is a run of letters and digits, one character of a script written without spaces, one mark of
punctuation, or one Penn Treebank bracket (`-lrb-`). Underscores count as spaces, and an entity's edges always
end a token.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from prrl.corpus import ragged
from prrl.corpus.characters import LETTER, SPACE, decode_character, get_character_classes
from prrl.corpus.schema import SPAN_COLUMNS, get_utf8_buffers

_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}
_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Tokens:
    """Sentence i is `ids[offsets[i]:offsets[i + 1]]`, as indices into `words`.

    `spans[i]` is (head start, head end, tail start, tail end), counted in tokens from the sentence's start.
    """

    words: pa.Array
    ids: np.ndarray
    offsets: np.ndarray
    spans: np.ndarray

    def __len__(self) -> int:
        return len(self.spans)

    def take(self, rows: np.ndarray) -> Tokens:
        items, offsets = ragged.select_segments(self.offsets, rows)
        return Tokens(self.words, self.ids[items], offsets, self.spans[rows])


def tokenize(rows: pa.Table) -> Tokens:
    """Tokenize rows of the corpus schema."""
    return _tokenize_text(rows["text"], np.stack([rows[name].to_numpy() for name in SPAN_COLUMNS], axis=1))


def count_words(rows: pa.Table) -> pa.Table:
    """Return each `word` and its `count`, in order of first appearance."""
    tokens = tokenize(rows)
    return pa.table({"word": tokens.words, "count": np.bincount(tokens.ids, minlength=len(tokens.words))})


def split_words(text: str) -> list[str]:
    """
    >>> split_words("Ann’s café -LRB- New_York, 北京")
    ['ann', "'", 's', 'café', '-lrb-', 'new', 'york', ',', '北', '京']
    """
    tokens = _tokenize_text(pa.chunked_array([[text]], pa.large_string()), np.zeros((1, 4), np.int32))
    return tokens.words.take(tokens.ids).to_pylist()


def _tokenize_text(text: pa.ChunkedArray, edges: np.ndarray) -> Tokens:
    batches, lengths, spans = [], np.zeros(len(text), np.int64), np.zeros((len(text), 4), np.int32)
    for start in range(0, len(text) or 1, _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        utf8 = get_utf8_buffers(text[rows].combine_chunks())
        content, bounds = _scan_tokens(
            *utf8, edges[rows], get_character_classes(), lengths[rows], spans[rows]
        )
        tokens = pa.LargeStringArray.from_buffers(
            len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(content)
        )
        batches.append(tokens.dictionary_encode())
    surface_forms = pa.chunked_array(batches).combine_chunks()
    del batches
    # Folding the distinct spellings is far cheaper than folding the text, and leaves its offsets alone.
    words = pc.utf8_lower(pc.utf8_normalize(surface_forms.dictionary, "NFC"))
    for curly, straight in _QUOTES.items():
        words = pc.replace_substring(words, curly, straight)
    folded = words.dictionary_encode()
    ids = folded.indices.to_numpy()[surface_forms.indices.to_numpy()]
    return Tokens(folded.dictionary.cast(pa.string()), ids, ragged.compute_offsets(lengths), spans)


@njit(cache=True, nogil=True)
def _scan_tokens(
    rows: np.ndarray,
    text: np.ndarray,
    edges: np.ndarray,
    kinds: np.ndarray,
    lengths: np.ndarray,
    spans: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tokens' concatenated bytes and offsets, and fill in `lengths` and `spans`."""
    content = np.empty(rows[-1] - rows[0] + 1, np.uint8)
    bounds = np.empty(len(content), np.int64)
    size = count = 0
    for row in range(len(edges)):
        index, end, character, first = rows[row], rows[row + 1], 0, count
        # No token crosses an entity's edge, so the sentence is read from one edge to the next.
        while True:
            stop = 1 << 40
            for edge in range(4):
                if edges[row, edge] >= character:
                    spans[row, edge] = count - first
                if edges[row, edge] > character:
                    stop = min(stop, edges[row, edge])
            if index == end:
                break
            in_word = False
            while index < end and character < stop:
                width, kind = decode_character(text, index, kinds)
                characters = 1
                if text[index] == ord("-") and character + 5 <= stop and _is_bracket(text, index, end):
                    width = characters = 5
                # Branch-free: always write, and advance the counters only for what is kept.
                bounds[count] = size
                count += (kind != SPACE) & ~(in_word & (kind == LETTER))
                content[size] = text[index]
                for byte in range(1, width):
                    content[size + byte] = text[index + byte]
                size += width * (kind != SPACE)
                index += width
                in_word = kind == LETTER
                character += characters
        lengths[row] = count - first
    bounds[count] = size
    return content[:size], bounds[: count + 1]


@njit(inline="always")
def _is_bracket(text: np.ndarray, index: int, end: int) -> bool:
    if index + 5 > end or text[index + 4] != ord("-"):
        return False
    side, shape, letter = text[index + 1] | 32, text[index + 2] | 32, text[index + 3] | 32
    return side in (ord("l"), ord("r")) and shape in (ord("r"), ord("s"), ord("c")) and letter == ord("b")
