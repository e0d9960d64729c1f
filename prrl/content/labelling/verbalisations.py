"""The statistical pipeline: finds the words that stand for a value, such as "Maryland" for "MD".

The labellers report the terms of each text, and each worker tests them on a subset of the clusters.
"""

from collections import ChainMap
from dataclasses import dataclass

import numpy as np

from prrl.content.columns import compute_group_max
from prrl.content.config import LabellingConfig
from prrl.content.frames.graph import Frames, ShardedTexts
from prrl.content.labelling.clusters import Clusters, find_significant_terms
from prrl.content.labelling.collectives import run_collective
from prrl.content.labelling.incidence import Incidence
from prrl.content.labelling.labeller import Labeller
from prrl.content.labelling.terms import is_bigram
from prrl.content.labelling.tokens import hash_words
from prrl.distributed.worker_group import Runtime, WorkerGroup

_TIE_RATIO = 0.9  # correlations within this ratio are tied
_MIN_PATH_COVERAGE = 0.5  # fraction of a path's unmatched values whose cluster must have a term
_MIN_DUPLICATE_CHARACTERS = 80  # shorter texts can be equal by chance
_HIGH_CORRELATION = 0.8  # accepted even if no other cluster of the path has a term


@dataclass(frozen=True)
class Verbalisation:
    path: list[str]
    values: list[str]
    """One value, or those of a bin of numbers or dates, in order."""
    words: list[str]
    inside: float
    """The fraction of the cluster's texts that contain the words outside any mention."""
    outside: float
    t: float
    round: int

    @property
    def value_text(self) -> str:
        return self.values[0] if len(self.values) == 1 else f"{self.values[0]} to {self.values[-1]}"


def mark_unique_texts(texts: ShardedTexts) -> np.ndarray:
    """Mask out later copies of long texts, which are not independent samples."""
    keys = np.concatenate(texts.shards.run_all(_hash_long_texts))
    is_unique = keys == 0
    is_unique[np.unique(keys, return_index=True)[1]] = True
    return is_unique


def _hash_long_texts(texts: list[str]) -> np.ndarray:
    return hash_words(texts) * np.array([len(text) >= _MIN_DUPLICATE_CHARACTERS for text in texts], bool)


def find_verbalisations(
    frames: Frames,
    clusters: Clusters,
    unique_texts: np.ndarray,
    labellers: WorkerGroup[Labeller],
    runtime: Runtime,
    config: LabellingConfig,
    round_number: int,
) -> list[Verbalisation]:
    """Return the best new term of each cluster that has one, ignoring words inside mentions."""
    unmatched = clusters.get_unmatched(
        Incidence.stack(labellers.run_all(Labeller.get_matched_pairs)).mask_rows(unique_texts)
    )
    counts, terms = Incidence.stack(run_collective(labellers, Labeller.count_terms)).mask_rows(unique_texts)
    missing = np.diff(unmatched.indptr)
    tested = np.flatnonzero(
        (missing >= config.min_cluster) & (clusters.complement_sizes >= config.min_cluster)
    )
    level = config.significance / max(1, len(tested) * len(terms))  # Bonferroni's correction
    arguments = (
        clusters,
        unmatched,
        counts,
        int(frames.has_text[unique_texts].sum()),
        level,
        config.min_cluster,
    )
    testers = runtime.create_group(
        find_significant_terms,
        ((tested[w :: runtime.world_size], *arguments) for w in range(runtime.world_size)),
    )
    statistics = _select_terms(
        np.concatenate(testers.run_all(np.asarray)), clusters, missing, is_bigram(terms)
    )

    words = dict(ChainMap(*labellers.run_all(Labeller.get_term_words, terms[statistics["term"]])))
    found = []
    for cluster, term, inside, outside, t, _ in statistics.tolist():
        codes = clusters.get_values(cluster)
        values = [frames.values[c] for c in codes[np.lexsort((frames.dates[codes], frames.numbers[codes]))]]
        path = list(frames.paths[clusters.path[cluster]])
        found.append(Verbalisation(path, values, words[terms[term]], inside, outside, t, round_number))
    return found


def _select_terms(
    statistics: np.ndarray, clusters: Clusters, missing: np.ndarray, bigram: np.ndarray
) -> np.ndarray:
    """Keep the terms that state a value, and drop those that only co-occur, as "Richmond" with "VA"."""
    missing_on_path = np.bincount(clusters.path, missing)
    miss_rate = missing_on_path / np.maximum(np.bincount(clusters.path, clusters.sizes), 1)

    # Keep each cluster's best term. A bigram wins a tie: "New York" over "York".
    score = statistics["correlation"] / np.where(bigram[statistics["term"]], _TIE_RATIO, 1)
    statistics = statistics[np.lexsort((statistics["term"], -score, statistics["cluster"]))]
    statistics = statistics[np.unique(statistics["cluster"], return_index=True)[1]]
    # Assign a term to its most correlated cluster; in a tie, to the path with the highest miss rate.
    statistics = statistics[
        statistics["correlation"]
        >= _TIE_RATIO * compute_group_max(statistics["term"], statistics["correlation"])
    ]
    term_miss_rate = miss_rate[clusters.path[statistics["cluster"]]]
    statistics = statistics[term_miss_rate >= compute_group_max(statistics["term"], term_miss_rate)]
    # The values of a path are verbalised alike, so a term needs others on its path or a high correlation.
    path = clusters.path[statistics["cluster"]]
    coverage = np.bincount(path, missing[statistics["cluster"]])[path] / missing_on_path[path]
    path_is_covered = (coverage >= _MIN_PATH_COVERAGE) & (np.bincount(path)[path] > 1)
    return statistics[path_is_covered | (statistics["correlation"] >= _HIGH_CORRELATION)]
