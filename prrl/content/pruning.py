"""Records reduced to their selected facts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from prrl.content.frames.values import format_value


def prune_record(record: dict[str, Any], pointers: Iterable[str]) -> dict[str, Any]:
    """Return the parts of `record` that `pointers` address, in the record's order and with its types.

    >>> prune_record({"a": [1, 2, 3], "b": {"c": "x", "d": "y"}, "e": 0}, ["/b/d", "/a/2"])
    {'a': [3], 'b': {'d': 'y'}}
    """
    selected = set(pointers)
    ancestors = {pointer[:end] for pointer in selected for end, c in enumerate(pointer) if c == "/"}

    def copy_item(item: Any, pointer: str, is_selected: bool) -> Any:
        if not isinstance(item, dict | list | tuple | np.ndarray):
            return item if isinstance(item, str | int | float | None) else format_value(item)
        children = {}
        for key, child in item.items() if isinstance(item, dict) else enumerate(item):
            child_pointer = f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
            if (keep_whole := is_selected or child_pointer in selected) or child_pointer in ancestors:
                children[str(key)] = copy_item(child, child_pointer, keep_whole)
        return children if isinstance(item, dict) else list(children.values())

    return copy_item(record, "", False)
