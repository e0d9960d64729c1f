"""Checkpoints, from which an interrupted run resumes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import safetensors
import safetensors.numpy

from prrl.io.config import flatten_mapping
from prrl.io.files import FilePath
from prrl.io.output import CHECKPOINT_NAME, stage_output_file
from prrl.io.uris import fetch_file, remove_path, resolve_location
from prrl.utils.errors import InputError

FORMAT_VERSION = 1


@dataclass
class State:
    """The state of a computation: JSON values and named arrays."""

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_parts(cls, parts: Mapping[str, State]) -> State:
        arrays = {f"{name}/{key}": a for name, part in parts.items() for key, a in part.arrays.items()}
        return cls({name: part.values for name, part in parts.items()}, arrays)

    def parts(self) -> dict[str, State]:
        parts = {name: State(values) for name, values in self.values.items()}
        for key, array in self.arrays.items():
            name, _, part_key = key.partition("/")
            parts[name].arrays[part_key] = array
        return parts

    def serialize_arrays(self, header: dict[str, str] | None = None) -> bytes:
        """Serialise the arrays in the safetensors format."""
        return safetensors.numpy.save(
            {key: np.asarray(a, order="C") for key, a in self.arrays.items()}, header
        )


class Checkpoint:
    """Holds the latest state in memory and, optionally, in a file.

    Args:
        directory: The directory or URI of the checkpoint file. With None, nothing is written.
        identity: What the run depends on: its settings, and digests of its inputs.
        resume: Whether to load an existing checkpoint into `latest`.

    Raises:
        InputError: If the checkpoint to resume from is damaged, or has a different identity.
    """

    def __init__(
        self,
        directory: Path | None = None,
        identity: Mapping[str, Any] | None = None,
        *,
        resume: bool = False,
    ) -> None:
        self._path = directory / CHECKPOINT_NAME if directory else None
        self._identity = _normalize_identity({**(identity or {}), "the format": FORMAT_VERSION})
        self._inputs: dict[str, Any] = {}
        self.latest: State | None = None
        if resume and self._path and resolve_location(self._path).exists():
            self._read(self._path)

    def verify_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Check and record the part of the identity that is known only after the data is read."""
        if self.latest:
            self._refuse_changes(self._inputs, _normalize_identity(inputs))
        self._inputs = _normalize_identity(inputs)

    def save(self, state: State) -> None:
        self.latest = state
        if self._path is None:
            return
        header = orjson.dumps([self._identity, self._inputs, state.values], option=orjson.OPT_SERIALIZE_NUMPY)
        with stage_output_file(self._path, overwrite=True) as file:
            file.write_bytes(state.serialize_arrays({"prrl": header.decode()}))

    def get_stage(self, name: str) -> Checkpoint:
        """Return the checkpoint of one stage. Saving it keeps the other stages' states."""
        return _StageCheckpoint(self, name)

    def _read(self, path: Path) -> None:
        try:
            with safetensors.safe_open(fetch_file(path), "numpy") as file:
                identity, self._inputs, values = orjson.loads(file.metadata()["prrl"])
            self.latest = State(values, safetensors.numpy.load_file(fetch_file(path)))
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            cause = f"cannot resume, as the checkpoint is damaged ({error})"
            raise InputError(f"{cause}; start again with --overwrite", resolve_location(path)) from None
        self._refuse_changes(identity, self._identity)

    def _refuse_changes(self, before: dict[str, Any], now: dict[str, Any]) -> None:
        for name in sorted(before.keys() | now.keys()):
            if before.get(name) != now.get(name):
                cause = f"cannot resume, as {name} changed from {before.get(name)!r} to {now.get(name)!r}"
                directory = self._path and resolve_location(self._path.parent)
                raise InputError(f"{cause}; restore it, or start again with --overwrite", directory)


@contextmanager
def open_file_checkpoint(
    file: FilePath | None, identity: Mapping[str, Any] | None, *, resume: bool
) -> Iterator[Checkpoint]:
    """Checkpoint a job that writes one file, in a hidden directory that is deleted on success."""
    directory = Path(file).with_name(f".{Path(file).name}.prrl-checkpoint") if file else None
    yield Checkpoint(directory, identity, resume=resume)
    if directory:
        remove_path(resolve_location(directory))


class _StageCheckpoint(Checkpoint):
    def __init__(self, parent: Checkpoint, name: str) -> None:
        self._parent, self._name = parent, name
        self.latest = self._get_stage_states().get(name)

    def save(self, state: State) -> None:
        self.latest = state
        self._parent.save(State.from_parts(self._get_stage_states() | {self._name: state}))

    def _get_stage_states(self) -> dict[str, State]:
        return (self._parent.latest or State()).parts()


def _normalize_identity(identity: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten the mapping and round-trip it through JSON, so that it compares equal to a stored one."""
    return orjson.loads(orjson.dumps(flatten_mapping(identity)))
