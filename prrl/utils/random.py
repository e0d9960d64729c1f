"""Counter-based random numbers, which do not depend on call order, workers or restarts."""

import numpy as np
from numba import njit, vectorize


@vectorize(cache=True)
def mix_key(key, part):  # type: ignore[no-untyped-def]  # numba reads the types from the call
    """Extend a 64-bit key by `part` with SplitMix64's finaliser, for scalars or arrays."""
    bits = np.uint64(key) + np.uint64(0x9E3779B97F4A7C15) * (np.uint64(part) + np.uint64(1))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))


@njit(cache=True)
def draw_uniform(key: int, part: np.ndarray) -> np.ndarray:
    """Return a number in [0, 1) for each part."""
    return (mix_key(key, part) >> 10) / 2.0**53


def derive_key(*parts: int | str) -> int:
    """Combine integers and strings into a key.

    >>> derive_key(0, "dropout", 1) == derive_key(0, "dropout", 1) != derive_key(1, "dropout", 0)
    True
    """
    key = 0
    for part in parts:
        for number in part.encode() if isinstance(part, str) else [part]:
            key = int(mix_key(key, number))
    return key
