"""TransE (Bordes et al. 2013). A bag's relation vector is its tail embedding minus its head embedding."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numba import njit

from prrl.corpus.schema import find_indices
from prrl.utils.random import mix_key

_EPOCHS = 30


@dataclass(frozen=True)
class TransE:
    """Embeddings such that head + relation ≈ tail. `entities[i]` is that of the entity id `names[i]`."""

    names: pa.Array
    entities: np.ndarray
    relations: np.ndarray

    @classmethod
    def fit(cls, facts: pa.Table, relations: list[str], size: int, seed: int) -> TransE:
        """Train on one row per fact. The paper also trains on the test facts, which leaks them."""
        names = pa.chunked_array([*facts["head_id"].chunks, *facts["tail_id"].chunks], pa.string()).unique()
        columns = (
            find_indices(facts["head_id"], names),
            find_indices(facts["relation"], relations),
            find_indices(facts["tail_id"], names),
        )
        generator = np.random.default_rng(seed)
        entities, vectors = (
            generator.normal(0, size**-0.5, (len(group), size)).astype(np.float32)
            for group in (names, relations)
        )
        for _ in range(_EPOCHS):
            triples = generator.permutation(np.stack(columns, 1))
            _train_epoch(entities, vectors, triples, int(generator.integers(2**62)))
            entities /= np.linalg.norm(entities, axis=1, keepdims=True)
        return cls(names, entities, vectors)

    def get_relation_vectors(self, rows: pa.Table, labels: np.ndarray) -> np.ndarray:
        """Return tail minus head for each row, or the embedding of its label if an entity is unknown."""
        heads, tails = find_indices(rows["head_id"], self.names), find_indices(rows["tail_id"], self.names)
        known = (heads >= 0) & (tails >= 0)
        return np.where(known[:, None], self.entities[tails] - self.entities[heads], self.relations[labels])


@njit(cache=True, fastmath=True)
def _train_epoch(entities: np.ndarray, relations: np.ndarray, triples: np.ndarray, key: int) -> None:
    """Run SGD on the margin loss. A negative sample replaces the head or the tail by a random entity."""
    margin, rate = 1.0, 0.05
    positive, negative = np.empty((2, entities.shape[1]), np.float32)
    for index in range(len(triples)):
        head, relation, tail = triples[index]
        sampled, corrupt_head = divmod(mix_key(key, index) % (2 * len(entities)), 2)
        negative_head, negative_tail = (sampled, tail) if corrupt_head else (head, sampled)
        loss = margin
        for i in range(len(positive)):
            positive[i] = entities[head, i] + relations[relation, i] - entities[tail, i]
            negative[i] = entities[negative_head, i] + relations[relation, i] - entities[negative_tail, i]
            loss += positive[i] ** 2 - negative[i] ** 2
        if loss > 0:
            for i in range(len(positive)):
                entities[head, i] -= rate * positive[i]
                entities[tail, i] += rate * positive[i]
                entities[negative_head, i] += rate * negative[i]
                entities[negative_tail, i] -= rate * negative[i]
                relations[relation, i] -= rate * (positive[i] - negative[i])
