"""Reads the rows of an Excel workbook as text."""

from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import Any
from zipfile import BadZipFile, ZipFile

from prrl.io.files import FilePath, get_local_file
from prrl.io.values import format_scalar
from prrl.utils.errors import InputError

MAX_WORKBOOK_BYTES = 1 << 30
_SAMPLE_ROWS = 50


def read_sheet_rows(path: FilePath) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and cells of each non-blank row of the one visible sheet that holds a table."""
    from openpyxl import load_workbook  # slow to import

    with get_local_file(path).open("rb") as file:
        try:
            if sum(entry.file_size for entry in ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError("unpacked, it is larger than the limit of 1 GB; save it as CSV", path)
            workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            sheets = [sheet for sheet in sheets if _count_columns(sheet)]
            # A sheet of notes has one column.
            sheets = [sheet for sheet in sheets if _count_columns(sheet) > 1] or sheets
            if len(sheets) > 1:
                names = ", ".join(repr(sheet.title) for sheet in sheets)
                raise InputError(f"several sheets hold tables ({names}); hide or delete all but one", path)
            for sheet in sheets:
                yield from _read_rows(sheet)
        except (BadZipFile, LookupError, OSError, SyntaxError, TypeError, ValueError) as error:
            cause = f"not a readable .xlsx workbook ({error}); save it as CSV, or unpack the archive"
            raise InputError(cause, path) from None


def _count_columns(sheet: Any) -> int:
    return max((sum(map(bool, cells)) for _, cells in islice(_read_rows(sheet), _SAMPLE_ROWS)), default=0)


def _read_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some writers declare a wrong size
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if any(map(str.strip, cells := list(map(_format_cell, values)))):
            yield number, cells


def _format_cell(value: object) -> str:
    is_date = isinstance(value, datetime) and value.time() == time()
    return str(value)[:10] if is_date else format_scalar(value) or ""
