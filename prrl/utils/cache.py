"""The directory of files that prrl keeps between runs, and that may be deleted."""

import os
from pathlib import Path


def get_cache_directory() -> Path:
    """Return the directory, which may not exist. Raise RuntimeError if `~` cannot be resolved."""
    cache = os.environ.get("PRRL_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "prrl")
    return Path(cache).expanduser()
