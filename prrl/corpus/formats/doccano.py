"""doccano's relation export: `text`, `entities` with character offsets, and `relations` between their ids.

The readers of other annotation tools produce these records too. They may add an entity's `text`, and a
`concept` that identifies it across mentions. Mentions that share an `id` are one argument of a relation.
"""

from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from prrl.corpus.formats.base import Record, RecordLayout
from prrl.corpus.formats.documents import DOCUMENT_LEVEL_DISTANCE, Document, Mention, Relation
from prrl.io.values import to_values


def _matches_table(table: pa.Table) -> bool:
    lists = to_values(table["entities"]) if {"text", "entities", "relations"} <= {*table.column_names} else []
    entities = (entity for value in lists if isinstance(value, list) for entity in value)
    return any(isinstance(entity, dict) and "start_offset" in entity for entity in entities)


def expand_record(record: Record) -> Iterator[Record]:
    text, entities, links = record.get("text", ""), record.pop("entities", []), record.pop("relations", [])
    mentions = defaultdict(list)
    for entity in entities:
        start, end = int(entity["start_offset"]), int(entity["end_offset"])
        selection = entity.get("text") or text[start:end]
        start += len(selection) - len(selection.lstrip())  # a selection may include spaces
        end -= len(selection) - len(selection.rstrip())
        name = selection.strip()
        mentions[entity["id"]].append(
            Mention(start, end, entity.get("concept") or name, name, entity.get("label"))
        )
    document = Document(text, [mention for group in mentions.values() for mention in group])
    relations = [
        Relation(mentions[link["from_id"]], mentions[link["to_id"]], {"relation": link.get("type")})
        for link in links
    ]
    is_document_level = any(entity["id"] == entity.get("concept") for entity in entities)
    return document.expand_pairs(relations, DOCUMENT_LEVEL_DISTANCE if is_document_level else 0)


FORMAT = RecordLayout("annotated documents", _matches_table, expand_record)
