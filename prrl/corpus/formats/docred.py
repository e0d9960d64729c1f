"""DocRED: `sents`, `vertexSet` and `labels`, as published or as the Hugging Face Hub serves it."""

from collections.abc import Iterator
from itertools import accumulate, chain, product

from prrl.corpus.formats.base import Record, RecordLayout
from prrl.corpus.formats.documents import DOCUMENT_LEVEL_DISTANCE, Document, Mention, Relation

_HUB_LABEL_KEYS = {"head": "h", "tail": "t", "relation_id": "r"}


def _expand_record(record: Record) -> Iterator[Record]:
    sentences, entities, labels = record.pop("sents"), record.pop("vertexSet"), record.pop("labels", None)
    tokens = list(chain.from_iterable(sentences))
    first_tokens = list(accumulate(map(len, sentences), initial=0))
    offsets = list(accumulate((len(token) + 1 for token in tokens), initial=0))

    def convert_mention(entity: list[Record], mention: Record) -> Mention:
        start, end = (offsets[first_tokens[mention["sent_id"]] + index] for index in mention["pos"])
        return Mention(start, end - 1, entity[0]["name"], mention["name"], mention.get("type"))

    def convert_label(label: Record) -> Relation:
        head, tail, evidence = (
            entities[label.pop("h")],
            entities[label.pop("t")],
            {*label.get("evidence", [])},
        )
        # Of equally close mentions, prefer those in the evidence sentences.
        head_mention, tail_mention = min(
            product(head, tail),
            key=lambda pair: (
                abs(pair[0]["sent_id"] - pair[1]["sent_id"]),
                not {pair[0]["sent_id"], pair[1]["sent_id"]} <= evidence,
            ),
        )
        fields = {"relation": label.pop("r"), **label}
        return Relation([convert_mention(head, head_mention)], [convert_mention(tail, tail_mention)], fields)

    if isinstance(labels, dict):  # the Hub stores a list for each key
        keys = [_HUB_LABEL_KEYS.get(key, key) for key in labels]
        labels = [dict(zip(keys, values, strict=True)) for values in zip(*labels.values(), strict=True)]
    mentions = [convert_mention(entity, mention) for entity in entities for mention in entity]
    document = Document(" ".join(tokens), mentions, [offsets[index] for index in first_tokens[:-1]])
    relations = None if labels is None else list(map(convert_label, labels))
    return document.expand_pairs(relations, DOCUMENT_LEVEL_DISTANCE)


FORMAT = RecordLayout("DocRED", lambda table: "vertexSet" in table.column_names, _expand_record)
