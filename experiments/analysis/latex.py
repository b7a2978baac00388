"""A comparison as one booktabs table, for a paper."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

_COLUMNS = 3  # By default. With their intervals, more would not fit a page.
_DECIMALS = 3
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*`"}  # After `\\` or `!`, these mean something else.
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def format_latex(comparison: Mapping[str, Any]) -> str:
    """Returns a `tabular` with a row for each setting, after a comment on what it shows."""
    settings = comparison["settings"]
    usual = [*dict.fromkeys([comparison["metric"], *settings[0]["metrics"]])][:_COLUMNS]
    header, columns = [""], [[_escape(each["name"]) for each in settings]]
    for metric in comparison["columns"] or usual:
        figures = [each["metrics"].get(metric, {}) for each in settings]
        arrow = "up" if figures[0].get("maximize") else "down"
        header.append(f"{_escape(re.sub('[._]', ' ', metric))} $\\{arrow}arrow$")
        columns.append(_cells(figures))
    table = tabulate(zip(*columns, strict=True), header, "latex_raw", disable_numparse=True)
    for rule in ("top", "mid", "bottom"):
        table = table.replace("\\hline", f"\\{rule}rule", 1)
    table = table.replace(f"{{{'l' * len(header)}}}", f"{{@{{}}l{'r' * len(columns[1:])}@{{}}}}", 1)
    examples = _one_line(comparison.get("split") or comparison["input"])
    return f"% Means and 95% intervals on {examples}. It needs the booktabs package.\n{table}\n"


def _cells(figures: Sequence[Mapping[str, Any]]) -> list[str]:
    """Gives every number the same decimals. Means that then look the best are bold."""
    means = [each["mean"] for each in figures if each.get("mean") is not None]
    largest = max(map(abs, means), default=0) or 1
    decimals = max(_DECIMALS, 1 - math.floor(math.log10(largest)))

    def number(value: float) -> str:
        return f"{round(value, decimals) + 0:.{decimals}f}".replace("-", "$-$")

    def cell(figure: Mapping[str, Any]) -> str:
        if figure.get("mean") is None:
            return "--"
        mean, best = number(figure["mean"]), number((max if figure["maximize"] else min)(means))
        ends = ", ".join(map(number, figure["interval"] or ()))
        return (f"\\textbf{{{mean}}}" if mean == best else mean) + (
            f" {{\\scriptsize ({ends})}}" if ends else ""
        )

    return [*map(cell, figures)]


def _escape(text: str) -> str:
    """Also keeps two hyphens from becoming a dash."""
    return _one_line(text).translate(_ESCAPES).replace("--", "-{}-")


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
