"""Pairs of entity mentions within a sentence, and their corpus records."""

from typing import Any, NamedTuple

import numpy as np

from prrl.alignment.literals import parse_spelling
from prrl.alignment.mentions import KIND, MentionKind
from prrl.alignment.sentences import SentenceBatch
from prrl.corpus import ragged

# Without a limit, the pair count would be quadratic in the length of a list of names.
MAX_MENTION_DISTANCE = 10
_KIND_NAMES = [kind.name.lower() for kind in MentionKind]


class Pairs(NamedTuple):
    """Arrays of shape [pair_count, 2], head first."""

    mentions: np.ndarray
    entities: np.ndarray

    def take(self, indices: np.ndarray) -> Pairs:
        return Pairs(self.mentions[indices], self.entities[indices])

    def symmetrize(self, batch: SentenceBatch) -> Pairs:
        """Keep the first pair of each two distinct entities in a sentence, followed by its reverse."""
        pairs = self.take(self.entities[:, 0] != self.entities[:, 1])
        keys = np.c_[batch.sentence_indices[pairs.mentions[:, 0]], np.sort(pairs.entities)]
        order = np.lexsort(keys.T)
        first = np.sort(order[np.diff(keys[order], axis=0, prepend=-1).any(1)])
        return Pairs(*(array[:, [0, 1, 1, 0]].reshape(-1, 2) for array in pairs.take(first)))


def pair_nearby_mentions(sentence_indices: np.ndarray) -> np.ndarray:
    """Return the mention pairs of each sentence, adjacent ones first.

    >>> pair_nearby_mentions(np.array([0, 0, 0, 1, 2, 2])).tolist()
    [[0, 1], [1, 2], [0, 2], [4, 5]]
    """
    by_distance = []
    for distance in range(1, MAX_MENTION_DISTANCE + 1):
        first = np.flatnonzero(sentence_indices[:-distance] == sentence_indices[distance:])
        by_distance.append(np.c_[first, first + distance])
    pairs = np.concatenate(by_distance)
    return pairs[np.argsort(sentence_indices[pairs[:, 0]], kind="stable")]


def build_records(batch: SentenceBatch, pairs: Pairs, ids: list[str]) -> list[dict[str, Any]]:
    """Return an OpenNRE record without a relation for each of `pairs`, which are sorted by sentence."""
    sentences = batch.sentence_indices[pairs.mentions[:, 0]]
    columns = [batch.table[name].to_numpy(False)[sentences] for name in ("document", "number", "text")]
    columns.append(ragged.get_segment_positions(ragged.compute_offsets(np.bincount(sentences))) + 1)
    columns += [*pairs.entities.T, *batch.mentions[pairs.mentions.T]]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        {
            "id": f"{document}:{number}#{rank}",
            "text": text,
            "h": {"id": ids[head_entity], "name": text[head[0] : head[1]], "pos": head[:2]},
            "t": {
                "id": ids[tail_entity] or parse_spelling(text[tail[0] : tail[1]]),
                "name": text[tail[0] : tail[1]],
                "pos": tail[:2],
            },
            "document": document,
            "head_mention": _KIND_NAMES[head[KIND]],
            "tail_mention": _KIND_NAMES[tail[KIND]],
        }
        for document, number, text, rank, head_entity, tail_entity, head, tail in rows
    ]
