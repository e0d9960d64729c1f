"""FewRel: `{relation: [records]}`, where an entity is `[name, id, token indices of each mention]`."""

import json
import re
from collections.abc import Iterator
from itertools import product

import pyarrow as pa

from prrl.corpus.formats.base import FileFormat, Record, RecordLayout
from prrl.io.files import FilePath
from prrl.io.json_records import find_group_keys, select_json_records, split_json_document
from prrl.io.values import to_values

_FILE_START = re.compile(r'\{\s*"[^"]*"\s*:\s*\[\s*\{\s*"(tokens|h|t)"\s*:\s*\[')


def _read_file(path: FilePath) -> Iterator[Record]:
    relation = None
    for block in split_json_document(path, nesting=2):
        for separator, (_, record) in zip(block.separators, block.records(), strict=True):
            if keys := find_group_keys(separator):
                relation = json.loads(keys[-1].decode(errors="replace"))
            yield {"relation": relation, **record}


def _matches_table(table: pa.Table) -> bool:
    return {"tokens", "h"} <= {*table.column_names} and isinstance(to_values(table["h"][:1])[0], list)


def _expand_record(record: Record) -> Iterator[Record]:
    (head, head_id, head_mentions), (tail, tail_id, tail_mentions) = record.pop("h"), record.pop("t")
    head_tokens, tail_tokens = min(
        product(head_mentions, tail_mentions),
        key=lambda pair: (not {*pair[0]}.isdisjoint(pair[1]), abs(pair[0][0] - pair[1][0])),
    )
    yield {
        "h": {"id": head_id, "name": head, "pos": [head_tokens[0], head_tokens[-1] + 1]},
        "t": {"id": tail_id, "name": tail, "pos": [tail_tokens[0], tail_tokens[-1] + 1]},
    }


FILE_FORMAT = FileFormat(
    "JSON by relation",
    lambda _, prefix: bool(_FILE_START.match(prefix)),
    _read_file,
    lambda path, keep: select_json_records(path, keep, nesting=2),
)
FORMAT = RecordLayout("FewRel", _matches_table, _expand_record)
