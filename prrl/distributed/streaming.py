"""Streams of independent blocks: their interface, and its in-process implementation."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Protocol


class BlockStream[T](Protocol):
    """A lazy sequence of picklable blocks."""

    def map[U](self, task: Callable[[T], Iterable[U]], *, use_gpu: bool = False) -> BlockStream[U]:
        """Replace each block by the blocks that `task` yields. A process unpickles `task` only once.

        With `use_gpu`, actors may hold every CPU, so an earlier `map` must be materialized first.
        """

    def materialize(self) -> BlockStream[T]:
        """Compute the blocks and store them outside the driver's memory, so that they can be read again."""

    def __iter__(self) -> Iterator[T]: ...


class LocalStream[T](BlockStream[T]):
    """Blocks that are computed in this process while they are iterated. `directory` holds stored ones."""

    def __init__(self, blocks: Iterable[T], directory: Path | None = None) -> None:
        self._blocks, self._directory = blocks, directory

    def map[U](self, task: Callable[[T], Iterable[U]], *, use_gpu: bool = False) -> BlockStream[U]:
        return LocalStream(chain.from_iterable(map(task, self)), self._directory)

    def materialize(self) -> BlockStream[T]:
        return LocalStream(Spool(self, self._directory), self._directory)

    def __iter__(self) -> Iterator[T]:
        return iter(self._blocks)


class Spool[T]:
    """Blocks in an unnamed temporary file of this process, which can be iterated repeatedly."""

    def __init__(self, blocks: Iterable[T], directory: Path | None = None) -> None:
        self._file, self._offsets = tempfile.TemporaryFile(dir=directory), []  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for block in blocks:
            self._offsets.append(self._file.tell())
            pickle.dump(block, self._file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[T]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
