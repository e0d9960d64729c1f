"""Hypothesis templates, such as `{head} was born in {tail}.`, and the user's file of them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from prrl.corpus.schema import Corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.io.files import FilePath
from prrl.io.values import to_labels
from prrl.patterns.files import parse_lines
from prrl.patterns.language import split_line
from prrl.patterns.masked import HEAD, TAIL
from prrl.utils.errors import InputError

type HypothesisSource = FilePath | Mapping[str, str]

_ENTITY = re.compile(r"\{\s*(head|tail)\s*\}", re.IGNORECASE)
_LABEL_FIELD = "relation_label"


class Entry(NamedTuple):
    """What the user says about a relation."""

    template: str | None = None
    description: str | None = None


def fill_template(template: str, head: str, tail: str) -> str:
    return _ENTITY.sub(lambda match: head if match[1].lower() == "head" else tail, template)


def reverse_template(template: str) -> str:
    return fill_template(template, TAIL, HEAD)


def read_hypotheses(source: HypothesisSource) -> dict[str, str]:
    """Read the lines of each relation, which `parse_entry` interprets.

    Args:
        source: A mapping, or a file of `relation: {head} was born in {tail}.` lines. A line with neither
            entity is a description.

    Raises:
        InputError: If a line has only one of `{head}` and `{tail}`.
    """
    if not isinstance(source, Mapping):
        lines = parse_lines(source, lambda line: _validate_line(*split_line(line)))
    else:
        try:
            lines = [
                _validate_line(name, line) for name, text in source.items() for line in text.splitlines()
            ]
        except ValueError as error:
            raise InputError(str(error)) from None
    entries: dict[str, str] = {}
    for relation, line in lines:
        entries[relation] = f"{entries.get(relation, '')}\n{line}".strip()
    return entries


def add_relation_labels(hypotheses: Mapping[str, str], corpus: ShardedCorpus) -> dict[str, str]:
    """Describe each relation by its rows' field `relation_label`, unless `hypotheses` has a line for it."""
    if _LABEL_FIELD not in corpus.get_field_names():
        return dict(hypotheses)
    return {k: v for part in corpus.partitions.run_all(_find_labels) for k, v in part.items()} | dict(
        hypotheses
    )


def parse_entry(text: str) -> Entry:
    """Interpret a relation's lines. The last template counts, and descriptions are joined.

    >>> parse_entry("place of birth\\n{head} was born in {tail}.")
    Entry(template='{head} was born in {tail}.', description='place of birth')
    """
    templates = [line for line in text.splitlines() if _ENTITY.search(line)]
    description = " ".join(line for line in text.splitlines() if line not in templates)
    return Entry(templates[-1] if templates else None, description or None)


def _find_labels(partition: Corpus) -> dict[str, str]:
    columns = {"relation": partition.rows["relation"], "label": to_labels(partition.fields[_LABEL_FIELD])}
    distinct = pa.table(columns).drop_null().group_by(list(columns), use_threads=False).aggregate([])
    return {
        row["relation"]: " ".join(fill_template(row["label"], "", "").split()) for row in distinct.to_pylist()
    }


def _validate_line(relation: str, line: str) -> tuple[str, str]:
    if len({role.lower() for role in _ENTITY.findall(line)}) == 1:
        raise ValueError(
            f"the hypothesis for {relation!r} must have both {HEAD} and {TAIL}; a description has neither"
        )
    return relation, line.strip()
