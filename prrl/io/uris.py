"""Local paths and object-store URIs."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError
from prrl.utils.formatting import URI_SCHEME

# `FileSystem.from_uri` would ask AWS for the bucket's region even when another endpoint is configured.
_FILESYSTEMS: dict[str, Callable[[], fs.FileSystem]] = {
    "s3": lambda: fs.S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL")),
    "gs": lambda: fs.GcsFileSystem(retry_time_limit=timedelta(minutes=1)),
}
_STORE_VARIABLES = (
    *("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_ENDPOINT_URL_S3", "AWS_ROLE_ARN", "AWS_EC2_METADATA_DISABLED", "GOOGLE_APPLICATION_CREDENTIALS"),
)
_downloads: dict[str, tuple[tuple[int, int], Path]] = {}

type Location = Path | RemotePath


@dataclass(frozen=True)
class RemotePath:
    """An object or a prefix in an object store, with the part of `Path`'s interface that prrl uses."""

    scheme: str
    key: str
    filesystem: fs.FileSystem = field(compare=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath(self.scheme, f"{self.key}/{name}", self.filesystem)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> RemotePath:
        return RemotePath(self.scheme, self.key.rpartition("/")[0], self.filesystem)

    def resolve(self) -> RemotePath:
        return self

    def exists(self) -> bool:
        return self._get_info().type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        return self._get_info().type == fs.FileType.Directory

    def is_file(self) -> bool:
        return self._get_info().is_file

    def stamp(self) -> tuple[int, int]:
        """Return the size and the modification time in nanoseconds."""
        info = self._get_info()
        return info.size, info.mtime_ns

    def iterdir(self) -> list[RemotePath]:
        with self._translate_errors():
            entries = self.filesystem.get_file_info(fs.FileSelector(self.key))
        return [self / entry.base_name for entry in entries]

    def mkdir(self, *, parents: bool, exist_ok: bool) -> None:
        with self._translate_errors():
            self.filesystem.create_dir(self.key)

    def open(self, mode: str) -> pa.NativeFile:
        """Open the object for reading bytes at any offset."""
        if not self.is_file():
            raise InputError("there is no such file", str(self))
        with self._translate_errors():
            return self.filesystem.open_input_file(self.key)

    def remove(self) -> None:
        """Delete the object, or all objects under the prefix."""
        with self._translate_errors():
            (self.filesystem.delete_dir if self.is_dir() else self.filesystem.delete_file)(self.key)

    def upload(self, source: Path) -> None:
        """Upload a file. The object appears only when it is complete."""
        with self._translate_errors():
            fs.copy_files(str(source), self.key, fs.LocalFileSystem(), self.filesystem)

    def download(self) -> Path:
        """Return a local copy with the same name, which is deleted when the process exits."""
        copy = Path(tempfile.mkdtemp(prefix="prrl-download-"), self.name)
        atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
        with self._translate_errors():
            if self.is_dir():
                copy.mkdir()
            fs.copy_files(self.key, str(copy), self.filesystem, fs.LocalFileSystem())
        return copy

    def _get_info(self) -> fs.FileInfo:
        with self._translate_errors():
            return self.filesystem.get_file_info(self.key)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise InputError(f"the request to the object store failed: {error}", str(self)) from None


def resolve_location(path: str | os.PathLike[str] | Location) -> Location:
    """Parse a local path or a URI. A URI may have lost a slash by passing through `Path`.

    Raises:
        InputError: If the scheme is not s3, gs or file.
    """
    if isinstance(path, RemotePath):
        return path
    text = os.fspath(path)
    if not (match := URI_SCHEME.match(text)):
        return Path(path)
    scheme, key = match[1].lower(), text[match.end() :].rstrip("/")
    if scheme == "file":
        return Path("/", key)
    if scheme not in _FILESYSTEMS:
        raise InputError(f"unknown URI scheme {scheme!r}; expected s3://, gs:// or a local path", text)
    return RemotePath(scheme, key, _FILESYSTEMS[scheme]())


def compute_credentials_digest() -> str:
    """Hash the settings that decide which addresses an object store's client contacts from this process."""
    files = (
        os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        os.environ.get("AWS_CONFIG_FILE", "~/.aws/config"),
        "~/.config/gcloud/application_default_credentials.json",
    )
    exist = [os.path.exists(os.path.expanduser(file)) for file in files]  # noqa: PTH110, PTH111  # no HOME is needed
    return compute_digest(exist, [os.environ.get(name) for name in _STORE_VARIABLES])


def fetch_file(path: str | os.PathLike[str] | Location) -> Path:
    """Return a local file, or a local copy of an object. An unchanged object is downloaded once."""
    location = resolve_location(path)
    if isinstance(location, Path):
        return location
    if not location.is_file():
        raise InputError("there is no such file", str(location))
    uri, stamp = str(location), location.stamp()
    if uri not in _downloads or _downloads[uri][0] != stamp:
        _downloads[uri] = stamp, location.download()
    return _downloads[uri][1]


def fetch_directory(path: str | os.PathLike[str] | Location) -> Path:
    """Return a local directory, or a local copy of the objects under a prefix."""
    location = resolve_location(path)
    if isinstance(location, Path):
        return location
    if not location.is_dir():
        raise InputError("there is no such directory", str(location))
    return location.download()


def list_files(directory: Location) -> list[str]:
    """Return the sorted relative paths of the files at any depth under `directory`."""
    if not directory.is_dir():
        return []
    names = []
    for entry in directory.iterdir():
        names += [f"{entry.name}/{name}" for name in list_files(entry)] if entry.is_dir() else [entry.name]
    return sorted(names)


def move_file(source: Location, target: Location) -> None:
    """Atomically replace `target` with `source`, which is local or in the same store."""
    target.parent.mkdir(parents=True, exist_ok=True)
    match source, target:
        case Path(), Path():
            source.move(target)
        case Path(), RemotePath():
            target.upload(source)
        case RemotePath(), RemotePath():
            target.filesystem.move(source.key, target.key)
    _downloads.pop(str(target), None)  # modification times in a store are too coarse to show the change


def remove_path(location: Location) -> None:
    """Delete a file or a directory, if it exists."""
    if not location.exists():
        return
    if isinstance(location, RemotePath):
        location.remove()
    elif location.is_dir() and not location.is_symlink():
        shutil.rmtree(location)
    else:
        location.unlink()
