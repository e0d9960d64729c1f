"""Flags of the commands that train or use a classifier."""

from pathlib import Path
from typing import Annotated

import typer

ModelDirectory = Annotated[Path, typer.Argument(help="A directory that `train` or `clean` wrote.")]

_PANEL = "Classifier"
Encoder = Annotated[
    str | None,
    typer.Option(help="bgru, pcnn, or a Hugging Face encoder's name or directory.", rich_help_panel=_PANEL),
]
WordVectors = Annotated[
    str | None,
    typer.Option(
        help="A GloVe or word2vec file, a Hugging Face model, or none. In `train` it implies pcnn.",
        rich_help_panel=_PANEL,
    ),
]
Epochs = Annotated[
    int | None, typer.Option(min=1, help="The maximum number of epochs.", rich_help_panel=_PANEL)
]


def build_classifier_overrides(
    encoder: str | None, word_vectors: str | None, epochs: int | None = None
) -> dict[str, str | int | None]:
    """Return overrides for `Config.load`, for a config whose `classifier` is a ClassifierConfig."""
    settings = {"encoder": encoder, "word_vectors": word_vectors, "epochs": epochs}
    return {f"classifier.{name}": value for name, value in settings.items()}
