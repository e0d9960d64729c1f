"""Ranks the facts that a corpus's sentences state and its labels lack."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.label_model.relation_model import hash_facts
from prrl.label_model.sentences import Sentences
from prrl.selector.alternatives import Alternatives
from prrl.utils.random import mix_key

_TABLE_ROWS = 100_000


@dataclass(frozen=True)
class NewFacts:
    """Facts by descending score. `rows` are their best sentences, whose `alternatives` they are."""

    sentences: Sentences
    alternatives: Alternatives
    rows: np.ndarray
    sentence_counts: np.ndarray

    @classmethod
    def rank(cls, sentences: Sentences, alternatives: Alternatives, is_suggested: np.ndarray) -> NewFacts:
        """Group the `is_suggested` rows by fact. A pair and a relation are one fact in either direction."""
        rows = np.flatnonzero(is_suggested)
        rows = rows[np.argsort(-alternatives.scores[rows], kind="stable")]
        keys = mix_key(sentences.pair_keys[rows], alternatives.labels[rows])
        is_new = ~pc.is_in(keys, hash_facts(sentences)).to_numpy(zero_copy_only=False)
        _, first, counts = np.unique(keys[is_new], return_index=True, return_counts=True)
        order = np.argsort(first)
        return cls(sentences, alternatives, rows[is_new][first[order]], counts[order])

    def __len__(self) -> int:
        return len(self.rows)

    def iter_tables(self, batch_size: int = _TABLE_ROWS) -> Iterator[pa.Table]:
        """Yield the facts in one or more tables, with the columns of `predict` and `sentence_count`."""
        columns = ["id", "text", "head_id", "tail_id", "head_name", "tail_name"]
        for start in range(0, len(self) or 1, batch_size):
            rows = self.rows[start : start + batch_size]
            best, is_reversed = self.sentences.rows.take(rows, columns), self.alternatives.is_reversed[rows]
            entities = {
                f"{role}_{part}": pc.if_else(is_reversed, best[f"{other}_{part}"], best[f"{role}_{part}"])
                for role, other in (("head", "tail"), ("tail", "head"))
                for part in ("id", "name")
            }
            yield pa.table(
                {
                    "head": entities["head_id"],
                    "tail": entities["tail_id"],
                    "relation": pa.array(self.sentences.relations).take(self.alternatives.labels[rows]),
                    "score": self.alternatives.scores[rows],
                    "sentence": best["text"],
                    "sentence_id": best["id"],
                    "head_name": entities["head_name"],
                    "tail_name": entities["tail_name"],
                    "sentence_count": self.sentence_counts[start : start + batch_size],
                }
            )
