"""Expands an annotated document into entity pairs. Annotators mark only related pairs; the others are NA."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from prrl.corpus.formats.base import Record
from prrl.corpus.schema import NULL_RELATION

# Where relations link entities and not mentions, the annotators read the whole document.
DOCUMENT_LEVEL_DISTANCE = 25
_MAX_MENTION_PAIRS = 1_000_000
_MAX_CHARACTERS = 200_000_000


class Mention(NamedTuple):
    start: int
    end: int
    entity: str
    name: str
    type: str | None


class Relation(NamedTuple):
    heads: Sequence[Mention]
    tails: Sequence[Mention]
    fields: Record
    """The label, under `relation`, and any other fields."""


type _Pair = tuple[Mention, Mention]


class Document:
    """A text and its mentions. A pair's text is the shortest run of sentences that mentions both entities."""

    def __init__(self, text: str, mentions: Sequence[Mention], starts: Sequence[int] | None = None) -> None:
        """`starts` are the offsets of the sentences. By default, the text is split by English rules."""
        if starts is None:
            from sentencex import get_sentence_boundaries

            starts = [s["start_index"] for s in get_sentence_boundaries("en", text) if s["text"].strip()]
        self.text, self.mentions, self.bounds = text, sorted(mentions, key=lambda m: m[:2]), [0, *starts[1:]]
        self.sentence_of = {m: self._find_sentence(m.start) for m in mentions}

    def expand_pairs(self, relations: Sequence[Relation] | None, min_distance: int) -> Iterator[Record]:
        """Yield a record for each relation, then an NA record for each other pair of entities.

        NA pairs lie at most `min_distance` sentences apart, or as far as the furthest related pair. If
        `relations` is None, the document is unlabelled, and each pair is yielded in both orders.
        """
        related, character_count = [], 0
        for heads, tails, fields in relations or ():
            if pair := min(product(heads, tails), key=self._measure_distance, default=None):
                related.append(pair)
            yield (self._build_record(*pair) if pair else {"text": self.text}) | fields
        max_distance = max([min_distance, *(self._measure_distance(pair)[0] for pair in related)])
        type_pairs = {(head.type, tail.type) for head, tail in related}
        for index, (first, second) in enumerate(self._find_unrelated_pairs(related, max_distance)):
            # Follow the relations' entity types, or else alternate, so that word order does not reveal NA.
            forward, backward = (
                (first.type, second.type) in type_pairs,
                (second.type, first.type) in type_pairs,
            )
            orders = [(first, second), (second, first)]
            if relations is not None:
                orders = [orders[backward if forward != backward else index % 2]]
            for pair in orders:
                record = self._build_record(*pair)
                if (character_count := character_count + len(record["text"])) > _MAX_CHARACTERS:
                    raise ValueError("its entity pairs have too much text; split the document")
                yield record | {"relation": None if relations is None else NULL_RELATION}

    def _find_unrelated_pairs(self, related: list[_Pair], max_distance: int) -> list[_Pair]:
        excluded = {frozenset((head.entity, tail.entity)) for head, tail in related}
        sentences = [self.sentence_of[mention] for mention in self.mentions]
        ends = [bisect_right(sentences, sentence + max_distance) for sentence in sentences]
        if sum(end - index for index, end in enumerate(ends)) > _MAX_MENTION_PAIRS:
            raise ValueError(f"it has over {_MAX_MENTION_PAIRS:,} pairs of mentions; split the document")
        closest: dict[frozenset[str], _Pair] = {}
        for index, (first, end) in enumerate(zip(self.mentions, ends, strict=True)):
            for second in self.mentions[index + 1 : end]:
                key = frozenset((first.entity, second.entity))
                if len(key) == 2 and key not in excluded and first.end <= second.start:
                    closest[key] = min(
                        closest.get(key, (first, second)), (first, second), key=self._measure_distance
                    )
        return list(closest.values())

    def _find_sentence(self, offset: int) -> int:
        return bisect_right(self.bounds, max(offset, 0)) - 1

    def _measure_distance(self, pair: _Pair) -> tuple[int, int]:
        head, tail = pair
        return abs(self.sentence_of[head] - self.sentence_of[tail]), abs(head.start - tail.start)

    def _build_record(self, head: Mention, tail: Mention) -> Record:
        start = self.bounds[min(self.sentence_of[head], self.sentence_of[tail])]
        following = self._find_sentence(max(head.end, tail.end) - 1) + 1
        end = self.bounds[following] if following < len(self.bounds) else None
        entities = {
            key: {"id": m.entity, "name": m.name, "type": m.type, "pos": [m.start - start, m.end - start]}
            for key, m in (("h", head), ("t", tail))
        }
        return {"text": self.text[start:end].rstrip(), **entities}
