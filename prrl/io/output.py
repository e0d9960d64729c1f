"""Atomic outputs that never destroy an input, a user's file or an edit.

Enter these context managers before the work starts, so that a bad destination fails at once.
"""

import itertools
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import filelock

from prrl.io.files import FilePath
from prrl.io.manifest import (
    FORMAT_VERSION,
    MANIFEST_NAME,
    FileHashes,
    find_command_files,
    hash_file,
    parse_file_hashes,
    read_manifest,
    write_manifest,
)
from prrl.io.metadata import read_metadata, write_metadata
from prrl.io.uris import (
    Location,
    fetch_file,
    list_files,
    move_file,
    remove_path,
    resolve_location,
)
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError, PrrlError
from prrl.utils.formatting import format_list

CHECKPOINT_NAME = "checkpoint.safetensors"
_STAGING_SUFFIX, _LOCK_SUFFIX = ".prrl-partial", ".prrl-lock"
_COMMIT_DIRECTORY, _JOURNAL_NAME = ".prrl-commit", ".prrl-journal.json"
_SUCCESS_MARKER = "_SUCCESS"  # as Hadoop and Spark write

logger = logging.getLogger(__name__)


@contextmanager
def stage_output_file(
    path: FilePath, *, overwrite: bool = False, inputs: Iterable[object] = (), sharded: bool = False
) -> Iterator[Path]:
    """Yield a temporary path with the same name as `path`, which replaces it if the block succeeds.

    Args:
        path: The output file or URI.
        overwrite: Whether an existing file may be replaced.
        inputs: The command's inputs. Lists are flattened, and values that are not paths are ignored.
        sharded: Whether the block creates a directory of shards, and not a file.

    Raises:
        InputError: If `path` is an input, is inside an input directory, is being written by another
            process, or exists and `overwrite` is false.
        PrrlError: If the file cannot be written.
    """
    target = resolve_location(path)
    _check_inputs(target, [target], inputs)
    if target.is_dir() and not (sharded and _holds_only_shards(target)):
        expected = "one that holds only an earlier output's shards" if sharded else "the name of a file"
        raise InputError(f"this is a directory; expected {expected}", target)
    with (
        _open_directory(target.parent),
        _lock_output(target, target.parent / f".{target.name}{_LOCK_SUFFIX}"),
    ):
        if target.exists() and not overwrite:
            raise InputError("this file exists; choose another name, or pass --overwrite", target)
        with _create_staging_directory(target.parent, f".{target.name}") as staging:
            yield staging / target.name
            (_replace_shards if sharded else _replace_file)(staging / target.name, target)


def get_shard_name(output_name: str, index: int) -> str:
    """
    >>> get_shard_name("facts.v2.csv.gz", 7)
    'part-00007.csv.gz'
    """
    return f"part-{index:05}" + "".join(
        Path(output_name).suffixes[-2 if output_name.endswith(".gz") else -1 :]
    )


def _holds_only_shards(target: Location) -> bool:
    shard = get_shard_name(target.name, 0)
    return all(
        name == _SUCCESS_MARKER or re.sub(r"\d{5,}", "00000", name) == shard for name in list_files(target)
    )


def _replace_shards(source: Path, target: Location) -> None:
    """Rename a directory into position. An object store cannot, so there the marker is written last."""
    (source / _SUCCESS_MARKER).touch()
    if isinstance(target, Path):
        if target.is_dir():
            shutil.copymode(target, source)
        if target.exists():
            target.rename(source.with_name(f"{source.name}.old"))  # deleted with the staging directory
        source.rename(target)
        return
    remove_path(target / _SUCCESS_MARKER)
    remove_path(target)
    for name in sorted(list_files(source), key=_SUCCESS_MARKER.__eq__):
        move_file(source / name, target / name)


@contextmanager
def stage_output_directory(
    path: FilePath,
    *,
    command: str,
    writes: Collection[str] = (),
    inputs: Iterable[object] = (),
    overwrite: bool = False,
    resume: bool = False,
) -> Iterator[Path]:
    """Lock `path` and yield a staging directory, whose files are published if the block succeeds.

    The staged files replace those of the previous run of `command`. Any of those that was edited moves to
    a `backup-N` subdirectory. Other files stay. The checkpoint is deleted last.

    Args:
        path: The output directory or URI.
        command: The name under which the manifest lists the files.
        writes: The top-level names that the block will write, which are checked before it runs.
        inputs: The command's inputs. Lists are flattened, and values that are not paths are ignored.
        overwrite: Whether the directory may be non-empty.
        resume: Whether the directory may be non-empty if it has a checkpoint.

    Raises:
        InputError: If the output would replace an input or a file that `command` did not write, is inside
            an input directory, is locked, or is not empty and neither flag allows that.
        PrrlError: If the output cannot be written.
    """
    target = resolve_location(path)
    _check_inputs(target, [target / name for name in {*writes, *find_command_files(target, command)}], inputs)
    with _open_directory(target), _lock_output(target, target / _LOCK_SUFFIX):
        _finish_commit(target)
        _check_existing_entries(target, overwrite, resume)
        _check_ownership(target, writes, command)
        with _create_staging_directory(target) as staging:
            yield staging
            _commit(staging, target, command)
        remove_path(target / CHECKPOINT_NAME)


def finish_publication(target: Location) -> None:
    """Complete a publication to `target` that a crash interrupted. Call this before reading an output."""
    if (target / _COMMIT_DIRECTORY / _JOURNAL_NAME).exists():
        with _open_directory(target), _lock_output(target, target / _LOCK_SUFFIX):
            _finish_commit(target)


def _check_inputs(target: Location, replaced: list[Location], inputs: Iterable[object]) -> None:
    for source in inputs:
        if isinstance(source, list | tuple):
            _check_inputs(target, replaced, source)
        elif isinstance(source, str | os.PathLike):
            location = resolve_location(source)
            pattern = str(location.resolve())  # an input may be a glob, which must not match the output
            matches = (PurePosixPath(str(entry.resolve())).full_match(pattern) for entry in replaced)
            if any(matches) or any(_is_within(location, entry) for entry in replaced):
                raise InputError("the output would replace this input; choose another output", source)
            directories = PurePosixPath(str(target.resolve())).parents
            if _is_within(target, location) or any(parent.full_match(pattern) for parent in directories):
                cause = f"the output {target} is this input, or is inside it; choose another output"
                raise InputError(cause, source)


def _is_within(inner: Location, outer: Location) -> bool:
    """Whether `inner` is `outer` or a descendant of it, following links."""
    if isinstance(inner, Path) and isinstance(outer, Path) and outer.exists():
        resolved = inner.resolve()
        return any(path.exists() and path.samefile(outer) for path in (resolved, *resolved.parents))
    return PurePosixPath(str(inner.resolve())).is_relative_to(str(outer.resolve()))


def _check_existing_entries(target: Location, overwrite: bool, resume: bool) -> None:
    names = {entry.name for entry in target.iterdir() if ".prrl-" not in entry.name}
    if interrupted := CHECKPOINT_NAME in names:
        with (target / CHECKPOINT_NAME).open("rb") as file:
            if b'"__metadata__":{"prrl"' not in file.read(64):
                raise InputError("prrl did not write this file; move it away", target / CHECKPOINT_NAME)
    if names and not overwrite and not (resume and interrupted):
        advice = "pass --resume to continue its run" if interrupted else "choose another"
        raise InputError(f"this directory is not empty; {advice}, or pass --overwrite", target)


def _check_ownership(target: Location, names: Iterable[str], command: str) -> None:
    """Refuse to write to a file, or into a non-empty directory, that `command` has not written to."""
    previous = find_command_files(target, command)
    owned = {*previous, *(name.partition("/")[0] for name in previous)}
    for name in sorted(set(names) - owned):
        if (target / name).is_file() or list_files(target / name):
            cause = f"no earlier run of `prrl {command}` wrote this, so it is not replaced"
            raise InputError(f"{cause}; move it away, or choose another output", target / name)


def _commit(staging: Path, target: Location, command: str) -> None:
    """Transfer the staged files to the destination, write the journal, and only then replace any file."""
    names = list_files(staging)
    _check_ownership(target, names, command)
    hashes: FileHashes = {name: hash_file(staging / name) for name in names}
    previous = find_command_files(target, command)
    write_manifest(staging, read_manifest(target) | {command: hashes})
    write_metadata(staging / _JOURNAL_NAME, "journal", FORMAT_VERSION, {"old": previous, "new": hashes})
    try:
        for name in *names, MANIFEST_NAME, _JOURNAL_NAME:
            move_file(staging / name, target / _COMMIT_DIRECTORY / name)
    except BaseException:
        with suppress(PrrlError, OSError):  # without a journal, the next run discards it too
            remove_path(target / _COMMIT_DIRECTORY)
        raise
    _finish_commit(target)


def _finish_commit(target: Location) -> None:
    """Move journalled files into position. Idempotent, so that it can be repeated after a crash."""
    pending = target / _COMMIT_DIRECTORY
    if (path := pending / _JOURNAL_NAME).exists():
        journal = read_metadata(fetch_file(path), "journal", FORMAT_VERSION)
        old, new = (parse_file_hashes(journal.get(key), path) for key in ("old", "new"))
        obsolete, remaining = sorted(old.keys() - new.keys()), [n for n in new if (pending / n).exists()]
        existing = [name for name in (*obsolete, *remaining) if (target / name).is_file()]
        _back_up_files(target, [n for n in existing if hash_file(target / n) not in (old.get(n), new.get(n))])
        for name in obsolete:
            remove_path(target / name)
            for parent in map(str, PurePosixPath(name).parents[:-1]):
                if not list_files(target / parent):
                    remove_path(target / parent)
        for name in *remaining, MANIFEST_NAME:
            if (pending / name).exists():
                _replace_file(pending / name, target / name)
    remove_path(pending)


def _replace_file(source: Location, target: Location) -> None:
    """Keep the permissions of `target`, so that a private file does not become world-readable."""
    if isinstance(source, Path) and isinstance(target, Path) and target.is_file():
        with suppress(OSError):  # some mounted filesystems have no permissions
            shutil.copymode(target, source)
    move_file(source, target)


def _back_up_files(target: Location, names: list[str]) -> None:
    if names:
        backup = next(
            path for index in itertools.count(1) if not (path := target / f"backup-{index}").exists()
        )
        for name in names:
            move_file(target / name, backup / name)
        logger.warning("Moved files that may have been edited to %s: %s.", backup, format_list(names))


@contextmanager
def _lock_output(target: Location, lock_path: Location) -> Iterator[None]:
    """Hold an advisory lock, which the operating system releases if the process dies."""
    if not isinstance(lock_path, Path):  # object stores have no locks, so this covers one machine
        lock_path = Path(tempfile.gettempdir(), compute_digest(str(target)) + _LOCK_SUFFIX)
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError("another prrl command is writing here; wait for it to finish", target) from None
    with lock:
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


@contextmanager
def _create_staging_directory(directory: Location, prefix: str = "") -> Iterator[Path]:
    """Yield a temporary directory, inside `directory` if that is local so that renames are atomic."""
    parent, prefix = directory if isinstance(directory, Path) else None, prefix + _STAGING_SUFFIX
    for entry in list(parent.iterdir()) if parent else ():
        if entry.name.startswith(prefix):  # left by a killed process, since the caller holds the lock
            remove_path(entry)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as staging:
        yield Path(staging)


@contextmanager
def _open_directory(directory: Location) -> Iterator[None]:
    """Create `directory`, report OSError as PrrlError, and remove a new directory that stays empty."""
    created = isinstance(directory, Path) and not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise PrrlError(f"{directory}: could not write the output: {error}") from error
    finally:
        if created:
            with suppress(OSError):
                Path(str(directory)).rmdir()
