"""Terminal output that interprets neither markup nor control characters in users' text."""

import logging
import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_text(value: object, style: str = "") -> Text:
    """Convert a value to text, and replace its control characters.

    >>> escape_text("[red]\\x1b[2J").plain
    '[red]�[2J'
    """
    return Text(_CONTROL.sub("\ufffd", str(value)), style)


def print_line(value: object = "", style: str = "") -> None:
    Console().print(value if isinstance(value, Text) else escape_text(value, style), soft_wrap=True)


def print_error(message: str) -> None:
    Console(stderr=True).print(escape_text("error:", "bold red"), escape_text(message), soft_wrap=True)


class WarningHandler(logging.Handler):
    """Prints log records on standard error, as `warning: message`."""

    def emit(self, record: logging.LogRecord) -> None:
        label = escape_text(f"{record.levelname.lower()}:", "bold yellow")
        Console(stderr=True).print(label, escape_text(record.getMessage()), soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column labels the rows. Floats get three decimals."""
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(escape_text(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(escape_text(f"{cell:.3f}" if isinstance(cell, float) else cell) for cell in row))
    Console().print(table)
