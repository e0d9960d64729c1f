"""Records whose `relation` is a list, or that have only OpenNRE's `anno_relation_list`."""

from collections.abc import Iterator

import pyarrow as pa

from prrl.corpus.columns import CORPUS_ALIASES, find_columns
from prrl.corpus.formats.base import Record, RecordLayout
from prrl.corpus.labels import ANNOTATED_RELATIONS_FIELD
from prrl.corpus.schema import NULL_RELATION
from prrl.io.values import is_list


def _matches_table(table: pa.Table) -> bool:
    if "relation" in table.column_names:
        return is_list(table["relation"].type) or isinstance(table["relation"].type, pa.JsonType)
    return ANNOTATED_RELATIONS_FIELD in table.column_names and "relation" not in find_columns(
        table[:0], CORPUS_ALIASES, {}
    )


def _expand_record(record: Record) -> Iterator[Record]:
    if "relation" not in record and ANNOTATED_RELATIONS_FIELD in record:
        record["relation"] = record.pop(ANNOTATED_RELATIONS_FIELD) or NULL_RELATION
    relations = record.pop("relation", [])
    for relation in relations if isinstance(relations, list) else [relations]:
        yield {"relation": relation}


FORMAT = RecordLayout("relation lists", _matches_table, _expand_record)
