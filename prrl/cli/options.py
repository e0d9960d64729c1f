"""Flags that several commands share. A flag left at None keeps the value of the config."""

from pathlib import Path
from typing import Annotated

import typer

OutputFile = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
OutputDirectory = Annotated[Path, typer.Option("--output", "-o", help="The directory to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the earlier output of this command.")]
Sharded = Annotated[bool, typer.Option("--sharded", help="Write the output as a directory of shards.")]

_RUN = "Running"
Seed = Annotated[int | None, typer.Option(help="The random seed (default 0).", rich_help_panel=_RUN)]
ConfigFile = Annotated[Path | None, typer.Option("--config", help="Settings, in YAML.", rich_help_panel=_RUN)]
Device = Annotated[str | None, typer.Option(help="auto (default), cpu or cuda.", rich_help_panel=_RUN)]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue from the last checkpoint, if any.", rich_help_panel=_RUN)
]
Workers = Annotated[int | None, typer.Option(min=1, help="The number of Ray workers.", rich_help_panel=_RUN)]
Address = Annotated[
    str | None, typer.Option(help="Use the Ray cluster at HOST:PORT, or `auto`.", rich_help_panel=_RUN)
]
