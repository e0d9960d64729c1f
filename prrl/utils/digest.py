"""Short digests of inputs, by which a resumed run detects that one has changed."""

from hashlib import sha256

import numpy as np


def compute_digest(*values: object) -> str:
    """Hash bytes and arrays by their content, and any other value by its `repr`.

    >>> compute_digest(np.arange(3), "a") == compute_digest(np.arange(4), "a")
    False
    """
    combined = sha256()
    for value in values:
        content = np.ascontiguousarray(value).data if isinstance(value, np.ndarray) else value
        combined.update(
            sha256(content if isinstance(content, bytes | memoryview) else repr(content).encode()).digest()
        )
    return combined.hexdigest()[:16]
