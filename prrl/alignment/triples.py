"""Reads and writes N-Triples."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from urllib.parse import quote, unquote

import orjson
import pyarrow as pa
from rdflib import FOAF, RDFS, SKOS, XSD, BNode, Literal
from rdflib.exceptions import ParserError
from rdflib.plugins.parsers.ntriples import W3CNTriplesParser
from rdflib.term import Node

from prrl.alignment.english import PRONOUN_GENDERS
from prrl.alignment.literals import parse_spelling
from prrl.io.files import FilePath
from prrl.io.streams import stream_lines
from prrl.io.values import to_array
from prrl.utils.errors import InputError

_SCHEMA_ORG = "http://schema.org/", "https://schema.org/"
_ALIAS_PREDICATES = {str(SKOS.altLabel), *(f"{prefix}alternateName" for prefix in _SCHEMA_ORG)}
_NAME_PREDICATES = {
    *map(str, (RDFS.label, SKOS.prefLabel, FOAF.name)),
    *(f"{prefix}name" for prefix in _SCHEMA_ORG),
    *_ALIAS_PREDICATES,
}
# The namespaces of ids that are not IRIs. Reading removes them again.
_ENTITY_PREFIX, _RELATION_PREFIX = "urn:prrl:entity:", "urn:prrl:relation:"
# The scheme is restricted, since a relation such as `per:spouse` has the syntax of an IRI too.
_IRI = re.compile(r'(?:[a-z][a-z\d+.-]*://|urn:(?!prrl:))[^\x00-\x20\s<>"{}|^`\\]+', re.IGNORECASE)
_BLANK_NODE = re.compile(r"_:\w(?:[\w.-]*[\w-])?", re.ASCII)


class _TripleSink:
    def __init__(self) -> None:
        self.facts: list[tuple[str, str, str]] = []
        self.name_ranks: dict[tuple[str, str], tuple[bool, bool]] = {}
        self.resources: dict[str, None] = {}

    def triple(self, subject: Node, predicate: Node, value: Node) -> None:
        if str(predicate) in _NAME_PREDICATES:
            is_english = (getattr(value, "language", None) or "en").lower().partition("-")[0] == "en"
            key, rank = (
                (_decode_node(subject), str(value)),
                (not is_english, str(predicate) in _ALIAS_PREDICATES),
            )
            self.name_ranks[key] = min(rank, self.name_ranks.get(key, rank))
            return
        self.facts.append((_decode_node(subject), _decode_node(predicate), _decode_node(value)))
        for node in (subject, value):
            if not isinstance(node, Literal | BNode) and not str(node).startswith(_ENTITY_PREFIX):
                self.resources[str(node)] = None


def read_triples(path: FilePath) -> tuple[pa.Table, list[tuple[str, str]]]:
    """Return the facts and the names: English labels, other labels, then the last segments of IRIs."""
    sink = _TripleSink()
    parser = W3CNTriplesParser(sink)  # type: ignore[arg-type]
    blank_nodes: dict[str, BNode] = _NamedBlankNodes()
    for number, line in stream_lines(path):
        parser.line = line.strip()
        try:
            parser.parseline(blank_nodes)
        except ParserError, ValueError:
            raise InputError("this is not a triple in N-Triples", path, f"line {number}") from None
    names = sorted(sink.name_ranks, key=sink.name_ranks.__getitem__)
    names += [(iri, _get_local_name(iri)) for iri in sink.resources]
    columns = {
        name: to_array([fact[i] for fact in sink.facts])
        for i, name in enumerate(("head_id", "relation", "tail_id"))
    }
    return pa.table(columns), [(entity, name) for entity, name in names if name]


def write_triples(facts: Iterable[pa.Table], path: Path) -> None:
    """Write facts in order, each followed by an `rdfs:label` for the names that are new.

    Args:
        facts: Tables with `head`, `relation` and `tail` (ids), `head_name` and `tail_name`.
        path: The file, which is compressed for `.gz`.
    """
    labels = set()
    with pa.output_stream(str(path)) as file:
        for table in facts:
            lines = []
            for fact in table.select(["head", "relation", "tail", "head_name", "tail_name"]).to_pylist():
                head, literal = _encode_entity(fact["head"]), _encode_literal(fact["tail"], fact["tail_name"])
                tail = literal or _encode_entity(fact["tail"])
                lines.append(f"{head} {_encode_iri(fact['relation'], _RELATION_PREFIX)} {tail} .\n")
                for node, name in [(head, fact["head_name"]), (tail, fact["tail_name"])][
                    : 1 if literal else 2
                ]:
                    if (node, name) not in labels and name.lower() not in PRONOUN_GENDERS:
                        labels.add((node, name))
                        # The escapes of JSON are a subset of those of N-Triples.
                        lines.append(f"{node} <{RDFS.label}> {orjson.dumps(name).decode()} .\n")
            file.write("".join(lines).encode())


def _encode_entity(entity_id: str) -> str:
    return entity_id if _BLANK_NODE.fullmatch(entity_id) else _encode_iri(entity_id, _ENTITY_PREFIX)


def _encode_iri(value: str, prefix: str) -> str:
    return f"<{value}>" if _IRI.fullmatch(value) else f"<{prefix}{quote(value, safe='')}>"


def _encode_literal(entity_id: str, name: str) -> str | None:
    """Return a typed literal if the id and the name spell one date or number. A numeric id alone does not."""
    if (value := parse_spelling(entity_id)) is None or value != parse_spelling(name):
        return None
    if "-" not in value:
        return f'"{value}"^^<{XSD.decimal if "." in value else XSD.integer}>'
    try:
        return f'"{date.fromisoformat(value)}"^^<{XSD.date}>'
    except ValueError:  # such as 30 February
        return f'"{value}"'


def _decode_node(node: Node) -> str:
    is_encoded = not isinstance(node, Literal) and str(node).startswith((_ENTITY_PREFIX, _RELATION_PREFIX))
    return unquote(str(node).split(":", 3)[3]) if is_encoded else str(node)


class _NamedBlankNodes(dict[str, BNode]):
    """Keeps the file's blank node labels, which the parser would replace by random ones."""

    def get(self, name: str, default: object = None) -> BNode:
        return BNode(f"_:{name}")


def _get_local_name(iri: str) -> str:
    """
    >>> _get_local_name("http://example.org/resource/S%C3%A3o_Paulo_(state)")
    'São Paulo'
    """
    name = unquote(re.split("[/#]", iri)[-1]).replace("_", " ")
    return "" if name.isdigit() else re.sub(r" \([^()]*\)$", "", name)
