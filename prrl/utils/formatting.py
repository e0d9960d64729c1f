"""Formats lists and paths for messages."""

import re
from collections.abc import Sequence

URI_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+")  # one slash suffices: `Path` drops the second
_MAX_LISTED = 5


def format_list(names: Sequence[str]) -> str:
    """Join the first few names, and count the others.

    >>> format_list(list("abcdefg"))
    'a, b, c, d, e and 2 more'
    """
    remainder = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {remainder:,} more" if remainder > 0 else "")


def format_path(path: object) -> str:
    """Restore the slash that `Path` drops from a URI.

    >>> format_path("gs:/bucket/run"), format_path("file:/data/run")
    ('gs://bucket/run', 'file:///data/run')
    """
    text = str(path)
    if not (match := URI_SCHEME.match(text)):
        return text
    return f"{match[1]}://{'/' if match[1] == 'file' else ''}{text[match.end() :]}"
