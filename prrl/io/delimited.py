"""Reads CSV, TSV and spreadsheet rows as text columns, with the line number of each row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched, chain, dropwhile, islice, zip_longest

import pyarrow as pa

from prrl.io.files import FilePath, get_suffix
from prrl.io.streams import stream_lines
from prrl.io.tables import unescape_formulas
from prrl.io.values import BATCH_ROWS
from prrl.utils.errors import InputError

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 20_000
_SAMPLE_ROWS = 50
_SAMPLE_LINES = 500
_QUOTED_TSV_ROW = re.compile(r'(?:(?: *"(?:[^"]|"")*+"|[^"\t]*+)(?:\t|\s*\Z))*+')
_INDENT = re.compile(r"^ |  ")
# Formula escapes are removed only under the headers that prrl writes: other text may really start with `'-`.
_ESCAPED_HEADERS = {"head", "tail", "relation", "score"}, {"head", "tail", "relation", "reason"}

type Row = tuple[int, list[str]]
# A table of strings, where an empty cell is "", and the line on which each row starts.
type Batch = tuple[pa.Table, list[int]]


def read_delimited_batches(path: FilePath, *, header: bool = True) -> Iterator[Batch]:
    """Read a table separated by commas, tabs, semicolons or bars. "NA", "null" and "007" stay text."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    sample = list(islice(stream_lines(path), _SAMPLE_LINES))
    candidates = ["\t" if get_suffix(path) == ".tsv" else ",", "\t", ";", ",", "|"]  # the first wins a tie
    delimiter = max(candidates, key=lambda candidate: _count_regular_rows(sample, candidate))
    rows = _sample_rows(sample, delimiter)
    quoted = delimiter != "\t" or _is_quoted_tsv(path, rows)
    padded = _is_padded(rows)
    aligned = _find_aligned_columns(sample, rows, delimiter) if padded else None
    return batch_rows(_parse_rows(stream_lines(path), path, delimiter, quoted, aligned), path, header)


def batch_rows(rows: Iterator[Row], path: FilePath, header: bool) -> Iterator[Batch]:
    """Skip a title, read the header, and yield at least one batch.

    Unnamed columns are called "column 1", "column 2" and so on. Below a header, empty ones are dropped.
    """
    if not (sample := list(islice(rows, _SAMPLE_ROWS))):
        raise InputError("the file is empty", path)
    names = []
    if header:
        (line, cells), *sample = _skip_title(sample)
        names = [cell.strip() for cell in cells]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"two columns are called {repeated[0]!r}; rename one", path, f"line {line}")
    for batch in batched(chain(sample, rows), BATCH_ROWS, strict=False) if sample else [()]:
        yield _build_table(batch, names, path), [line for line, _ in batch]


def _build_table(rows: tuple[Row, ...], names: list[str], path: FilePath) -> pa.Table:
    columns = list(zip_longest(*(cells for _, cells in rows), fillvalue=""))
    for line, cells in rows if 0 < len(names) < len(columns) else ():
        if (count := _count_cells(cells)) > len(names):
            cause = f"it has {count} cells but the header has {len(names)}"
            raise InputError(f"{cause}; quote each cell that holds the delimiter", path, f"line {line}")
    table = {}
    for index, name in enumerate(names or [""] * len(columns)):
        values = columns[index] if index < len(columns) else [""] * len(rows)
        if name or not names or any(map(str.strip, values)):
            column = pa.array(values, pa.string())
            column = unescape_formulas(column) if set(names[:4]) in _ESCAPED_HEADERS else column
            table[name or f"column {index + 1}"] = column
    return pa.table(table)


def _parse_rows(
    lines: Iterable[tuple[int, str]], path: FilePath, delimiter: str, quoted: bool, aligned: set[int] | None
) -> Iterator[Row]:
    """Yield the first line number and the cells of each non-blank row.

    If `aligned` is not None, one space after each delimiter is padding, and in those columns all are.
    """
    last_line = ""
    reader = csv.reader(
        (last_line := text for _, text in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=aligned is not None,
        strict=True,
    )
    line, widths = 1, set[int]()
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise InputError(f"it has more than the limit of {MAX_COLUMNS:,} cells", path, f"line {line}")
            if aligned is not None and line == reader.line_num and _INDENT.search(last_line):
                for index, match in enumerate(_match_cells(last_line, delimiter)[: len(cells)]):
                    if index not in aligned and cells[index] and not (quoted and match["quoted"]):
                        cells[index] = match["spaces"][min(index, 1) :] + cells[index]
            if any(map(str.strip, cells)):
                if not last_line.endswith(("\n", "\r")) and len(cells) < min(widths, default=0):
                    raise InputError("the last row is short; the file seems cut off", path, f"line {line}")
                if len(cells) > max(widths, default=0):
                    widths.clear()  # the earlier rows were a title
                widths.add(len(cells))
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"cannot read this row ({error}); check its quotation marks"
        raise InputError(cause, path, f"line {line}") from None


def _sample_rows(lines: list[tuple[int, str]], delimiter: str, padded: bool = False) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):  # the sample may end inside a cell
        parsed = _parse_rows(lines, "", delimiter, delimiter != "\t", set() if padded else None)
        rows.extend(islice(parsed, _SAMPLE_ROWS))
    return rows


def _count_regular_rows(lines: list[tuple[int, str]], delimiter: str) -> int:
    widths = Counter(len(cells) for _, cells in _sample_rows(lines, delimiter, padded=True) if len(cells) > 1)
    return max(widths.values(), default=0)


def _is_padded(rows: list[Row]) -> bool:
    """Return whether a space follows each delimiter. If not, leading spaces are part of the text."""
    tails = [cells[1:] for _, cells in _skip_title(rows) if _count_cells(cells) > 1]
    padded = [all(cell.startswith(" ") for cell in cells if cell) for cells in tails]
    return bool(padded) and (padded[0] or 2 * sum(padded) > len(padded))


def _find_aligned_columns(lines: list[tuple[int, str]], rows: list[Row], delimiter: str) -> set[int]:
    """Return the columns, after the first, whose cells start at one offset or follow a wide header gap."""
    texts = dict(lines)
    header, *body = (_match_cells(texts[number], delimiter) for number, _ in _skip_title(rows))
    return {
        index
        for index, name in enumerate(header[1:], 1)
        if len(name["spaces"]) > 1
        or all(row[index].end("spaces") == name.end("spaces") for row in body if index < len(row))
    }


def _match_cells(line: str, delimiter: str) -> list[re.Match[str]]:
    cell = rf'(?:^|[{delimiter}])(?P<spaces> *)(?P<quoted>"(?:[^"]|"")*+")?[^{delimiter}]*'
    return list(re.finditer(cell, line))


def _is_quoted_tsv(path: FilePath, sample: list[Row]) -> bool:
    """Many programs write TSV without quoting, so a quotation mark may be part of the text."""
    # Line breaks in cells make the sampled rows narrower than the header.
    width = max([_estimate_width(sample), *(_count_cells(cells) for _, cells in sample[:1])])
    has_quoted_header = any(all(cell[:1] == '"' for cell in cells) for _, cells in sample[:1])
    row_lines: list[str] = []
    quote_count = 0
    for _, line in stream_lines(path):
        if not row_lines and '"' not in line:
            continue
        row_lines.append(line)
        quote_count += line.count('"')
        if quote_count % 2 == 0:
            merges_rows = sum(part.count("\t") >= width - 1 for part in row_lines) > 1
            if (merges_rows and not has_quoted_header) or not _QUOTED_TSV_ROW.fullmatch("".join(row_lines)):
                return False
            row_lines = []
        elif len(row_lines) > _SAMPLE_LINES and line.count("\t") >= width - 1:
            return False
    return not row_lines


def _skip_title(rows: list[Row]) -> list[Row]:
    width = _estimate_width(rows)
    return list(dropwhile(lambda row: 2 * _count_cells(row[1]) <= width, rows))


def _estimate_width(rows: list[Row]) -> int:
    counts = Counter(_count_cells(cells) for _, cells in rows)
    return max(counts, key=lambda width: (width > 1, counts[width], width), default=0)


def _count_cells(cells: list[str]) -> int:
    """Count a row's cells, without the empty ones that a spreadsheet appends."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)
