"""Pattern mining: short phrases that predict correct labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from prrl.corpus.bags import TRIPLE_COLUMNS, compute_group_ids
from prrl.corpus.schema import find_indices
from prrl.corpus.tokens import tokenize
from prrl.distributed.worker_group import ObjectRef
from prrl.patterns.language import Pattern, escape_word
from prrl.patterns.masked import MaskedTokens, mask_entities
from prrl.patterns.matching import CompiledPatterns, PatternMatches
from prrl.utils.random import draw_uniform, mix_key

MAX_LENGTH = 6
MIN_BAGS = 3
MIN_PRECISION = 0.75
MAX_PER_RELATION = 8
_MAX_SAMPLE_ROWS = 100_000
_CANDIDATE_COUNT = 60
_CONTENT_WORD = r"^(\pL{3,}|\p{Lo}+)$"  # three letters, or any of a script without case


@dataclass(frozen=True)
class MinedPattern:
    pattern: Pattern
    support: int
    precision: float  # the mean score of its matches

    def __str__(self) -> str:
        return f"{self.pattern}  # support {self.support}, estimated precision {self.precision:.2f}"


def sample_mining_rows(row_count: int) -> np.ndarray:
    """Return the rows to mine. They are random, since a stride could alias with a periodic file."""
    return np.flatnonzero(draw_uniform(0, np.arange(row_count)) * row_count < _MAX_SAMPLE_ROWS)


def mine_sample(sample: ObjectRef[pa.Table], logits: np.ndarray, relations: list[str]) -> list[Pattern]:
    """Return phrases that mark the corpus rows with high `logits`."""
    rows, scores = sample.get(), expit(logits)
    masked, labels = mask_entities(tokenize(rows)), find_indices(rows["relation"], relations)
    proposed = _propose_patterns(masked, labels, relations, compute_group_ids(rows, TRIPLE_COLUMNS), scores)
    hits = CompiledPatterns.compile(proposed, relations).find_matches(masked, labels)
    return _select_patterns(PatternMatches.from_hits(proposed, hits), len(rows))


def build_mined_patterns(patterns: list[Pattern], sums: np.ndarray) -> list[MinedPattern]:
    """`sums` is [2, pattern]: the number of matches, and the sum of their scores."""
    return [
        MinedPattern(pattern, int(support), total / support)
        for pattern, support, total in zip(patterns, *sums.tolist(), strict=True)
    ]


def _propose_patterns(
    masked: MaskedTokens, labels: np.ndarray, relations: list[str], bags: np.ndarray, scores: np.ndarray
) -> list[Pattern]:
    """Return each non-null relation's n-grams next to an entity that have high mean `scores`, best first."""
    ngrams = pd.concat(_iter_ngrams(masked)).drop_duplicates(["phrase", "row"])
    ngrams = ngrams[ngrams.duplicated("phrase", keep=False)]
    ngrams = ngrams.assign(label=labels[ngrams.row], bag=bags[ngrams.row], score=scores[ngrams.row])
    phrases = ngrams.groupby(["phrase", "label"]).agg(
        bags=("bag", "nunique"),
        precision=("score", "mean"),
        start=("start", "first"),
        length=("length", "first"),
    )
    # A phrase that is as common under other relations says little about this one.
    fraction = phrases.bags / phrases.bags.groupby("phrase").transform("sum")
    phrases = phrases.assign(
        quality=phrases.bags**0.5 * (fraction * phrases.precision) ** 4 * phrases.length**0.5
    )
    phrases = phrases.reset_index().query("label > 0 and bags >= @MIN_BAGS and precision >= @MIN_PRECISION")
    best = (
        phrases.sort_values(["label", "quality"], ascending=[True, False])
        .groupby("label")
        .head(_CANDIDATE_COUNT)
    )
    return [
        Pattern(
            relations[label],
            tuple(map(escape_word, masked.words.take(masked.ids[start:][:length]).to_pylist())),
        )
        for label, start, length in zip(best.label, best.start, best.length, strict=True)
    ]


def _select_patterns(proposed: PatternMatches, row_count: int) -> list[Pattern]:
    """Greedily select up to MAX_PER_RELATION patterns per relation that cover different sentences."""
    mined: list[Pattern] = []
    covered, chosen = np.zeros(row_count, bool), Counter[str]()
    for pattern, matched in zip(proposed.patterns, proposed.rows, strict=True):
        if chosen[pattern.relation] < MAX_PER_RELATION and len(matched) and covered[matched].mean() < 0.5:
            mined.append(pattern)
            covered[matched] = True
            chosen[pattern.relation] += 1
    return mined


def _iter_ngrams(masked: MaskedTokens) -> Iterator[pd.DataFrame]:
    """Yield every n-gram that starts or ends with an entity marker and contains a content word."""
    is_word = pc.match_substring_regex(masked.words, _CONTENT_WORD).to_numpy(zero_copy_only=False)
    rows, first, end = np.arange(len(masked.markers)), masked.offsets[:-1], masked.offsets[1:]
    for marker in masked.markers.T:
        for direction in -1, 1:
            inside, has_word = np.ones(len(rows), bool), np.zeros(len(rows), bool)
            for length in range(2, MAX_LENGTH + 1):
                edge = first + marker + direction * (length - 1)
                inside &= (first <= edge) & (edge < end)
                has_word[inside] |= is_word[masked.ids[edge[inside]]]
                start = np.minimum(edge, first + marker)[inside & has_word]
                phrase = np.zeros(len(start), np.int64)
                for index in range(length):
                    phrase = mix_key(phrase, masked.ids[start + index])
                yield pd.DataFrame(
                    {"phrase": phrase, "row": rows[inside & has_word], "start": start, "length": length}
                )
