"""Values and tables as plain text."""

from collections.abc import Sequence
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
