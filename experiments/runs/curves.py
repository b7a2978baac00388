"""Draws a run's metrics against its steps, for its tracker and its report."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")

History = Sequence[Mapping[str, float]]


def curves(history: History) -> Figure | None:
    """Draws each metric that was logged at more than one step."""
    names = dict.fromkeys(name for row in history for name in row if name != "step")
    drawn = [name for name in names if sum(name in row for row in history) > 1]
    if not drawn:
        return None
    figure, each = panels(drawn, columns=3 if len(drawn) % 3 == 0 else min(4, len(drawn)))
    for name, axes in zip(drawn, each, strict=True):
        values = draw_metric(axes, history, name, color=COLOURS[name.startswith("validation.")])
        if name.endswith("loss") and is_wide(values):
            axes.set_yscale("log")
    return figure


def panels(
    titles: Sequence[str], columns: int, size: tuple[float, float] = (2.9, 2.2)
) -> tuple[Figure, list[Axes]]:
    """Returns a figure with a titled panel of `size` inches for each title."""
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    each = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for title, axes in zip(titles, each, strict=True):
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.tick_params(which="both", labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, each


def draw_metric(axes: Axes, history: History, name: str, **style: Any) -> list[float]:
    """Draws one metric's curve, and returns its values."""
    rows = [row for row in history if name in row]
    values = [row[name] for row in rows]
    axes.plot([row["step"] for row in rows], values, marker="." if len(rows) < 20 else "", **style)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlabel("step", fontsize=8)
    return values


def is_wide(values: Sequence[float]) -> bool:
    """Returns whether they need a logarithmic axis."""
    return min(values) > 0 and max(values) >= 10 * min(values)
