"""The worker that labels one shard of the texts. Only counts leave it."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, compress

import numpy as np

from prrl.content.columns import expand_ranges, is_member
from prrl.content.config import LabellingConfig
from prrl.content.frames.graph import NONE
from prrl.content.labelling.attribution import MIN_POSTERIOR, attribute_mentions
from prrl.content.labelling.collectives import Collective, all_reduce_sum
from prrl.content.labelling.disambiguation import estimate_spurious_probability
from prrl.content.labelling.incidence import Incidence
from prrl.content.labelling.matching import (
    MENTION,
    MatchKind,
    ValueQueries,
    find_approximate_matches,
    find_phrases,
)
from prrl.content.labelling.queries import Queries, ShardInput
from prrl.content.labelling.rows import mark_maximal, mark_supported
from prrl.content.labelling.spellings import Phrase, get_required_word, get_value_words, list_spellings
from prrl.content.labelling.terms import Terms
from prrl.content.labelling.tokens import hash_words, tokenize

EVIDENCE = np.dtype([("fact", "i8"), ("node", "i8"), ("start", "i4"), ("end", "i4"), ("kind", "i1")])
"""The character span that mentions the value at `node`. `fact` is an index into `Frames.facts`."""


class Labeller:
    def __init__(self, texts: list[str], shard: ShardInput, config: LabellingConfig) -> None:
        self._shard, self._config = shard, config
        self._tokens, self._queries = tokenize(texts), Queries(shard.leaves, shard.decoys)
        self._value = np.searchsorted(shard.codes, self._queries.value)  # index into `shard.values`
        self._capital = np.array([value[0].isupper() for value in shard.values], bool)[self._value]
        self._matches = self._mentions = np.zeros(0, MENTION)  # all matches; the accepted ones

    def get_present_pairs(self) -> Incidence:
        """Return the (path, value) pairs of each frame."""
        return self._build_pair_matrix(self._queries.real)

    def get_matched_pairs(self) -> Incidence:
        """Return the (path, value) pairs that each frame's text mentions."""
        return self._build_pair_matrix(self._mentions["query"])

    def find_values(self) -> Collective[None]:
        values, queries = self._shard.values.tolist(), ValueQueries(self._queries.text, self._value)
        value_words = list(map(get_value_words, values))
        phrases = [
            [words] if words else list_spellings(v) for v, words in zip(values, value_words, strict=True)
        ]
        exact = find_phrases(self._tokens, queries, phrases, MatchKind.EXACT)
        rarity = yield from self._compute_rarity(value_words)
        loose = find_approximate_matches(
            self._tokens,
            queries,
            value_words,
            [*map(get_required_word, values)],
            rarity,
            self._config.min_word_share,
            exact,
        )
        self._matches = np.concatenate([exact, loose])
        self._mentions = self._matches[self._queries.real[self._matches["query"]]]
        self._terms = yield from Terms.from_tokens(self._tokens, self._shard.text_count)

    def find_verbalisations(self, phrases: Mapping[int, Phrase]) -> None:
        """Search for the phrase of each (path, value) pair."""
        pairs = np.array(sorted(phrases))
        rows = np.flatnonzero(is_member(self._queries.pair, pairs))
        queries = ValueQueries(self._queries.text[rows], np.searchsorted(pairs, self._queries.pair[rows]))
        matches = find_phrases(self._tokens, queries, [[phrases[pair]] for pair in pairs], MatchKind.LEARNED)
        matches["query"] = rows[matches["query"]]
        self._matches = np.concatenate([self._matches, matches])

    def disambiguate(self) -> Collective[int]:
        """Reject spurious matches, and return their count."""
        real = accepted = self._queries.real[self._matches["query"]]
        if self._config.disambiguate:
            probability = yield from estimate_spurious_probability(
                self._tokens, self._queries, self._capital, self._matches
            )
            accepted = real & (probability < 0.5)
        self._mentions = self._matches[accepted]
        return int(real.sum() - accepted.sum())

    def count_terms(self) -> Collective[Incidence]:
        explained = self._mentions[self._mentions["kind"] != MatchKind.PARTIAL]
        return self._terms.count_unexplained(explained, self._config.min_cluster)

    def get_term_words(self, terms: np.ndarray) -> dict[int, list[str]]:
        return self._terms.get_words(terms)

    def collect_evidence(self) -> Collective[np.ndarray]:
        """Return the best mention of each leaf that has one, as `EVIDENCE` rows."""
        leaves, tokens = self._shard.leaves, self._tokens
        # Pair each leaf with every mention of its value.
        mentions = self._mentions[np.argsort(self._mentions["query"], kind="stable")]
        query = self._queries.leaf_query
        leaf, row = expand_ranges(*np.searchsorted(mentions["query"], [query, query + 1]))
        mentions = mentions[row]

        score: np.ndarray = mentions["coverage"]
        if self._shard.by_record:
            score = yield from attribute_mentions(leaves, leaf, mentions)
            accepted = score >= MIN_POSTERIOR
        else:
            accepted = self._decide_cells(leaf, mentions)
        leaf, mentions, score = leaf[accepted], mentions[accepted], score[accepted]
        order = np.lexsort((mentions["start"], -score, leaf))
        best = order[np.diff(leaf[order], prepend=-1) > 0]
        leaf, mentions = leaf[best], mentions[best]
        spans = tokens.start[mentions["start"]], tokens.end[mentions["end"] - 1]
        columns = leaves.fact[leaf], leaves.node[leaf], *spans, mentions["kind"]
        return np.asarray(np.rec.fromarrays(columns, EVIDENCE))

    def _decide_cells(self, leaf: np.ndarray, mentions: np.ndarray) -> np.ndarray:
        """Return the mask of the (leaf, mention) pairs to accept when values are selected."""
        leaves, tokens = self._shard.leaves, self._tokens
        # Outside tables, several values are often variants of one name, and a mention states them all.
        accepted = leaves.table_row[leaf] == NONE
        rows = np.flatnonzero(~accepted & mark_maximal(mentions))
        leaf, mentions, first = leaf[rows], mentions[rows], mentions["start"][rows]
        is_cased = np.bincount(tokens.text, tokens.capital, tokens.texts)[tokens.text[first]] > 0
        starts_lower = np.array([word[0].islower() for word in tokens.vocabulary], bool)[tokens.word[first]]
        is_lower = is_cased & starts_lower & ~tokens.capital[first] & (mentions["kind"] != MatchKind.LEARNED)
        case = np.where(is_lower, ~self._capital[mentions["query"]], 2)
        characters = tokens.end[mentions["end"] - 1] - tokens.start[first]
        accepted[rows] = mark_supported(mentions, leaf, leaves.table_row[leaf], characters, case)
        return accepted

    def _build_pair_matrix(self, queries: np.ndarray) -> Incidence:
        return Incidence.from_pairs(
            self._queries.text[queries], self._queries.pair[queries], self._tokens.texts
        )

    def _compute_rarity(self, value_words: list[Phrase]) -> Collective[dict[str, float]]:
        """Return each word's weight: its inverse frequency among values, reduced for short words."""
        words = list(dict.fromkeys(chain.from_iterable(value_words)))
        counted = compress(value_words, self._shard.is_first_shard)
        local_counts = Counter(chain.from_iterable(map(set, counted)))
        counts = np.array([local_counts.get(word, 0) for word in words], float)
        (values,) = yield from all_reduce_sum(hash_words(words), counts)
        rarity = np.log(1 + self._shard.value_count / values) * np.minimum([*map(len, words)], 4)
        return dict(zip(words, rarity.tolist(), strict=True))
