"""Candidate entity pairs in raw text, for prediction."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.alignment.aliases import EntityName
from prrl.alignment.discovery import EntityDiscovery
from prrl.alignment.document_splits import DocumentSplit
from prrl.alignment.documents import Document, has_records, list_sources
from prrl.alignment.entity_types import UNKNOWN_TYPE, RelationTypes
from prrl.alignment.mentions import NAME, Lexicon
from prrl.alignment.pairs import Pairs, build_records, pair_nearby_mentions
from prrl.alignment.sentences import SentenceBatch, find_sentences
from prrl.corpus.columns import CORPUS_ALIASES, find_columns
from prrl.corpus.config import Columns, ReadConfig
from prrl.corpus.formats import markers
from prrl.corpus.formats.brat import is_brat_directory
from prrl.corpus.formats.registry import detect_file_format, detect_layout
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import ROLES, Corpus, replace_column
from prrl.io.files import is_path
from prrl.io.records import read_tables
from prrl.io.sources import list_inputs
from prrl.io.uris import resolve_location
from prrl.utils.errors import InputError
from prrl.utils.progress import track

TYPE_FIELDS = [f"{role}_type" for role in ROLES]
_BLOCK_BATCHES = 8


def is_raw_text(data: Any, columns: Columns) -> bool:
    """Whether `data` holds documents and not entity pairs, judged by the start of its first source."""
    first = list_inputs(data)[0]
    if isinstance(first, Corpus) or any(name for part, name in columns if part.startswith(ROLES)):
        return False
    is_directory = is_path(first) and (location := resolve_location(first)).is_dir()
    if is_directory and (is_brat_directory(first) or (location / "run.json").exists()):
        return False
    try:
        source = list_sources([first])[0][0]
        if is_path(source) and detect_file_format(source):
            return False
    except InputError:
        return False  # the corpus reader supports more extensions, and otherwise reports the error
    try:
        table = next(read_tables(source))
        found = find_columns(table, CORPUS_ALIASES, columns.model_dump(exclude_none=True))
    except InputError, StopIteration:
        # Prose is rarely a valid table. For broken records, the corpus reader names the line.
        return not has_records(source)
    # A head is not enough: `subject` is also a field of documents.
    has_tail = any(part.startswith("tail") for part in found.names)
    return not (has_tail or detect_layout(table) or markers.has_markers(found))


class CandidateFinder:
    """Builds an unlabelled corpus with a row for each two entities in a sentence, in both orders.

    Args:
        names: The listed entities.
        load_discovery: Loads the model that finds other entities. A pair with one of those is left out if
            its types fit no relation. Each process calls it once, on first use.
    """

    def __init__(
        self, names: list[EntityName], load_discovery: Callable[[], EntityDiscovery] | None = None
    ) -> None:
        self._names, self._load_discovery = names, load_discovery

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self._names)

    @cached_property
    def _discovery(self) -> EntityDiscovery | None:
        return self._load_discovery() if self._load_discovery else None

    def find_rows(self, split: DocumentSplit) -> Iterator[tuple[pa.Table, RelationTypes | None]]:
        """Yield tables of corpus rows. With discovery they also have TYPE_FIELDS, and the types follow."""
        tables = track(
            iter_candidate_tables(split.read(), self._lexicon, self._discovery), "Finding entities"
        )
        for group in batched(tables, _BLOCK_BATCHES, strict=False):
            corpus = read_candidate_table(pa.concat_tables(group), self._lexicon)
            rows = corpus.rows
            for name in TYPE_FIELDS if self._discovery else ():
                rows = rows.append_column(name, corpus.fields[name])
            yield rows, self._discovery.relation_types if self._discovery else None


def iter_candidate_tables(
    documents: Iterable[Document], lexicon: Lexicon, discovery: EntityDiscovery | None
) -> Iterator[pa.Table]:
    """Yield non-empty tables of OpenNRE records. A document's records do not depend on other documents."""
    for batch in find_sentences(documents, lexicon, discovery=discovery):
        entities = np.array([*map(lexicon.get_or_add_entity, batch.mentions[:, NAME].tolist())], np.int64)
        outer = np.flatnonzero(~batch.is_nested)
        mentions = outer[pair_nearby_mentions(batch.sentence_indices[outer])]
        pairs, types = Pairs(mentions, entities[mentions]).symmetrize(batch), {}
        if discovery:
            type_pairs = _get_type_pairs(batch, pairs, lexicon)
            fits = discovery.relation_types.check_pairs(type_pairs)
            pairs, types = pairs.take(fits), dict(zip(TYPE_FIELDS, type_pairs[fits].T, strict=True))
        if records := build_records(batch, pairs, lexicon.ids):
            table = pa.Table.from_pylist(records)
            yield pa.table(dict(zip(table.column_names, table.columns, strict=True)) | types)


def read_candidate_table(table: pa.Table, lexicon: Lexicon) -> Corpus:
    """Read the records of `iter_candidate_tables`, and give a mention such as "She" its entity's name."""
    corpus = read_corpus(table, ReadConfig(spans="characters"), labelled=False)
    rows = corpus.rows  # renamed after reading, which would move each span to the new name
    for role in ROLES:
        is_resolved = pc.is_in(corpus.fields[f"{role}_mention"], pa.array(["short", "pronoun", "implied"]))
        ids = rows[f"{role}_id"].filter(is_resolved).unique()
        names = [found[1] if (found := lexicon.find_entity(key)) else key for key in ids.to_pylist()]
        entity_names = pa.array(names, ids.type).take(pc.index_in(rows[f"{role}_id"], ids))
        column = pc.if_else(is_resolved, entity_names, rows[f"{role}_name"])
        rows = replace_column(rows, f"{role}_name", column)
    return replace(corpus, rows=rows)


def _get_type_pairs(batch: SentenceBatch, pairs: Pairs, lexicon: Lexicon) -> np.ndarray:
    """Two listed entities get no types, so that discovery removes none of their facts."""
    type_pairs = np.array(batch.types, object)[pairs.mentions]
    is_listed = (batch.mentions[pairs.mentions, NAME] < len(lexicon.unique_entities)).all(1)
    type_pairs[is_listed] = UNKNOWN_TYPE
    return type_pairs
