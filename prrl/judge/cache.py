"""Scores each distinct query once, within a budget."""

from collections.abc import Callable, Container, Sequence

import numpy as np
import pyarrow as pa

from prrl.corpus.hashes import hash_strings
from prrl.io.checkpoint import Checkpoint, State
from prrl.judge.premises import Premise, Query

# Returns a row for each query: the logit that its premise entails its hypothesis, then any encoding of it.
type ScoreFunction = Callable[[Sequence[Query]], np.ndarray]


class CachedJudge:
    """Checkpoints every score. A resumed run repeats its queries, and recomputes only a few encodings."""

    def __init__(self, score_queries: ScoreFunction, budget: int, checkpoint: Checkpoint) -> None:
        self._score_queries, self.budget, self._checkpoint = score_queries, budget, checkpoint
        saved = checkpoint.latest.arrays if checkpoint.latest else {}
        self._logits, self._encodings = (
            dict(zip(saved[keys].tolist(), saved[values], strict=True)) if keys in saved else {}
            for keys, values in (("keys", "logits"), ("encoded_keys", "encodings"))
        )
        # Encodings are large, so only those that were requested are checkpointed.
        self._encoded = dict(self._encodings)
        self._requested: set[int] = set()

    @property
    def query_count(self) -> int:
        """The distinct queries of this run so far, whether or not a checkpoint had them."""
        return len(self._requested)

    @property
    def remaining_budget(self) -> int:
        return self.budget - self.query_count

    def score_queries(self, queries: Sequence[Query]) -> np.ndarray:
        keys, is_modified = self._request(queries, self._logits)
        if is_modified:
            self._save()
        return np.array([self._logits[key] for key in keys])

    def encode_queries(self, queries: Sequence[Query]) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits, and the encodings as [query, feature]."""
        keys, _ = self._request(queries, self._encodings)
        if not self._encoded.keys() >= set(keys):
            self._encoded |= {key: self._encodings[key] for key in keys}
            self._save()
        return np.array([self._logits[key] for key in keys]), np.array([self._encodings[key] for key in keys])

    def score_grid(self, premises: Sequence[Premise], hypotheses: Sequence[str]) -> np.ndarray:
        """Return the logits as [premise, hypothesis]."""
        queries = [premise.build_query(hypothesis) for premise in premises for hypothesis in hypotheses]
        return self.score_queries(queries).reshape(len(premises), len(hypotheses))

    def _request(self, queries: Sequence[Query], cached: Container[int]) -> tuple[list[int], bool]:
        """Return the queries' keys, and whether any was not in `cached` and had to be scored."""
        keys = hash_strings(pa.array(map("\n".join, queries), pa.string())).tolist()
        self._requested.update(keys)
        if missing := {key: query for key, query in zip(keys, queries, strict=True) if key not in cached}:
            results = self._score_queries(list(missing.values())).reshape(len(missing), -1)
            for key, logit in zip(missing, results[:, 0].tolist(), strict=True):
                self._logits.setdefault(key, logit)  # a second batch could round it differently
            self._encodings.update(zip(missing, results[:, 1:].astype(np.float16), strict=True))
        return keys, bool(missing)

    def _save(self) -> None:
        arrays = {
            "keys": np.fromiter(self._logits, np.uint64),
            "logits": np.fromiter(self._logits.values(), float),
            "encoded_keys": np.fromiter(self._encoded, np.uint64),
            "encodings": np.array(list(self._encoded.values())),
        }
        self._checkpoint.save(State({}, arrays))
