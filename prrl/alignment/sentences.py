"""Splits documents into sentences, each with its entity mentions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from prrl.alignment.coreference import Resolver, insert_subject
from prrl.alignment.discovery import EntityDiscovery
from prrl.alignment.documents import Document
from prrl.alignment.english import find_sentence_ends
from prrl.alignment.entity_types import UNKNOWN_TYPE
from prrl.alignment.mentions import (
    END,
    NAME,
    START,
    Lexicon,
    Mention,
    UnlistedLiterals,
    compute_paragraph_starts,
)
from prrl.corpus import ragged

MAX_SENTENCE_CHARACTERS = 1_000
_WINDOW_CHARACTERS = 4_000  # sentencex takes quadratic time on long Chinese paragraphs
_BATCH_CHARACTERS = 1 << 18
_DISCOVERY_BATCH_CHARACTERS = 1 << 15  # a few seconds, so that progress is shown

SENTENCE_SCHEMA = pa.schema(
    {
        "document": pa.large_string(),
        "number": pa.int64(),  # within the document, from 1
        "text": pa.large_string(),
        "mentions": pa.large_list(pa.list_(pa.int64(), 4)),
    }
)


@dataclass(frozen=True)
class SentenceBatch:
    """`table` follows SENTENCE_SCHEMA. Mention indices run across all its sentences."""

    table: pa.RecordBatch
    types: Sequence[str] = ()
    """With discovery, the entity type of each mention."""

    @cached_property
    def mentions(self) -> np.ndarray:
        return self.table["mentions"].flatten().flatten().to_numpy().reshape(-1, 4)

    @cached_property
    def sentence_indices(self) -> np.ndarray:
        return self.table["mentions"].value_parent_indices().to_numpy()

    @cached_property
    def is_nested(self) -> np.ndarray:
        """Marks the mentions that lie inside the previous one: the years of dates."""
        overlaps = self.mentions[:, START] < np.roll(self.mentions[:, END], 1)
        return overlaps & (np.diff(self.sentence_indices, prepend=-1) == 0)


def find_sentences(
    documents: Iterable[Document],
    lexicon: Lexicon,
    *,
    coreference: bool = True,
    discovery: EntityDiscovery | None = None,
    unlisted_literals: UnlistedLiterals = "skip",
) -> Iterator[SentenceBatch]:
    """Split documents into sentences, and link their mentions to entities.

    Args:
        documents: The documents, which are read lazily.
        lexicon: The names to search for.
        coreference: Whether to resolve short forms, pronouns and document subjects.
        discovery: Finds other entities, which are added to `lexicon`.
        unlisted_literals: How to link the dates and numbers that are not in `lexicon`.

    Returns:
        Batches of sentences in input order. The batch boundaries do not affect the result.
    """
    # A model without relation types does not say whether dates and numbers are arguments.
    if discovery and discovery.relation_types.types:
        unlisted_literals = "add"
    for batch in _batch_paragraphs(documents, lexicon, coreference, discovery):
        paragraphs = [paragraph for *_, paragraph in batch]
        indices, texts, name_mentions = split_sentences(paragraphs, lexicon.find_mentions(paragraphs))
        spans = iter(discovery.find_spans(texts) if discovery else ())
        names, numbers, mentions, types, previous_index = [], [], [], [], -1
        for index, text, found in zip(indices.tolist(), texts, name_mentions, strict=True):
            name, resolver, is_implied, _ = batch[index]
            resolver.start_sentence(new_paragraph=index != previous_index)
            is_implied = is_implied and index != previous_index
            found = lexicon.link_literals(text, found, unlisted_literals)
            if discovery:
                found = resolver.link_spans(text, found, next(spans), is_implied=is_implied)
            if coreference:
                found = resolver.resolve(text, found, is_implied=is_implied)
            if discovery:
                types += [resolver.get_type(text, mention) for mention in found]
            names.append(name)
            numbers.append(resolver.sentence_number)
            mentions.append(found)
            previous_index = index
        values = np.fromiter(chain.from_iterable(chain.from_iterable(mentions)), np.int64)
        offsets = ragged.compute_offsets(np.fromiter(map(len, mentions), np.int64))
        column = pa.LargeListArray.from_arrays(offsets, pa.FixedSizeListArray.from_arrays(values, 4))
        yield SentenceBatch(pa.record_batch([names, numbers, texts, column], SENTENCE_SCHEMA), types)


def split_sentences(
    paragraphs: Sequence[str], mentions: np.ndarray
) -> tuple[np.ndarray, list[str], list[list[Mention]]]:
    """Return each sentence's paragraph index, text and mentions.

    No sentence ends inside a mention. One longer than MAX_SENTENCE_CHARACTERS is cut at a space.

    >>> split_sentences(["Dr. J. Wu left. It rained, etc. and so on.", "好。对。"], np.empty((0, 3), int))[1]
    ['Dr. J. Wu left.', 'It rained, etc. and so on.', '好。', '对。']
    """
    text, origins = "\n".join(paragraphs) + "\n", compute_paragraph_starts(paragraphs)
    ends = np.array(
        [
            origin + end
            for origin, paragraph in zip(origins.tolist(), paragraphs, strict=True)
            for end in _find_limited_ends(paragraph)
        ]
    )
    begun, ended = np.searchsorted(mentions[:, START], ends), np.searchsorted(mentions[:, END], ends, "right")
    ends = ends[begun == ended]
    starts = np.array([0] + [end + text[end].isspace() for end in ends[:-1].tolist()])
    starts, ends = starts[starts < ends], ends[starts < ends]

    sentence = np.searchsorted(ends, mentions[:, START], "right")
    relative = np.c_[mentions[:, :NAME] - starts[sentence, None], mentions[:, NAME]].tolist()
    offsets = ragged.compute_offsets(np.bincount(sentence, minlength=len(ends))).tolist()
    return (
        np.searchsorted(origins, starts, "right") - 1,
        [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)],
        [relative[start:end] for start, end in pairwise(offsets)],
    )


def _batch_paragraphs(
    documents: Iterable[Document], lexicon: Lexicon, coreference: bool, discovery: EntityDiscovery | None
) -> Iterator[list[tuple[str, Resolver, bool, str]]]:
    """Yield batches of (document name, its resolver, whether the subject was prefixed, paragraph)."""
    batch, size, max_size = [], 0, _DISCOVERY_BATCH_CHARACTERS if discovery else _BATCH_CHARACTERS
    for document in documents:
        subject = next(filter(None, map(lexicon.find_entity, document.subject_keys)), None)
        subject_type = UNKNOWN_TYPE
        if discovery and not subject and (recognized := discovery.find_subject(document)):
            subject, subject_type = (lexicon.add_entity(recognized[0]), recognized[0]), recognized[1]
        resolver = Resolver(lexicon, subject, subject_type)
        for index, paragraph in enumerate(document.paragraphs):
            parts = [(False, paragraph)]
            if coreference and subject and index == 0:
                parts = insert_subject(paragraph, subject[1]) or parts
            batch += [(document.name, resolver, *part) for part in parts]
            if (size := size + len(paragraph)) >= max_size:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _find_limited_ends(paragraph: str) -> list[int]:
    """Return the end offsets of a paragraph's sentences, none longer than MAX_SENTENCE_CHARACTERS."""
    is_cased = not paragraph.islower()
    if len(paragraph) <= MAX_SENTENCE_CHARACTERS:
        return find_sentence_ends(paragraph, is_cased=is_cased)
    ends = [0]
    while (origin := ends[-1]) < len(paragraph):
        window_ends = find_sentence_ends(paragraph[origin : origin + _WINDOW_CHARACTERS], is_cased=is_cased)
        if origin + _WINDOW_CHARACTERS < len(paragraph):
            window_ends = window_ends[:-1] or window_ends  # the last sentence may continue after the window
        for end in window_ends:
            while origin + end > (limit := ends[-1] + MAX_SENTENCE_CHARACTERS):
                space = paragraph.rfind(" ", ends[-1] + 1, limit)
                ends.append(space if space > 0 else limit)
            if end < _WINDOW_CHARACTERS:
                ends.append(origin + end)
    return ends[1:]
