"""BioC, in XML or JSON: documents of passages with annotations and relations."""

import json
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from prrl.corpus.formats.base import FileFormat, Record
from prrl.corpus.formats.pubtator import split_concepts
from prrl.io.files import FilePath, decode_utf8, open_bytes
from prrl.io.records import read_prefix
from prrl.io.streams import MAX_RECORD_BYTES, RECORD_TOO_LARGE
from prrl.utils.errors import InputError

MAX_JSON_BYTES = 256 << 20
_FILE_START = re.compile(
    r'<.{0,2000}?<collection[\s>]|<collection[\s>]|\{.{0,2000}?"documents"\s*:\s*\[', re.S
)
_CONCEPT_KEYS = "identifier", "Identifier", "MESH", "concept_id", "NCBI Gene"
# BioC leaves the names of infons open. These are in common use for a relation's concepts.
_ARGUMENT_KEYS = ("entity1", "entity2"), ("Gene1", "Gene2"), ("role1", "role2"), ("Chemical", "Disease")


def _matches_file(_: FilePath, prefix: str) -> bool:
    return bool(_FILE_START.match(prefix)) and (prefix.startswith("<") or '"passages"' in prefix)


def _read_file(path: FilePath) -> Iterator[Record]:
    number = 1
    try:
        for document in _parse_documents(path):
            yield _convert_document(document)
            number += 1
    except (AttributeError, LookupError, ParseError, RecursionError, TypeError, ValueError) as error:
        cause = f"not valid BioC ({type(error).__name__}: {error})"
        raise InputError(cause, path, f"document {number}") from None


def _parse_documents(path: FilePath) -> Iterator[Record]:
    is_json = read_prefix(path).lstrip().startswith(b"{")
    with open_bytes(path) as stream:
        if is_json:
            if len(content := stream.read(MAX_JSON_BYTES + 1)) > MAX_JSON_BYTES:
                raise InputError("it is larger than the limit of 256 MB; split it, or save it as XML", path)
            yield from json.loads(decode_utf8(content, path))["documents"]
            return
        parser: XMLPullParser = XMLPullParser()
        pending_bytes = 0
        while chunk := stream.read(1 << 16):
            if (pending_bytes := pending_bytes + len(chunk)) > MAX_RECORD_BYTES:
                raise ValueError(RECORD_TOO_LARGE)
            parser.feed(chunk)
            for *_, element in parser.read_events():
                if isinstance(element, Element) and element.tag == "document":
                    yield _convert_element(element)
                    element.clear()
                    pending_bytes = 0
        parser.close()


def _convert_element(element: Element) -> Record:
    """Convert an XML element to its form in BioC JSON."""
    record: Record = {"infons": {}, **element.attrib}
    for child in element:
        if child.tag == "infon":
            record["infons"][child.get("key")] = child.text or ""
        elif child.tag in ("id", "offset", "text"):
            record[child.tag] = child.text or ""
        else:
            record.setdefault(f"{child.tag}s", []).append(_convert_element(child))
    return record


def _convert_document(document: Record) -> Record:
    passages = [
        part for passage in document.get("passages", []) for part in (passage, *passage.get("sentences", []))
    ]
    relations = [
        _convert_relation(item) for part in (document, *passages) for item in part.get("relations", [])
    ]
    links_mentions = any(relation["from_id"].startswith("#") for relation in relations)
    text, entities = "", []
    for passage in passages:
        # Offsets refer to the whole document, which may have gaps between its passages.
        shift = len(text) - int(passage.get("offset", 0))
        text += f"{passage['text']}\n\n" if passage.get("text") else ""
        for annotation in passage.get("annotations", []):
            entities += _convert_annotation(annotation, shift, links_mentions)
    return {"id": document.get("id"), "text": text, "entities": entities, "relations": relations}


def _convert_annotation(annotation: Record, shift: int, links_mentions: bool) -> list[Record]:
    infons, locations = annotation.get("infons", {}), annotation["locations"]
    mention = {
        "start_offset": shift + int(locations[0]["offset"]),
        "end_offset": shift + int(locations[-1]["offset"]) + int(locations[-1]["length"]),
        "text": annotation.get("text") if len(locations) == 1 else None,
        "label": infons.get("type"),
    }
    concepts = split_concepts(next((str(infons[key]) for key in _CONCEPT_KEYS if infons.get(key)), ""))
    if concepts and not links_mentions:
        return [{"id": concept, "concept": concept, **mention} for concept in concepts]
    return [{"id": f"#{annotation.get('id')}", "concept": next(iter(concepts), None), **mention}]


def _convert_relation(relation: Record) -> Record:
    infons = relation.get("infons", {})
    label = infons.get("type") or infons.get("relation") or infons.get("relation type")
    for keys in _ARGUMENT_KEYS:
        if all(key in infons for key in keys):
            head, tail = (
                infons[key].partition("|")[2] if key.startswith("role") else infons[key] for key in keys
            )
            return {"from_id": head, "to_id": tail, "type": label}
    if len(nodes := relation.get("nodes", [])) != 2:
        raise ValueError(f"relation {relation.get('id')!r} has {len(nodes)} nodes; expected 2")
    return {"from_id": f"#{nodes[0]['refid']}", "to_id": f"#{nodes[1]['refid']}", "type": label}


FORMAT = FileFormat("BioC", _matches_file, _read_file)
