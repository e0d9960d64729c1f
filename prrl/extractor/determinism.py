"""Makes training and inference on a GPU reproducible."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def use_deterministic_kernels(device: torch.device) -> Iterator[None]:
    """Replace the CUDA kernels that sum in a varying order, and restore the caller's setting on exit."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # With `warn_only`, an encoder that has no deterministic kernel still runs.
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
