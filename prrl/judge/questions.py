"""The question that a person, a function or a language model is asked about a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from prrl.corpus.marking import TextSegment, mark_entities
from prrl.judge.hypotheses import fill_template


@dataclass(frozen=True)
class Question:
    """Asks whether `text` states that `head` has `relation` to `tail`.

    Attributes:
        id: The row's id.
        text: The sentence.
        relation: The row's label.
        head: The name of the head entity.
        tail: The name of the tail entity.
        segments: The sentence, split at the two entities.
        hypothesis: For a judge, the label as a sentence about the two mentions, if there is one.
        description: For a judge, the relation's description, if there is one.
    """

    id: str
    text: str
    relation: str
    head: str
    tail: str
    segments: list[TextSegment]
    hypothesis: str | None = None
    description: str | None = None


class StopReview(Exception):
    """Raised by a function that answers questions, to be asked no more."""


def build_question(
    row: Mapping[str, Any], template: str | None = None, description: str | None = None
) -> Question:
    """Build the question about a row of the corpus schema. `template` is its relation's hypothesis."""
    mentions = (row["text"][row[f"{role}_start"] : row[f"{role}_end"]] for role in ("head", "tail"))
    hypothesis = template and fill_template(template, *mentions)
    names = row["head_name"], row["tail_name"]
    return Question(
        row["id"], row["text"], row["relation"], *names, mark_entities(row), hypothesis, description
    )
