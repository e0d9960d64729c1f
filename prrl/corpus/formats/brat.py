"""brat standoff: each `.ann` file annotates the `.txt` file of the same name."""

from collections.abc import Iterator
from pathlib import Path

from prrl.corpus.formats.base import FileFormat, Record
from prrl.io.files import FilePath, get_suffix, read_text
from prrl.io.line_blocks import read_lines
from prrl.io.sources import expand_sources, list_directory
from prrl.utils.errors import InputError


def is_brat_directory(path: FilePath) -> bool:
    return Path(path).is_dir() and any(get_suffix(file) == ".ann" for file in list_directory(path))


def _read_documents(path: FilePath) -> Iterator[Record]:
    root = path if Path(path).is_dir() else Path(path).parent
    for file in map(Path, expand_sources(path, {".ann"})):
        text, (entities, relations) = read_text(file.with_suffix(".txt")), _read_annotations(file)
        # brat counts CRLF as two characters, but the line ends may have been converted after annotation.
        text = max(text, text.replace("\r\n", "\n"), key=lambda variant: _count_matches(variant, entities))
        record_id = file.relative_to(root).with_suffix("").as_posix()
        yield {"id": record_id, "text": text, "entities": entities, "relations": relations}


def _read_annotations(file: Path) -> tuple[list[Record], list[Record]]:
    entities, relations, triggers = [], [], {}
    for location, line in read_lines(file):
        try:
            if line.startswith("T"):
                key, annotation, text = line.split("\t", 2)
                label, start, *gaps, end = annotation.split()
                # A discontinuous mention spans from its first fragment to its last.
                span = {"start_offset": int(start), "end_offset": int(end), "text": None if gaps else text}
                entities.append({"id": key, "label": label, **span})
            elif line.startswith("R"):
                _, label, *arguments = line.split()[:4]
                if arguments[0].startswith("Arg2"):
                    arguments.reverse()
                head, tail = (argument.split(":")[1] for argument in arguments)
                relations.append((head, tail, label))
            elif line.startswith("E"):
                triggers[line.split()[0]] = line.split()[1].split(":")[1]
        except IndexError, ValueError:
            raise InputError(f"not a brat annotation: {line[:60]!r}", file, location) from None
    return entities, [
        {"from_id": triggers.get(head, head), "to_id": triggers.get(tail, tail), "type": label}
        for head, tail, label in relations
    ]


def _count_matches(text: str, entities: list[Record]) -> int:
    return sum(text[entity["start_offset"] : entity["end_offset"]] == entity["text"] for entity in entities)


FORMAT = FileFormat(
    "brat", lambda path, _: get_suffix(path) == ".ann" or is_brat_directory(path), _read_documents
)
