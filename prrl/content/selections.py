"""Selections and gold: JSON Lines of {"id": ..., "selected": [JSON Pointers]}."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from prrl.content.frames.graph import Frames, KeyPath
from prrl.content.frames.records import get_source_path
from prrl.content.frames.values import format_value, match_key_spellings
from prrl.content.garbage_collection import pause_garbage_collection
from prrl.io.files import FilePath, get_suffix
from prrl.io.records import read_records
from prrl.io.sources import RecordSource
from prrl.utils.errors import InputError

_log = logging.getLogger(__name__)

type Selections = dict[str, list[set[str]]]
"""For each id, the set of pointers that each annotator selected."""


class PathLabels(NamedTuple):
    """The labelled facts at one path."""

    nodes: np.ndarray
    target: np.ndarray


@dataclass
class Labels:
    """Training targets for rule learning."""

    target: np.ndarray
    """For each of `Frames.facts`, the fraction of votes to select it."""
    known: np.ndarray
    """For each frame, whether its facts are labelled at all."""
    is_gold: bool = False

    def restrict_to(self, frames: np.ndarray) -> Labels:
        return replace(self, known=self.known & frames)

    def filter_frames(self, frames: Frames, kept: np.ndarray) -> Labels:
        """Return the labels of `frames.filter_frames(kept)`."""
        return replace(self, target=self.target[kept[frames.fact_frame]], known=self.known[kept])

    def group_by_path(self, frames: Frames) -> dict[KeyPath, PathLabels]:
        """Return the labelled facts of each path that has any."""
        known = self.known[frames.fact_frame]
        paths = ((path, rows[known[rows]]) for path, rows in frames.facts_by_path.items())
        return {path: PathLabels(frames.facts[rows], self.target[rows]) for path, rows in paths if len(rows)}


def read_selections(source: RecordSource) -> Selections:
    file = get_source_path(source)
    selections: Selections = {}
    for location, record in read_records(source):
        name, selected = format_value(record.get("id")), record.get("selected")
        if not name or not isinstance(selected, (list, tuple, np.ndarray)):
            raise InputError('expected {"id": ..., "selected": [JSON Pointers]}', file, location)
        for pointer in selected:
            if not (isinstance(pointer, str) and pointer.startswith("/")):
                raise InputError(f"{pointer!r} is not a JSON Pointer, such as /name/last", file, location)
        selections.setdefault(name, []).append(set(selected))
    if not selections:
        raise InputError("there are no selections", file)
    return selections


def respell_pointers(selections: Selections, pointers: set[str]) -> Selections:
    """Return `selections` with keys spelled as in `pointers`."""
    if not (spelling := match_key_spellings(collect_pointers(selections), pointers)):
        return selections
    return {
        name: [{spelling.get(p, p) for p in annotation} for annotation in annotations]
        for name, annotations in selections.items()
    }


def collect_pointers(selections: Selections) -> set[str]:
    return set().union(*chain(*selections.values()))


@pause_garbage_collection()
def read_gold(source: RecordSource, frames: Frames) -> Labels:
    """Read gold selections as labels. Frames that the gold does not list are unlabelled."""
    return build_labels(read_selections(source), frames, get_source_path(source))


def build_labels(selections: Selections, frames: Frames, file: FilePath | None) -> Labels:
    """Convert gold selections to labels, and report the pointers and ids that address nothing."""
    known = np.array([name in selections for name in frames.ids])
    if not known.any():
        cause = f"no gold id (such as {next(iter(selections))!r}) is a frame id (such as {frames.ids[0]!r})"
        raise InputError(cause, file)
    target, unresolved = np.zeros(len(frames.facts)), []
    labelled = np.flatnonzero(known[frames.fact_frame])
    pointers = frames.get_pointers(frames.facts[labelled])
    selections = respell_pointers(selections, set(pointers))
    for name, rows in zip(frames.ids, frames.split_by_frame(frames.fact_frame[labelled]), strict=True):
        if annotations := selections.get(name):
            votes = Counter(chain(*annotations))
            target[labelled[rows]] = [votes.pop(pointer, 0) / len(annotations) for pointer in pointers[rows]]
            unresolved += [(name, pointer) for pointer in sorted(votes)]
    if unresolved:
        cause = "{:,} pointers address no fact, such as {!r} of id {!r}".format(
            len(unresolved), *unresolved[0][::-1]
        )
        if len(unresolved) > np.count_nonzero(target):
            raise InputError(f"{cause}; to select whole records, pass --unit, as in '/events/*'", file)
        _log.warning(f"{file or 'gold'}: {cause}")
    if missing_count := len(selections) - known.sum():
        _log.warning(f"{file or 'gold'}: {missing_count:,} of its ids have no frame")
    return Labels(target, known, is_gold=True)


def check_output_format(path: FilePath) -> None:
    """Refuse an output name whose extension promises a format other than JSON Lines."""
    if get_suffix(path) in (".csv", ".tsv", ".parquet", ".xlsx", ".zip", ".xz"):
        raise InputError("selections are written as JSON Lines; end the name with .jsonl or .jsonl.gz", path)


def write_json_lines(path: Path, lines: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON Lines, compressed according to the extension of `path`."""
    with pa.output_stream(str(path), buffer_size=1 << 16) as file:
        for line in lines:
            try:
                file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            except orjson.JSONEncodeError:  # a pruned record may hold an integer beyond 64 bits
                file.write(f"{json.dumps(line)}\n".encode())
