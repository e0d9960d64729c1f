"""CasRel (Wei et al.): `text` and `triple_list`."""

from collections.abc import Iterator

from prrl.corpus.formats.base import Record, RecordLayout


def _expand_record(record: Record) -> Iterator[Record]:
    for head, relation, tail in record.pop("triple_list", []):
        yield {"relation": relation, "h": {"name": head}, "t": {"name": tail}}


FORMAT = RecordLayout("CasRel", lambda table: "triple_list" in table.column_names, _expand_record)
