"""The manifest of an output directory: which command wrote each file, and the file's SHA-256."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import TypeAdapter, ValidationError

from prrl.io.metadata import read_metadata, write_metadata
from prrl.io.uris import Location, fetch_file, list_files
from prrl.utils.errors import InputError

MANIFEST_NAME = "prrl-manifest.json"
FORMAT_VERSION = 1

type FileHashes = dict[str, str | None]
"""The SHA-256 of each relative path, or None if it was never recorded."""

MODEL_FILES = "model.json", "weights.safetensors", "provenance.json"
# Version 0.1 wrote no manifest. By command: the files that identify its output, and its other files.
_VERSION_0_1_FILES = {
    "clean": (
        ("run.json", "verdicts.parquet", "corpus.parquet"),
        (
            *("cleaned.jsonl", "mined-patterns.txt", "report.html"),
            *("selector/selector.json", "selector/selector.safetensors"),
            *(f"selector/encoder/{name}" for name in MODEL_FILES),
        ),
    ),
    "train": (MODEL_FILES[:2], MODEL_FILES[2:]),  # this also recognises the model of a cleaning run
    "compare": (("runs.csv", "table.csv", "report.html"), ()),
    "tune": (("best.yaml", "trials.csv", "trials.svg"), ()),
    "content learn": (("run.json", "rules.txt"), ("report.html",)),
    "content demo": (("frames.jsonl", "test-gold.jsonl", "planted-rules.txt"), ()),
    "demo": (
        ("corpus.jsonl", "truth.jsonl", "patterns.txt", "facts.csv", "names.csv"),
        tuple(f"texts/{index}.txt" for index in range(6)),
    ),
}


def hash_file(file: Location) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def parse_file_hashes(value: Any, source: Location) -> FileHashes:
    """Validate hashes that were read from `source`, whose paths must not leave its directory."""
    try:
        hashes = TypeAdapter(dict[str, str | None]).validate_python(value)
    except ValidationError:
        raise InputError("expected a mapping from file names to hashes", str(source)) from None
    for name in hashes:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise InputError(f"the path {name!r} is outside the directory", str(source))
    return hashes


def read_manifest(directory: Location) -> dict[str, FileHashes]:
    """Return the files that each command wrote to `directory`."""
    if not (path := directory / MANIFEST_NAME).exists():
        return {}
    commands = read_metadata(fetch_file(path), "manifest", FORMAT_VERSION).get("commands", {})
    return {command: parse_file_hashes(hashes, path) for command, hashes in commands.items()}


def write_manifest(directory: Path, manifest: dict[str, FileHashes]) -> None:
    write_metadata(directory / MANIFEST_NAME, "manifest", FORMAT_VERSION, {"commands": manifest})


def find_command_files(directory: Location, command: str) -> FileHashes:
    """Return the existing files in `directory` that the previous run of `command` wrote."""
    manifest = read_manifest(directory)
    if command in manifest:
        hashes, foreign = manifest[command], set()
    else:
        hashes = dict.fromkeys(_list_version_0_1_files(directory, command))
        foreign = {name for other in manifest.values() for name in other}
    # A subdirectory with a manifest is a later command's output, as after `train -o RUN/model`.
    for child in {name.partition("/")[0] for name in hashes if "/" in name}:
        foreign |= {
            f"{child}/{name}" for other in read_manifest(directory / child).values() for name in other
        }
    return {name: hashes[name] for name in sorted(hashes.keys() - foreign) if (directory / name).is_file()}


def _list_version_0_1_files(directory: Location, command: str) -> list[str]:
    required, optional = _VERSION_0_1_FILES.get(command, ((), ()))
    if not required or not all((directory / name).is_file() for name in required):
        return []
    with (directory / required[0]).open("rb") as file:
        if required[0].endswith(".json") and b'"format": "prrl ' not in file.read(64):
            return []
    names = [*required, *optional]
    if command == "clean":
        run = read_metadata(fetch_file(directory / "run.json"), "cleaning run", 1)
        if run["config"]["train_model"] and run["episodes"]:
            names += [f"model/{name}" for name in MODEL_FILES]
        if run["keep_format"]:
            sources = {Path(source["name"]).name for source in run["sources"]}
            names += [f"kept/{name}" for name in list_files(directory / "kept") if name in sources]
    return names
