"""Flags of the commands that read corpora."""

from pathlib import Path
from typing import Annotated

import typer

from prrl.corpus.config import Columns

_PANEL = "Reading"
DataFiles = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="Corpus files, directories or globs.")
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="PART=NAME",
        help=f"Map a part to a column, as in text=Satz. Parts: {', '.join(Columns.model_fields)}.",
        rich_help_panel=_PANEL,
    ),
]
NullRelation = Annotated[
    str | None,
    typer.Option(
        help="The label for no relation, if not NA, no_relation, None or Other.", rich_help_panel=_PANEL
    ),
]
Spans = Annotated[
    str | None,
    typer.Option(
        help="The unit of offsets: auto (default), characters or tokens, or either with -inclusive.",
        rich_help_panel=_PANEL,
    ),
]


def build_read_overrides(
    columns: list[str] | None,
    null_relation: str | None = None,
    spans: str | None = None,
    *,
    prefix: str = "read.",
) -> dict[str, str | None]:
    """Return overrides for `Config.load`, for a config whose `read` field is a ReadConfig.

    >>> build_read_overrides(["text=Satz"])
    {'read.null_relation': None, 'read.spans': None, 'read.columns.text': 'Satz'}
    """
    settings = {"null_relation": null_relation, "spans": spans, **build_column_overrides(columns)}
    return {prefix + name: value for name, value in settings.items()}


def build_column_overrides(columns: list[str] | None) -> dict[str, str]:
    overrides = {}
    for mapping in columns or []:
        part, _, name = mapping.partition("=")
        if part not in Columns.model_fields or not name:
            parts = ", ".join(Columns.model_fields)
            raise typer.BadParameter(f"expected PART=NAME, with PART one of {parts}", param_hint="--column")
        overrides[f"columns.{part}"] = name
    return overrides
