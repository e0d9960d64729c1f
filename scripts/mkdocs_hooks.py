"""MkDocs hooks: generate the CLI and API reference, and adapt links that leave docs/."""

import re
import subprocess
import sys

from mkdocs.structure.files import File

import prrl


def on_files(files, config):
    command = [sys.executable, "-m", "typer", "prrl.cli.main", "utils", "docs", "--name", "prrl"]
    cli = subprocess.run([*command, "--title", "Command line"], stdout=subprocess.PIPE, text=True, check=True)
    sections = {
        "Functions": [name for name in prrl.__all__ if name.islower()],
        "Results and errors": [name for name in prrl.__all__ if not name.islower()],
    }
    api = "# Python API\n" + "".join(
        f"\n## {title}\n" + "".join(f"\n::: prrl.{name}\n" for name in names)
        for title, names in sections.items()
    )
    files.append(File.generated(config, "cli.md", content=cli.stdout))
    files.append(File.generated(config, "api.md", content=api))


def on_page_markdown(markdown, **_):
    """Keep only the text of links to the repository's files, which the site does not have."""
    return re.sub(r"\[([^\]]+)\]\(\.\./[^)]*\)", r"\1", markdown)
