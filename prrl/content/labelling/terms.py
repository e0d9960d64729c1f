"""The unigrams and bigrams that the statistical pipeline counts."""

import numpy as np

from prrl.content.columns import is_member
from prrl.content.labelling.collectives import Collective, all_reduce_sum
from prrl.content.labelling.incidence import Incidence
from prrl.content.labelling.tokens import Tokens, hash_rows


def is_bigram(keys: np.ndarray) -> np.ndarray:
    return keys & 1 == 1


class Terms:
    """The terms of one shard. A term's key is a hash of its words, and is odd for a bigram."""

    def __init__(self, tokens: Tokens, informative: np.ndarray) -> None:
        word, self._tokens = tokens.key, tokens
        bigrams = np.flatnonzero(informative[:-1] & informative[1:] & (tokens.text[:-1] == tokens.text[1:]))
        self._start = np.concatenate([np.arange(len(word)), bigrams])
        self._keys = np.concatenate([word & ~1, hash_rows(word[bigrams], word[bigrams + 1]) | 1])

    @classmethod
    def from_tokens(cls, tokens: Tokens, text_count: int) -> Collective[Terms]:
        # Words that most texts contain, such as "from" in "from Virginia", form no bigrams.
        words = Incidence.from_pairs(tokens.text, tokens.word, tokens.texts)
        (text_counts,) = yield from all_reduce_sum(tokens.vocabulary_keys, words.text_counts)
        return cls(tokens, 2 * text_counts[tokens.word] < text_count)

    def count_unexplained(self, mentions: np.ndarray, min_texts: int) -> Collective[Incidence]:
        """Return the terms outside `mentions`, if at least `min_texts` texts of the corpus have them."""
        tokens, size = self._tokens, len(self._tokens.word)
        opened, closed = (np.bincount(mentions[edge], minlength=size + 1) for edge in ("start", "end"))
        free = np.cumsum(opened - closed)[:size] == 0
        rows = free[self._start] & free[self._start + is_bigram(self._keys)]
        terms = Incidence.from_pairs(tokens.text[self._start[rows]], self._keys[rows], tokens.texts)
        (text_counts,) = yield from all_reduce_sum(terms.keys, terms.text_counts)
        return Incidence(terms.matrix[:, text_counts >= min_texts], terms.keys[text_counts >= min_texts])

    def get_words(self, keys: np.ndarray) -> dict[int, list[str]]:
        """Return the words of each of `keys` that occurs in this shard."""
        rows = np.flatnonzero(is_member(self._keys, keys))
        starts = dict(zip(self._keys[rows].tolist(), self._start[rows].tolist(), strict=True))
        vocabulary, word = self._tokens.vocabulary, self._tokens.word
        return {
            key: [vocabulary[w] for w in word[start : start + 1 + key % 2]] for key, start in starts.items()
        }
