"""The worker that holds the tokens of one partition, and computes its rows' features."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from prrl.corpus.schema import SPAN_COLUMNS
from prrl.corpus.tokens import tokenize
from prrl.label_model.phrases import Phrases, extract_phrases
from prrl.label_model.text_model import TextModel
from prrl.patterns.masked import mask_entities
from prrl.patterns.matching import CompiledPatterns

_LOG_GAP_OFFSET = 2.0  # stored selectors depend on it


class FeatureWorker:
    """Under a symmetric relation, the features treat the first mention as the head."""

    def __init__(
        self, rows: pa.Table, labels: np.ndarray, pair_keys: np.ndarray, is_symmetric: np.ndarray
    ) -> None:
        self.rows, self.labels, self.pair_keys = rows, labels, pair_keys
        self.masked = mask_entities(tokenize(rows))
        self.is_swapped = is_symmetric & (self.masked.markers[:, 1] < self.masked.markers[:, 0])

    @cached_property
    def phrases(self) -> Phrases:
        ids, markers = self.masked.ids.copy(), self.masked.markers.copy()
        markers[self.is_swapped] = markers[self.is_swapped, ::-1]
        ids[self.masked.offsets[:-1, None] + markers] = [0, 1]  # the ids of the two markers
        return extract_phrases(replace(self.masked, ids=ids, markers=markers))

    def take_phrases(self, rows: np.ndarray) -> Phrases:
        return self.phrases.take(rows)

    def score_phrases(self, model: TextModel) -> np.ndarray:
        return model.score_phrases(self.phrases, self.pair_keys, self.labels)

    def match_patterns(self, patterns: CompiledPatterns) -> np.ndarray:
        return patterns.find_matches(self.masked, self.labels)

    def sum_match_scores(self, patterns: CompiledPatterns, logits: np.ndarray) -> np.ndarray:
        pattern, row = self.match_patterns(patterns).T
        scores = None, expit(logits[row])
        return np.array([np.bincount(pattern, weights, len(patterns.labels)) for weights in scores])

    def compute_layout_signals(self) -> dict[str, np.ndarray]:
        first, last = self.masked.markers.min(1), self.masked.markers.max(1)
        head_start, head_end, tail_start, tail_end = (self.rows[name].to_numpy() for name in SPAN_COLUMNS)
        head_coverage, tail_coverage = (
            np.minimum(1, width / np.maximum(1, pc.utf8_length(self.rows[name]).to_numpy()))
            for name, width in (("head_name", head_end - head_start), ("tail_name", tail_end - tail_start))
        )
        signals = {
            "gap": np.log(last - first) - _LOG_GAP_OFFSET,
            "overlap": (head_start < tail_end) & (tail_start < head_end),
            "lead": np.log1p(first),
            "length": np.log(np.diff(self.masked.offsets)),
            "head_named": np.where(self.is_swapped, tail_coverage, head_coverage),
            "tail_named": np.where(self.is_swapped, head_coverage, tail_coverage),
        }
        return {name: values.astype(np.float32) for name, values in signals.items()}
