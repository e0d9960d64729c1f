"""Distant labels for entity pairs, and the hashes that sample NA pairs and the test split."""

import numpy as np
import pyarrow as pa

from prrl.alignment.config import AlignConfig
from prrl.alignment.mentions import END, KIND, NAME, START, Lexicon, MentionKind
from prrl.alignment.pairs import Pairs, pair_nearby_mentions
from prrl.alignment.sentences import SentenceBatch
from prrl.corpus import ragged
from prrl.corpus.hashes import hash_strings
from prrl.corpus.schema import find_indices

BUCKET_BITS = 20


class PairIndex:
    """A sorted index of rows by two integers. Key i has the rows `rows[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        keys = _pack_keys(first, second)
        self.rows = np.argsort(keys, kind="stable")
        self._keys, counts = np.unique(keys, return_counts=True)
        self.offsets = ragged.compute_offsets(counts)
        self.first, self.second = self._keys >> 32, self._keys & 0xFFFFFFFF

    def find_keys(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the index of each key, or -1."""
        keys = _pack_keys(first, second)
        indices = np.searchsorted(self._keys, keys, "right") - 1
        return np.where(self._keys[indices] == keys, indices, -1)

    def expand_keys(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (index into `keys`, row) for every row of each key."""
        items, offsets = ragged.select_segments(self.offsets, keys)
        return ragged.get_segment_ids(offsets), self.rows[items]

    def find_prefix(self, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and the length of the range of keys that begin with each `first`."""
        start = np.searchsorted(self.first, first)
        return start, np.searchsorted(self.first, first, "right") - start


class Labeller:
    def __init__(self, facts: pa.Table, lexicon: Lexicon, config: AlignConfig) -> None:
        self._lexicon, self._config = lexicon, config
        # An entity without a name gets an index that no mention has.
        self.heads, self.tails = (
            find_indices(facts[role], lexicon.ids, len(lexicon.ids)) for role in ("head", "tail")
        )
        self._facts = PairIndex(self.heads, self.tails)
        literals = lexicon.expand_names(np.fromiter(lexicon.literals.values(), np.int64))[1]
        self._has_literal_tail = np.zeros(len(lexicon.ids) + 1, bool)
        self._has_literal_tail[self.heads[np.isin(self.tails, literals)]] = True
        seeded = pa.array([f"{config.seed} {entity}" for entity in lexicon.ids], pa.large_string())
        self._hashes = hash_strings(seeded) | 1  # odd, so that products lose no bits

    def match_facts(self, batch: SentenceBatch) -> tuple[np.ndarray, Pairs, np.ndarray]:
        """Return the facts whose entities co-occur, their closest mentions, and the ambiguous facts."""
        mention, entity = self._lexicon.expand_names(batch.mentions[:, NAME])
        mentioned = PairIndex(batch.sentence_indices[mention], entity)
        heads, tail_entities = self._list_candidate_tails(mentioned)
        tails = mentioned.find_keys(mentioned.first[heads], tail_entities)
        keys = self._facts.find_keys(mentioned.second[heads], tail_entities)
        heads, tails, keys = (array[(tails >= 0) & (keys >= 0)] for array in (heads, tails, keys))
        kept, mentions = _find_closest_mentions(batch, mentioned, mention, heads, tails)
        pairs = Pairs(mentions, mentioned.second[np.c_[heads, tails][kept]])
        pair, facts = self._facts.expand_keys(keys[kept])
        is_resolved = _disambiguate_names(batch, pairs)[pair]
        return facts[is_resolved], pairs.take(pair[is_resolved]), facts[~is_resolved]

    def _list_candidate_tails(self, mentioned: PairIndex) -> tuple[np.ndarray, np.ndarray]:
        """Pair each mentioned entity with the tails of its facts or, if fewer, its sentence's entities."""
        heads = np.argsort(mentioned.rows[mentioned.offsets[:-1]])  # in order of first mention
        fact_start, fact_count = self._facts.find_prefix(mentioned.second[heads])
        entity_start, entity_count = mentioned.find_prefix(mentioned.first[heads])
        offsets = ragged.compute_offsets(np.minimum(fact_count, entity_count))
        head, rank = ragged.get_segment_ids(offsets), ragged.get_segment_positions(offsets)
        fact_tails = self._facts.second[fact_start[head] + rank]
        sentence_tails = mentioned.second[entity_start[head] + rank]
        return heads[head], np.where((fact_count < entity_count)[head], fact_tails, sentence_tails)

    def find_null_pairs(self, batch: SentenceBatch) -> tuple[np.ndarray, Pairs]:
        """Return the hash bucket of each unambiguous pair that has no fact, and the pairs."""
        entities = self._lexicon.unique_entities[batch.mentions[:, NAME]]
        unambiguous = np.flatnonzero((entities >= 0) & ~batch.is_nested)
        mentions = unambiguous[pair_nearby_mentions(batch.sentence_indices[unambiguous])]
        is_listed = (entities[mentions] != self._lexicon.anonymous_entity).all(1)
        listed = Pairs(mentions, entities[mentions]).take(is_listed).symmetrize(batch)
        has_fact = self._has_fact(batch, listed, entities)
        if not self._config.reversed_na:
            has_fact = has_fact.reshape(-1, 2).any(1).repeat(2)
        unlisted = self._pair_unlisted_literals(mentions[~is_listed], entities)
        unlisted = unlisted.take(~self._has_fact(batch, unlisted, entities))
        pairs = Pairs(*map(np.concatenate, zip(listed.take(~has_fact), unlisted, strict=True)))
        heads, tails = self._hashes[pairs.entities.T]
        return ((heads + 2) * (tails + 4) >> 64 - BUCKET_BITS).astype(np.int64), pairs

    def _pair_unlisted_literals(self, mentions: np.ndarray, entities: np.ndarray) -> Pairs:
        """Pair each with the entities that have a date or a number, since it is known not to be that one."""
        is_reversed = entities[mentions[:, :1]] == self._lexicon.anonymous_entity
        mentions = np.where(is_reversed, mentions[:, ::-1], mentions)
        mentions = mentions[self._has_literal_tail[entities[mentions[:, 0]]]]
        _, closest = np.unique(_pack_keys(mentions[:, 1], entities[mentions[:, 0]]), return_index=True)
        return Pairs(mentions, entities[mentions]).take(closest)

    def _has_fact(self, batch: SentenceBatch, pairs: Pairs, entities: np.ndarray) -> np.ndarray:
        """Mark the pairs with a fact about the tail or, if that is a date, about its year."""
        heads, tails = pairs.entities.T
        years = np.where(np.roll(batch.is_nested, -1), np.roll(entities, -1), entities)[pairs.mentions[:, 1]]
        return (self._facts.find_keys(heads, tails) >= 0) | (self._facts.find_keys(heads, years) >= 0)

    def is_test(self, pairs: Pairs) -> np.ndarray:
        """Symmetric in head and tail, so that a reversed pair does not leak across the split."""
        return self._hashes[pairs.entities].prod(1) < self._config.test_share * 2.0**64


def _pack_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second


def _disambiguate_names(batch: SentenceBatch, pairs: Pairs) -> np.ndarray:
    """Mark the pairs to keep: an ambiguous mention refers to its entity with the most pairs, unless tied."""
    links = PairIndex(pairs.mentions.ravel(), pairs.entities.ravel())
    counts, max_counts = np.diff(links.offsets), np.zeros(len(batch.mentions), np.int64)
    np.maximum.at(max_counts, links.first, counts)
    is_best = counts == max_counts[links.first]
    is_best &= np.bincount(links.first[is_best])[links.first] == 1
    is_valid = is_best | (batch.mentions[links.first, KIND] != MentionKind.AMBIGUOUS)
    return is_valid[links.find_keys(*pairs)].all(1)


def _find_closest_mentions(
    batch: SentenceBatch, mentioned: PairIndex, mention: np.ndarray, heads: np.ndarray, tails: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the pairs that have two distinct mentions, and the closest two of each."""
    # Only the tail mentions directly before and after a head mention can be the closest.
    sorted_keys = _pack_keys(ragged.get_segment_ids(mentioned.offsets), mention[mentioned.rows])
    pair, rows = mentioned.expand_keys(heads)
    keys = _pack_keys(tails[pair], mention[rows])
    index = np.c_[np.searchsorted(sorted_keys, keys) - 1, np.searchsorted(sorted_keys, keys, "right")].ravel()
    pair, head = pair.repeat(2), mention[rows].repeat(2)
    exists = (mentioned.offsets[tails[pair]] <= index) & (index < mentioned.offsets[tails[pair] + 1])
    pair, mentions = pair[exists], np.c_[head[exists], mention[mentioned.rows[index[exists]]]]
    gaps = batch.mentions[mentions.max(1), START] - batch.mentions[mentions.min(1), END]
    order = np.lexsort((gaps, pair))
    order = order[gaps[order] >= 0]  # a date and its year are not a pair
    kept, closest = np.unique(pair[order], return_index=True)
    return kept, mentions[order[closest]]
