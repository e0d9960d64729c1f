"""Path patterns: key paths in which `*` matches any characters of a key, and `**` any number of keys."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from prrl.content.frames.values import normalize_key

BARE_KEY = r"[\w@$^-]+"


@dataclass(frozen=True)
class Glob:
    """A key with wildcards. It is not a `str`, because a frame's key can contain "*"."""

    pattern: str


type PathPattern = tuple[str | Glob, ...]
ANY_KEY, ANY_KEYS = Glob("*"), Glob("**")


def has_wildcard(pattern: PathPattern) -> bool:
    return any(isinstance(key, Glob) for key in pattern)


def match_path(pattern: PathPattern, path: PathPattern) -> bool:
    """
    >>> match_path((ANY_KEYS, Glob("*date")), ("job", "term", "End Date")), match_path((ANY_KEY,), ("a", "b"))
    (True, False)
    """
    if ANY_KEYS not in pattern:
        return len(pattern) == len(path) and all(map(_match_key, pattern, path, strict=True))
    consumed = {0}
    for part in pattern:
        if part == ANY_KEYS:
            consumed = set(range(min(consumed, default=len(path) + 1), len(path) + 1))
        else:
            consumed = {
                index + 1 for index in consumed if index < len(path) and _match_key(part, path[index])
            }
    return len(path) in consumed


def filter_paths[Path: PathPattern](pattern: PathPattern, paths: Collection[Path]) -> list[Path]:
    """Return those of `paths`, a set or a mapping, that `pattern` matches."""
    if has_wildcard(pattern):
        return [path for path in paths if match_path(pattern, path)]
    return [pattern] if pattern in paths else []  # type: ignore[list-item]


def format_key_path(path: PathPattern) -> str:
    """
    >>> print(format_key_path(("birth", "place name", ANY_KEY, "*")))
    birth/"place name"/*/"*"
    """
    return "/".join(map(_format_key, path))


def quote_string(text: str) -> str:
    """Return a JSON string literal with all non-printable characters escaped."""
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else json.dumps(c)[1:-1] for c in text) + '"'


def _match_key(part: str | Glob, key: str | Glob) -> bool:
    if part in (key, ANY_KEY):
        return True
    return (
        isinstance(part, Glob)
        and isinstance(key, str)
        and fnmatchcase(normalize_key(key), normalize_key(part.pattern))
    )


def _format_key(key: str | Glob) -> str:
    if isinstance(key, Glob):
        return key.pattern
    return key if re.fullmatch(BARE_KEY, key) else quote_string(key)
