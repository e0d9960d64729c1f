"""Dictionary matching of entity names, in time independent of the number of names."""

import unicodedata
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain
from operator import itemgetter
from typing import Literal

import numpy as np
from ahocorasick_rs import AhoCorasick

from prrl.alignment.literals import find_dates, find_numbers, parse_literal
from prrl.corpus import ragged
from prrl.corpus.characters import LETTER, get_character_classes
from prrl.corpus.names import fold_case

# The columns of a mention array. `Lexicon.find_mentions` returns the first three.
START, END, NAME, KIND = range(4)
type Mention = list[int]
# What a date or a number that is not listed refers to: nothing, `anonymous_entity`, or an entity of its own.
type UnlistedLiterals = Literal["skip", "anonymous", "add"]


class MentionKind(IntEnum):
    """How a mention was linked to its entity. Records hold the member's name in lower case."""

    NAME = 0
    AMBIGUOUS = 1
    SHORT = 2
    PRONOUN = 3
    IMPLIED = 4
    DATE = 5
    NUMBER = 6


class Lexicon:
    """An index of (entity id, name) pairs. Name i refers to `entities[offsets[i]:offsets[i + 1]]`.

    Entities are indices into `ids`. The searchable names come first, then the canonical dates and numbers
    (`literals`), and then, from `entity_base`, one name per entity, which resolved mentions refer to.
    `add_entity` appends entities that have only such a name, and that the arrays do not cover.
    """

    def __init__(self, entity_names: Iterable[tuple[str, str]]) -> None:
        ids_by_name: dict[str, dict[str, None]] = {}
        ids_by_literal: dict[str, dict[str, None]] = {}
        spellings: dict[str, str] = {}
        lower_case_names = set()
        for entity, name in entity_names:
            if any(map(str.isalnum, name := _normalize_name(name))):
                spellings.setdefault(key := fold_case(name), name)
                ids_by_name.setdefault(key, {})[entity] = None
                if name == name.lower():
                    lower_case_names.add(key)
                if literal := parse_literal(name):
                    ids_by_literal.setdefault(literal, {})[entity] = None
        self.ids = [*sorted(set(chain.from_iterable(ids_by_name.values()))), ""]
        self.anonymous_entity = len(self.ids) - 1
        self.names = [*spellings.values(), *ids_by_literal]
        self.literals = {literal: index for index, literal in enumerate(ids_by_literal, len(spellings))}
        self._has_numbers = any("-" not in literal for literal in self.literals)
        self._years = {literal[:4] for literal in self.literals if "-" in literal}
        self.entity_base = len(self.names)
        self._entity_indices = {entity: index for index, entity in enumerate(self.ids)}
        self._added_indices: dict[str, int] = {}
        self._name_indices = {key: index for index, key in enumerate(spellings)}
        groups = [*ids_by_name.values(), *ids_by_literal.values()]
        self.entities = np.fromiter(map(self._entity_indices.get, chain(*groups, self.ids)), np.int64)
        self.offsets = ragged.compute_offsets(np.array([*map(len, groups), *[1] * len(self.ids)], np.int64))
        self.unique_entities = np.where(np.diff(self.offsets) == 1, self.entities[self.offsets[:-1]], -1)
        """The entity of each name, or -1 if it has several."""
        self._first_names = ragged.get_segment_ids(self.offsets)[np.unique(self.entities, True)[1]]
        self._needs_capital = np.array([key not in lower_case_names for key in spellings], bool)
        self._automaton = AhoCorasick(_mark_word_boundaries("\n".join(spellings))[0].splitlines())

    def find_entity(self, key: str) -> tuple[int, str] | None:
        """Return the index and a name of the entity that has `key` as its id or as an unambiguous name."""
        entity, name = self._entity_indices.get(key), self._name_indices.get(fold_case(_normalize_name(key)))
        if entity is not None:
            return entity, self.names[self._first_names[entity] if name is None or " " not in key else name]
        if name is None or self.unique_entities[name] < 0:
            return None
        return int(self.unique_entities[name]), self.names[name]

    def add_entity(self, entity_id: str) -> int:
        """Return the index of the entity with `entity_id`. A new one is appended, and not searched for."""
        index = self._entity_indices.get(entity_id, self._added_indices.get(entity_id))
        if index is None:
            index = self._added_indices[entity_id] = len(self.ids)
            self.ids.append(entity_id)
        return index

    def get_entity(self, name: int) -> int:
        """Return the entity of a name, or -1 if it has several."""
        return name - self.entity_base if name >= self.entity_base else self.unique_entities.item(name)

    def get_or_add_entity(self, name: int) -> int:
        """Return the entity of a name. An ambiguous name becomes an entity whose id is that name."""
        return entity if (entity := self.get_entity(name)) >= 0 else self.add_entity(self.names[name])

    def expand_names(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (index into `names`, entity) for every entity of each name."""
        items, offsets = ragged.select_segments(self.offsets, names)
        return ragged.get_segment_ids(offsets), self.entities[items]

    def find_mentions(self, paragraphs: Sequence[str]) -> np.ndarray:
        """Return the leftmost-longest whole-word matches, with offsets into the newline-joined `paragraphs`.

        Paragraphs contain no whitespace except spaces. Case is ignored, except that in a paragraph with
        capitals `will` does not match the name `Will`.

        >>> lexicon = Lexicon([("w", "Will"), ("y", "York"), ("ny", "New York")])
        >>> lexicon.find_mentions(["WILL will see New York"]).tolist()
        [[0, 4, 0], [14, 22, 2]]
        """
        text = "\n".join(paragraphs)
        marked_text, marks = _mark_word_boundaries(fold_case(text))
        matches = self._automaton.find_matches_as_indexes(marked_text, overlapping=True)
        mentions = np.fromiter(chain.from_iterable(matches), np.int64).reshape(-1, 3)[:, [1, 2, 0]]
        mentions[:, :NAME] -= np.searchsorted(marks, mentions[:, :NAME])

        is_cased = np.array([not paragraph.islower() for paragraph in paragraphs])
        paragraph = np.searchsorted(compute_paragraph_starts(paragraphs), mentions[:, START], "right") - 1
        rejected = is_cased[paragraph] & self._needs_capital[mentions[:, NAME]]
        rejected[rejected] = [text[start:end].islower() for start, end in mentions[rejected, :NAME].tolist()]
        return _remove_overlaps(mentions[~rejected])

    def link_literals(
        self, text: str, mentions: list[Mention], unlisted: UnlistedLiterals = "skip"
    ) -> list[Mention]:
        """Add the KIND column to a sentence's name mentions, and add its dates and numbers.

        A name inside a literal is removed ("May" in a date, "200" in "1,200"), except a date's year.
        """
        for mention in mentions:
            mention.append(MentionKind.NAME if self.get_entity(mention[NAME]) >= 0 else MentionKind.AMBIGUOUS)
        numbers = find_numbers(text) if self._has_numbers or unlisted == "add" else ()
        for kind, literals in (MentionKind.NUMBER, numbers), (MentionKind.DATE, find_dates(text)):
            for start, end, value in literals:
                inner = [m for m in mentions if m[START] < end and start < m[END]]
                if any(m[START] < start or end < m[END] for m in inner):
                    continue  # part of a longer name
                name = self.literals.get(value)
                if kind == MentionKind.NUMBER and inner and inner[0][:NAME] == [start, end]:
                    name = inner[0][NAME]  # the exact spelling wins: version 3.10 is not 3.1
                year = value[:4] if kind == MentionKind.DATE else None
                years = [m for m in inner if m[NAME] < self.entity_base and text[m[START] : m[END]] == year]
                mentions = [m for m in mentions if m not in inner or m in years]
                if name is None and unlisted == "add":
                    name = self.entity_base + self.add_entity(value)
                elif name is None and unlisted == "anonymous" and self.literals and value not in self._years:
                    # "born in 1950" states the fact 1950-11-28, so a listed date's year is no NA tail.
                    name = self.entity_base + self.anonymous_entity
                if name is not None:
                    mentions = sorted([[start, end, name, kind], *mentions], key=itemgetter(START))
        return mentions


def compute_paragraph_starts(paragraphs: Sequence[str]) -> np.ndarray:
    return ragged.compute_offsets(np.fromiter(map(len, paragraphs), np.int64) + 1)[:-1]


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split())


def _mark_word_boundaries(text: str) -> tuple[str, np.ndarray]:
    """Insert a tab at each word boundary, so that only whole words match. Also return the tabs' offsets."""
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
    is_letter = (get_character_classes() == LETTER).take(codes, mode="clip")
    edges = np.flatnonzero(np.diff(is_letter, prepend=False, append=False))
    return np.insert(codes, edges, ord("\t")).tobytes().decode("utf-32-le"), edges + np.arange(len(edges))


def _remove_overlaps(mentions: np.ndarray) -> np.ndarray:
    mentions = mentions[np.lexsort((-mentions[:, END], mentions[:, START]))]
    kept, last_end = [], 0
    for index, (start, end) in enumerate(zip(*mentions[:, :NAME].T.tolist(), strict=True)):
        if start >= last_end:
            kept.append(index)
            last_end = end
    return mentions[kept]
