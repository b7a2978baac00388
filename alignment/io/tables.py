"""The rows of a delimited text file, an Excel workbook or a Parquet file, under their header.

Table libraries lose records quietly here. Where a row has a cell too many, pandas makes the first
column an index; it renames a repeated header; polars names no line in its errors; and both take a
title for the header. calamine gives a formula with no stored result as a blank, and hides the
number format that tells a typed 12:34 from 12:34:00.
"""

import csv
import datetime
import decimal
import io
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from alignment.corpus.attributes import normalize
from alignment.errors import InputError, import_extra, require
from alignment.io.columns import Columns, Kind
from alignment.io.livetext import live_text_rows
from alignment.io.nesting import flatten
from alignment.io.sources import File, Row

_DELIMITERS = "\t;,|"
_TITLE_LINES = 50  # The most that may come above the header.
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SPELLED = (datetime.date, datetime.time, decimal.Decimal)

_Line = tuple[str, Sequence[Any]]  # Where it is, and its cells.


class _Formula(str):
    """One that no spreadsheet has worked out, and that would otherwise be read as a blank."""


def delimited_rows(text: str, path: File, columns: Columns) -> list[Row]:
    """Reads CSV with any of the usual delimiters: the one that makes a header of some line."""
    lines = text.split("\n")
    tried = itertools.product(enumerate(lines[:_TITLE_LINES]), _DELIMITERS)
    splits = [(at, mark, [c.strip(' "') for c in line.split(mark)]) for (at, line), mark in tried]
    headers = [cells for _, _, cells in splits]
    if (found := columns.find_header(headers)) is None:
        if columns.kind.needed and (rows := live_text_rows(text, path)):
            return rows
        if (found := columns.find_header(headers, timed=False)) is None:
            raise columns.no_header(path, headers)
    at, mark, cells = splits[found]
    is_spaced = lines[at].count(f"{mark} ") == len(cells) - 1
    try:
        return _under_header([*_split(lines, at, path, mark, is_spaced, quoted=True)])
    except InputError:
        if mark != "\t":  # Between tabs, a quotation mark is often just that.
            raise
        return _under_header([*_split(lines, at, path, mark, is_spaced, quoted=False)])


def parquet_rows(contents: bytes, path: File, kind: Kind) -> list[Row]:
    """Reads a Parquet table, with the `parquet` extra."""
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    try:  # Given a Python file, Arrow's threads can abort the interpreter as it exits.
        table = parquet.ParquetFile(arrow.BufferReader(contents)).read(use_threads=False)
        # Python's times stop at microseconds.
        times = {"timestamp": arrow.timestamp, "duration": arrow.duration, "time64": arrow.time64}
        columns = {
            name: column.cast(times[found[1]]("us"), safe=False)
            if (found := re.match(r"(\w+)\[ns", str(column.type)))
            else column
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        }
        records = [flatten(record, kind) for record in arrow.table(columns).to_pylist()]
        records = [{key: _plain(value) for key, value in each.items()} for each in records]
    except (OSError, ValueError, OverflowError, arrow.ArrowException) as error:
        raise InputError(f"{path}: not a whole Parquet file ({error}). Save it again.") from None
    return [Row(record, f"{path}, row {at}") for at, record in enumerate(records, start=1)]


def excel_rows(contents: bytes, path: File, columns: Columns) -> list[Row]:
    """Reads the one sheet that has a header, or else the one that is named for its records."""
    sheets = _sheets(contents, path)
    tables: dict[str, list[_Line]] = {}
    for timed, (name, lines) in itertools.product((True, False), sheets.items()):
        at = columns.find_header([cells for _, cells in lines[:_TITLE_LINES]], timed)
        has_timed = not timed and any(columns.is_header(each[0][1]) for each in tables.values())
        if at is not None and not has_timed:
            tables[name] = lines[at:]
    if not tables:
        first_lines = (line for lines in sheets.values() for line in lines[:_TITLE_LINES])
        raise columns.no_header(path, [cells for _, cells in first_lines])
    named = [name for name in tables if normalize(name) in columns.kind.lists] or [*tables]
    require(
        len(named) == 1,
        f"{path}: the sheets {', '.join(named)} could each hold the {columns.kind.lists[0]}. "
        f'Name the right one "{columns.kind.lists[0]}".',
    )
    for origin, cells in tables[named[0]]:
        if formulas := [cell for cell in cells if isinstance(cell, _Formula)]:
            raise InputError(
                f"{origin}: '{formulas[0]}' is a formula with no stored result. "
                "Make it text, or open and save the workbook."
            )
    return _under_header(tables[named[0]])


def _split(
    lines: Sequence[str], first: int, path: File, mark: str, is_spaced: bool, quoted: bool
) -> Iterator[_Line]:
    reader = csv.reader(
        (f"{line}\n" for line in lines[first:]),
        delimiter=mark,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=is_spaced,
        strict=True,
    )
    origin = f"{path}, line {first + 1}"
    try:
        for cells in reader:
            yield origin, cells
            origin = f"{path}, line {first + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(
            f'{origin}: a quoted cell is not closed properly ({error}). Inside one, write " as "".'
        ) from None


def _under_header(lines: Iterable[_Line]) -> list[Row]:
    (first, header), *body = lines
    names = [str(cell).strip() or f"column {index + 1}" for index, cell in enumerate(header)]
    repeated = max(names, key=names.count)
    require(
        names.count(repeated) == 1, f"{first}: two columns are called {repeated!r}. Rename one."
    )
    width = max(index + 1 for index, cell in enumerate(header) if str(cell).strip())
    rows = []
    for origin, cells in body:
        filled = [index for index, cell in enumerate(cells) if str(cell).strip()]
        if not filled or cells == header:  # Files that were joined repeat their header.
            continue
        require(
            filled[-1] < width,
            f"{origin}: it has {filled[-1] + 1} cells, and the header has {width}. "
            "Put quotes around a cell that holds the delimiter, or name every column.",
        )
        require(
            not _TOTAL.fullmatch(str(cells[0]).strip()),
            f"{origin}: this is a row of totals, not a record. Delete it.",
        )
        rows.append(Row(dict(zip(names[:width], cells, strict=False)), origin))
    return rows


def _sheets(contents: bytes, path: File) -> dict[str, list[_Line]]:
    import openpyxl  # noqa: PLC0415  It is slow to import.

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
            book = written = openpyxl.load_workbook(io.BytesIO(contents))
            if any(cell.data_type == "f" for sheet in written for row in sheet for cell in row):
                book = openpyxl.load_workbook(io.BytesIO(contents), data_only=True)  # The results.
    except Exception as error:  # openpyxl lets the errors of zip and XML through.
        raise InputError(
            f"{path}: not an Excel workbook that can be read ({error}). Save it as .xlsx or CSV."
        ) from None
    sheets: dict[str, list[_Line]] = {}
    for sheet in book.worksheets:
        cells = [[*map(_stored, *row)] for row in zip(sheet, written[sheet.title], strict=True)]
        for column, top, _, bottom in (merged.bounds for merged in sheet.merged_cells):
            for row in cells[top:bottom]:
                row[column - 1] = cells[top - 1][column - 1]
        rows = zip(*map(_with_clocks, zip(*cells, strict=True), sheet.columns), strict=True)
        sheets[sheet.title] = [
            (f"{path}, sheet {sheet.title}, row {at}", row) for at, row in enumerate(rows, start=1)
        ]
    return sheets


def _stored(cell: Any, written: Any) -> Any:
    value = cell.value
    if written.data_type == "f" and value is None and cell.data_type != "str":  # Not empty text.
        return _Formula(written.value)
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, str):  # Excel escapes control characters, as in _x000D_.
        value = re.sub(r"_x(00[0-9A-Fa-f]{2})_", lambda code: chr(int(code[1], 16)), value)
        return re.sub(r"\r\n?", "\n", value)
    return "" if value is None else str(value) if isinstance(value, datetime.date) else value


def _with_clocks(column: Sequence[Any], cells: Sequence[Any]) -> Iterator[Any]:
    """Excel takes a typed 12:34 for hours and minutes. Those shown so have no seconds to hide."""
    shown = [(v, "s" in c.number_format.lower()) for v, c in zip(column, cells, strict=True)]
    hides_seconds = any(getattr(v, "seconds", 0) % 60 for v, shows in shown if not shows)
    for value, shows_seconds in shown:
        if isinstance(value, datetime.timedelta):
            minutes, seconds = divmod(abs(value).total_seconds(), 60)
            short = f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}"
            yield f"{short}:{seconds:06.3f}" if shows_seconds or hides_seconds else short
        else:
            yield value


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, list | bytes):
        return value.decode() if isinstance(value, bytes) else [*map(_plain, value)]
    return None if value != value else str(value) if isinstance(value, _SPELLED) else value
