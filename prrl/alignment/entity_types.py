"""Entity types, and the types that each relation takes as its head and its tail."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import NamedTuple, Self

import numpy as np

from prrl.alignment.argument_names import ArgumentNames
from prrl.alignment.english import PRONOUN_GENDERS
from prrl.alignment.literals import parse_spelling
from prrl.corpus.schema import NULL_RELATION, ROLES

PERSON, DATE, NUMBER = "PER", "DATE", "NUMBER"
UNKNOWN_TYPE = ""
"""The type of a listed entity that was not recognised. It fits every relation, and a role of this
type, which had no sample, takes every entity."""
MIN_TYPE_FRACTION = 0.1
_YEAR = re.compile(r"1\d{3}|20\d\d")
# A model types a name far better in a list of its peers than alone.
_LIST_PREFIX, _LIST_SEPARATOR, _LIST_LENGTH = "See ", "; ", 6


class TypedSpan(NamedTuple):
    start: int
    end: int
    type: str


type SpanFinder = Callable[[Sequence[str]], list[list[TypedSpan]]]
"""Returns the named entities of each text, in order and without overlaps."""


@dataclass(frozen=True)
class RelationTypes:
    """The head types and the tail types of each relation.

    Attributes:
        types: The types, by relation.
        unsampled: The relations without a sample of names. They take any pair whose head is not a literal.
    """

    types: dict[str, tuple[frozenset[str], ...]]
    unsampled: list[str]

    @classmethod
    def infer(cls, relations: list[str], argument_names: ArgumentNames, find_spans: SpanFinder) -> Self:
        """Give each role the types of at least MIN_TYPE_FRACTION of its sampled names."""
        # A cased model recognises nothing in the names of a lower-cased corpus.
        samples = [roles[role] for roles in argument_names.values() for role in ROLES]
        is_lower_case = "".join(chain.from_iterable(samples)).islower()

        def select_types(sample: list[str]) -> frozenset[str]:
            if not sample:
                return frozenset([UNKNOWN_TYPE])
            types = [PERSON if name.lower() in PRONOUN_GENDERS else get_literal_type(name) for name in sample]
            names = [name.replace("_", " ") for name, key in zip(sample, types, strict=True) if not key]
            lists = batched(map(str.title, names) if is_lower_case else names, _LIST_LENGTH, strict=False)
            types += [span.type for span in find_first_spans([*lists], find_spans) if span]
            counts = Counter(filter(None, types))
            return frozenset(key for key, count in counts.items() if count / len(sample) >= MIN_TYPE_FRACTION)

        types = {
            key: tuple(select_types(roles[role]) for role in ROLES) for key, roles in argument_names.items()
        }
        return cls(types, [key for key in relations if key != NULL_RELATION and key not in types])

    def list_relations(self, head_type: str, tail_type: str) -> list[str]:
        """Return the relations that take a head and a tail of these types."""
        return self.unsampled * (head_type not in (DATE, NUMBER)) + [
            relation
            for relation, (heads, tails) in self.types.items()
            if _fits_types(head_type, heads)
            and _fits_types(tail_type, tails)
            and (head_type in heads or head_type not in (DATE, NUMBER))
        ]

    def check_pairs(self, type_pairs: np.ndarray, relations: Sequence[str] | None = None) -> np.ndarray:
        """Mark the (head type, tail type) rows that fit their entry of `relations`, or else any relation."""
        keys = [*map(tuple, type_pairs.tolist())]
        fitting = {key: set(self.list_relations(*key)) for key in set(keys)}
        if relations is None:
            return np.array([bool(fitting[key]) for key in keys], bool)
        return np.array([name in fitting[key] for key, name in zip(keys, relations, strict=True)], bool)


def _fits_types(entity_type: str, role_types: frozenset[str]) -> bool:
    return entity_type in (UNKNOWN_TYPE, *role_types) or UNKNOWN_TYPE in role_types


def find_first_spans(lists: Sequence[Sequence[str]], find_spans: SpanFinder) -> Iterator[TypedSpan | None]:
    """Yield the first entity that is recognised in each name of `lists`, with offsets into that name."""
    texts = [f"{_LIST_PREFIX}{_LIST_SEPARATOR.join(names)}." for names in lists]
    for names, spans in zip(lists, find_spans(texts), strict=True):
        origin = len(_LIST_PREFIX)
        for name in names:
            span = next((s for s in spans if origin < s.end and s.start < origin + len(name)), None)
            yield span and TypedSpan(
                max(span.start - origin, 0), min(span.end - origin, len(name)), span.type
            )
            origin += len(name) + len(_LIST_SEPARATOR)


def get_literal_type(spelling: str) -> str | None:
    """Return DATE for a date or a year, NUMBER for another number, and otherwise None.

    >>> [get_literal_type(name) for name in ("28 November 1950", "1950", "1,950", "twelve", "Apollo 11")]
    ['DATE', 'DATE', 'NUMBER', 'NUMBER', None]
    """
    if (value := parse_spelling(spelling)) is None:
        return None
    return DATE if "-" in value or _YEAR.fullmatch(spelling) else NUMBER
