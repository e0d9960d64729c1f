"""Selects the device. torch is slow to import, so a machine without a GPU driver does not."""

import ctypes
import sys
from typing import TYPE_CHECKING

from prrl.utils.errors import InputError

if TYPE_CHECKING:
    import torch


def resolve_device_name(name: str) -> str:
    """Return cpu or cuda for auto, cpu or cuda, or raise InputError if `name` is unknown or unavailable."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device must be auto, cpu or cuda, not {name!r}")
    if name != "cpu" and _has_gpu():
        return "cuda"
    if name == "cuda":
        raise InputError("--device cuda was requested, but torch finds no GPU")
    return "cpu"


def resolve_device(name: str) -> torch.device:
    import torch

    return torch.device(resolve_device_name(name))


def _has_gpu() -> bool:
    if "torch" not in sys.modules:
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return False
    import torch

    return torch.cuda.is_available()
