"""CoType (Ren et al.): `sentText` and `relationMentions`."""

from collections.abc import Iterator

from prrl.corpus.formats.base import Record, RecordLayout


def _expand_record(record: Record) -> Iterator[Record]:
    record["text"] = record.pop("sentText", "").strip()
    for mention in record.pop("relationMentions", []):
        head, tail = {"name": mention.pop("em1Text", None)}, {"name": mention.pop("em2Text", None)}
        yield {"relation": mention.pop("label", None), "h": head, "t": tail, **mention}


FORMAT = RecordLayout("CoType", lambda table: "relationMentions" in table.column_names, _expand_record)
