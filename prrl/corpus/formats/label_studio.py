"""Label Studio's JSON export: tasks with `data` and `annotations`."""

from collections.abc import Iterator

import pyarrow as pa

from prrl.corpus.formats import doccano
from prrl.corpus.formats.base import Record, RecordLayout


def _matches_table(table: pa.Table) -> bool:
    return {"data", "annotations"} <= {*table.column_names}


def _expand_record(record: Record) -> Iterator[Record]:
    data = record.pop("data", {})
    annotations = [
        annotation for annotation in record.pop("annotations", []) if not annotation.get("was_cancelled")
    ]
    for key in "predictions", "drafts":
        record.pop(key, None)
    # The ground truth if one is marked, or else the last annotation.
    annotation: Record = max(
        reversed(annotations), key=lambda item: bool(item.get("ground_truth")), default={}
    )
    entities, relations = list[Record](), list[Record]()
    for result in annotation.get("result", []):
        if result["type"] == "relation":
            relations += _convert_relation(result)
        elif result["type"] == "labels":
            value = result["value"]
            entities.append(
                {
                    "id": result["id"],
                    "start_offset": int(value["start"]),
                    "end_offset": int(value["end"]),
                    "text": value.get("text"),
                    "label": next(iter(value.get("labels", [])), None),
                }
            )
    text = data.pop(_find_text_key(data, entities), "")
    record |= data | record | {"text": text}
    return doccano.expand_record({"text": text, "entities": entities, "relations": relations})


def _convert_relation(result: Record) -> Iterator[Record]:
    forward = result["from_id"], result["to_id"]
    orders = {"left": [forward[::-1]], "bi": [forward, forward[::-1]]}.get(
        result.get("direction", ""), [forward]
    )
    for label in result.get("labels") or [None]:
        yield from ({"from_id": head, "to_id": tail, "type": label} for head, tail in orders)


def _find_text_key(data: Record, entities: list[Record]) -> str:
    """Return the field that holds the most mentions. The export omits the labeling config, which names it."""

    def rank_key(key: str) -> tuple[int, bool, int]:
        matches = sum(data[key][e["start_offset"] : e["end_offset"]] == e["text"] for e in entities)
        return matches, key == "text", len(data[key])

    return max((key for key, value in data.items() if isinstance(value, str)), key=rank_key, default="text")


FORMAT = RecordLayout("Label Studio", _matches_table, _expand_record)
