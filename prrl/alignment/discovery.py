"""Finds the entities that no list names, with a named-entity model."""

from dataclasses import dataclass
from typing import Self

from prrl.alignment.argument_names import ArgumentNames
from prrl.alignment.documents import Document
from prrl.alignment.entity_types import RelationTypes, SpanFinder, find_first_spans


@dataclass(frozen=True)
class EntityDiscovery:
    """A named-entity model, and the types that it assigns to the arguments of each relation."""

    find_spans: SpanFinder
    relation_types: RelationTypes

    @classmethod
    def load(cls, name: str, device: str, relations: list[str], argument_names: ArgumentNames) -> Self:
        """Load a named-entity model, and infer the types of an extractor's `argument_names` with it."""
        from prrl.alignment.recognizer import EntityRecognizer  # imports torch, which `align` does not need

        find_spans = EntityRecognizer(name, device).find_spans
        return cls(find_spans, RelationTypes.infer(relations, argument_names, find_spans))

    def find_subject(self, document: Document) -> tuple[str, str] | None:
        """Return the name and type of an entity that starts the document's title or id, and is most of it.

        The name must have several words, since a single one is often a label such as `Report`.
        """
        keys = [
            " ".join(words) for key in document.subject_keys if (words := key.replace("_", " ").split())[1:]
        ]
        for key, span in zip(keys, find_first_spans([[key] for key in keys], self.find_spans), strict=True):
            if (
                span
                and span.start == 0
                and 2 * span.end >= len(key.partition(" (")[0])
                and " " in key[: span.end]
            ):
                return key[: span.end], span.type
        return None
