"""Settings for reading corpora."""

from typing import Literal

from pydantic import Field

from prrl.io.config import Config


class Columns(Config):
    """The column or key that holds each part of a record, if its name is not a conventional one."""

    id: str | None = None
    text: str | None = None
    relation: str | None = None
    head: str | None = None
    head_id: str | None = None
    head_start: str | None = None
    head_end: str | None = None
    head_span: str | None = None
    tail: str | None = None
    tail_id: str | None = None
    tail_start: str | None = None
    tail_end: str | None = None
    tail_span: str | None = None


class ReadConfig(Config):
    """Overrides for what the reader infers."""

    columns: Columns = Columns()
    null_relation: str | None = Field(
        default=None, description="The label for no relation, if it is not NA, no_relation, None or Other."
    )
    spans: Literal["auto", "characters", "characters-inclusive", "tokens", "tokens-inclusive"] = Field(
        default="auto",
        description="What offsets count. `auto` takes the reading under which they match the names.",
    )
