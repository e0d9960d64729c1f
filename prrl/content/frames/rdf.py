"""The JSON view of an RDF graph.

A resource is an object: its IRI under "@id", and a sorted list under the local name of each predicate. A
resource is unfolded only where it is nearest to the frame's entity, so a cycle ends in a bare "@id". An RDF
collection contributes its items in order.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import orjson
from rdflib import RDF, BNode, Graph, Literal, URIRef
from rdflib.term import Node

from prrl.content.config import FrameConfig
from prrl.content.frames.builder import MAX_NODES, TOO_LARGE
from prrl.io.files import FilePath, open_bytes, read_bytes, read_text
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list

MAX_FILE_MB = 256

_EDGE_BUDGET_FACTOR = 10
_EDGE_BUDGET_PER_ENTITY_EDGE = 50

type _Edges = dict[Node, list[tuple[str, list[Node]]]]
"""For each subject, its predicates' local names, each with one object or the items of one collection."""

_log = logging.getLogger(__name__)


def read_rdf(path: FilePath, syntax: str, config: FrameConfig) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and the JSON view of each entity."""
    edges = _collect_edges(_parse_graph(path, syntax))
    builder = _TreeBuilder(edges, config)
    for entity in sorted(_find_entities(edges, config, path), key=str):
        location = f"resource {entity}"
        try:
            record = builder.build_record(entity)
        except InputError as error:
            raise InputError(error.cause, path, location) from None
        record.pop("@id", None)
        yield location, {**record, config.id_field: str(entity)}
    if builder.folded:
        names = format_list(sorted(map(str, builder.folded)))
        _log.warning(f"{path}: linked resources exceed frames.rdf_max_edges and were not unfolded: {names}")


def _collect_edges(graph: Graph) -> _Edges:
    items, rests = dict(graph.subject_objects(RDF.first)), dict(graph.subject_objects(RDF.rest))

    def expand_collection(head: Node) -> list[Node]:
        pending, visited, result = [head], set(), []
        while pending:
            if (node := pending.pop()) not in items:
                result += [node] * (node != RDF.nil)
            elif node not in visited:  # a malformed list may be cyclic
                visited.add(node)
                pending += rests.get(node, RDF.nil), items[node]
        return result

    edges: _Edges = defaultdict(list)
    for subject, predicate, target in graph:
        if subject not in items:
            edges[subject].append((_get_local_name(predicate), expand_collection(target)))
    return dict(edges)


def _parse_graph(path: FilePath, syntax: str) -> Graph:
    with open_bytes(path) as stream:  # the file is parsed in memory, so check its size first
        if sum(len(stream.read(1 << 20)) for _ in range(MAX_FILE_MB + 1)) > MAX_FILE_MB << 20:
            raise InputError(f"it is larger than {MAX_FILE_MB} MB; save the frames as JSON Lines", path)
    data = read_bytes(path) if syntax == "xml" else read_text(path)  # XML declares its own encoding
    try:
        # rdflib logs a traceback for each literal that does not fit its datatype; frames read all as text.
        quiet = patch.object(logging.getLogger("rdflib.term"), "disabled", True)
        with quiet, patch("rdflib.NORMALIZE_LITERALS", False):
            return Graph().parse(data=data, format=syntax, publicID="file:///")
    except Exception as error:  # each rdflib parser raises different exception types
        raise InputError(f"not valid RDF: {str(error)[:300]}", path) from None


def _find_entities(edges: _Edges, config: FrameConfig, path: FilePath) -> list[Node]:
    """Return the resources of `entity_type`, else those with a text, else all subjects with an IRI."""
    named: list[Node] = [subject for subject in edges if isinstance(subject, URIRef)]
    if config.entity_type is None:
        return [s for s in named if any(key == config.text_field for key, _ in edges[s])] or named
    typed = [
        subject
        for subject in named
        for key, targets in edges[subject]
        for target in targets
        if key.lower() == "type" and config.entity_type in (str(target), _get_local_name(target))
    ]
    if not typed:
        raise InputError(f"no resource has the type {config.entity_type!r}", path)
    return list(set(typed))


def _get_local_name(iri: Node) -> str:
    return re.split("[/#]", str(iri).rstrip("/#"))[-1]


class _TreeBuilder:
    """Unfolds entities. The size of a frame is linear in its entity's edge count, whatever it links to."""

    def __init__(self, edges: _Edges, config: FrameConfig) -> None:
        self.edges, self.config = edges, config
        self.sizes = {subject: sum(len(targets) for _, targets in row) for subject, row in edges.items()}
        self.in_degree = Counter(target for subject in edges for target in self._list_targets(subject))
        self.folded: set[Node] = set()

    def build_record(self, entity: Node) -> dict[str, Any]:
        self.distance, self.node_count = self._find_distances(entity), 0
        return self._build_tree(entity, 0)

    def _list_targets(self, subject: Node) -> list[Node]:
        return [target for _, targets in self.edges[subject] for target in targets]

    def _find_distances(self, entity: Node) -> dict[Node, int]:
        """Return the depth of each resource to unfold, by breadth-first search within a budget of edges."""
        limit = self.config.rdf_max_edges
        budget = _EDGE_BUDGET_FACTOR * limit + _EDGE_BUDGET_PER_ENTITY_EDGE * self.sizes[entity]
        distance, copies, private = {entity: 0}, Counter([entity]), {entity}
        for depth in range(1, self.config.rdf_depth):
            reached: Counter[Node] = Counter()
            for subject, count in copies.items():
                for target in self._list_targets(subject):
                    if target in self.edges and target not in distance:
                        reached[target] += count
                        # The entity's own blank nodes appear in no other frame, so they are never limited.
                        if subject in private and isinstance(target, BNode) and self.in_degree[target] == 1:
                            private.add(target)
            linked = reached.keys() - private
            excluded = {node for node in linked if self.sizes[node] > limit}
            budget -= sum(reached[node] * self.sizes[node] for node in linked - excluded)
            self.folded |= (excluded := linked if budget < 0 else excluded)
            copies = Counter({node: count for node, count in reached.items() if node not in excluded})
            distance |= dict.fromkeys(copies, depth)
        return distance

    def _build_tree(self, node: Node, depth: int) -> Any:
        self.node_count += 1
        if self.node_count > MAX_NODES:
            raise InputError(f"{TOO_LARGE}; lower the setting frames.rdf_depth")
        if isinstance(node, Literal):
            return str(node)
        fields = defaultdict(list)
        if self.distance.get(node) == depth:
            for key, targets in self.edges[node]:
                if depth == 0 or key != self.config.text_field:  # another entity's text is not a fact
                    fields[key].append([self._build_tree(target, depth + 1) for target in targets])
        record: dict[str, Any] = {"@id": str(node)} if isinstance(node, URIRef) else {}
        for key in sorted(fields):
            groups = sorted(fields[key], key=lambda group: [*map(orjson.dumps, group)])
            record[key] = [item for group in groups for item in group]
        return record
