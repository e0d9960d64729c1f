"""Progress bars, on standard error and only when it is a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_console = Console(stderr=True)


def track[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items under a transient progress bar. Bars may nest."""
    if not _console.is_terminal:
        yield from items
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeRemainingColumn(), console=_console, transient=True) as bar:
        yield from bar.track(items, total=total, description=description)
