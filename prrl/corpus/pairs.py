"""Keys for unordered entity pairs. They are the same in every process and corpus."""

from hashlib import blake2b

import numpy as np
import pyarrow as pa

from prrl.corpus.bags import PAIR_COLUMNS
from prrl.corpus.schema import Corpus
from prrl.utils.random import mix_key


def hash_pairs(rows: pa.Table) -> np.ndarray:
    """Return a 63-bit key for each corpus row. Stored models record their training pairs by these values."""
    heads, tails = (_hash_ids(rows[column]) for column in PAIR_COLUMNS)
    return mix_key(np.minimum(heads, tails), np.maximum(heads, tails))


def find_shared_pair_rows(corpus: Corpus, other: Corpus) -> np.ndarray:
    """Return a mask of the rows of `corpus` whose entity pair also occurs in `other`, in either order."""
    return np.isin(hash_pairs(corpus.rows), hash_pairs(other.rows))


def _hash_ids(ids: pa.ChunkedArray) -> np.ndarray:
    encoded = ids.combine_chunks().dictionary_encode()
    digests = b"".join(blake2b(id.encode(), digest_size=8).digest() for id in encoded.dictionary.to_pylist())
    return np.frombuffer(digests, "<i8")[encoded.indices.to_numpy()]
