"""Values and tables as plain text."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate


def format_value(value: Any) -> str:
    """Returns a short form of a JSON value."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(format_value, value))})"
    return "-" if value is None else str(value)


def format_table(rows: Sequence[Sequence[Any]]) -> str:
    """Returns `rows` in aligned columns."""
    cells = [[format_value(value) for value in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True)


def format_csv(
    records: Sequence[Mapping[str, Any]], header: Sequence[str] = (), delimiter: str = ","
) -> str:
    """Returns a row for each record. By default there is a column for every key."""
    text, names = (
        io.StringIO(),
        header or [*dict.fromkeys(key for record in records for key in record)],
    )
    writer = csv.DictWriter(text, names, extrasaction="ignore", delimiter=delimiter)
    writer.writerow({name: _as_cell(name) for name in names})
    writer.writerows(
        {name: _as_cell(value) for name, value in record.items()} for record in records
    )
    return text.getvalue()


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
