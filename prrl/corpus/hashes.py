"""Vectorised string hashes that are the same in every process."""

import numpy as np
import pandas as pd
import pyarrow as pa


def hash_strings(text: pa.Array) -> np.ndarray:
    """Return 64 bits for each string. Stored selectors depend on the values.

    >>> hash_strings(pa.array(["Zoë"]))
    array([8751914635655007618], dtype=uint64)
    """
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    return pd.util.hash_array(distinct, categorize=False)[encoded.indices.to_numpy()]
