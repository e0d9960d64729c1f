"""PubTator: a title line, an abstract line, then tab-separated mentions and relations between concepts."""

import re
from collections.abc import Iterator
from itertools import groupby

from prrl.corpus.formats.base import FileFormat, Record
from prrl.io.files import FilePath
from prrl.io.line_blocks import read_lines
from prrl.utils.errors import InputError

_PASSAGE_LINE = re.compile(r"[^\t|]+\|[ta]\|(.*)")
_FILE_START = re.compile(r"([^\s|]+)\|t\|[^\r\n]*[\r\n]+\1(\|a\||\t)")
_UNKNOWN_CONCEPTS = "", "-", "-1", "None"


def split_concepts(identifier: str) -> list[str]:
    """Return the concepts of a mention; a composite mention has several.

    >>> split_concepts("D003|D004"), split_concepts("-1"), split_concepts("p|SUB|V|600|E")
    (['D003', 'D004'], [], ['p|SUB|V|600|E'])
    """
    is_variant = re.search(r"\|(SUB|DEL|INS|INDEL|DUP|FS|Allele)\|", identifier)
    concepts = identifier.split(",") if is_variant else re.split(r"[|,;]", identifier)
    return [concept for concept in map(str.strip, concepts) if concept not in _UNKNOWN_CONCEPTS]


def _read_file(path: FilePath) -> Iterator[Record]:
    for record_id, lines in groupby(
        read_lines(path), lambda line: re.split(r"[\t|]", line[1], maxsplit=1)[0]
    ):
        passages, entities, relations = [], [], []
        for location, line in lines:
            cells = line.split("\t")[1:]
            if passage := _PASSAGE_LINE.fullmatch(line):
                passages.append(passage[1])
            elif passages and len(cells) >= 4 and cells[0].isdecimal() and cells[1].isdecimal():
                start, end, text, label, identifier, *_ = *cells, ""
                mention = {"start_offset": int(start), "end_offset": int(end), "text": text, "label": label}
                concepts = split_concepts(identifier)
                entities += [{"id": concept, "concept": concept, **mention} for concept in concepts]
                entities += [{"id": text, "concept": text, **mention}] * (not concepts)
            elif passages and len(cells) >= 3 and not cells[0].isdecimal():
                relations.append({"type": cells[0], "from_id": cells[1].strip(), "to_id": cells[2].strip()})
            else:
                cause = "expected a PubTator title, abstract, mention or relation, with the title's id"
                raise InputError(cause, path, location)
        yield {"id": record_id, "text": " ".join(passages), "entities": entities, "relations": relations}


FORMAT = FileFormat("PubTator", lambda _, prefix: bool(_FILE_START.match(prefix)), _read_file)
