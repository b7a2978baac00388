"""Draws a run's metrics against its steps, and a setting's over its seeds."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spatial.learning.norms import is_norm

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")

_DASHES = ("-", "--", "-.", ":")
_STYLES = math.lcm(len(COLOURS), len(_DASHES))
_MARKED = 20  # A line of fewer points marks each.

History = Sequence[Mapping[str, float]]


def curves(history: History) -> Figure | None:
    """Draws each metric that was logged at more than one step. A norm has its modules' too."""
    names = dict.fromkeys(name for row in history for name in row if name != "step")
    logged = [name for name in names if sum(name in row for row in history) > 1]
    drawn = [name for name in logged if not _is_of_module(name)]
    if not drawn:
        return None
    figure, each = panels(drawn, columns=3 if len(drawn) % 3 == 0 else min(4, len(drawn)))
    for name, axes in zip(drawn, each, strict=True):
        modules = [other for other in logged if other.startswith(f"{name}.") and other not in drawn]
        colour = "black" if modules else COLOURS[name.startswith("validation.")]
        values = draw_metric(axes, history, name, color=colour)
        for number, module in enumerate(modules):
            label = module.removeprefix(f"{name}.")
            values += draw_metric(axes, history, module, label=label, lw=0.8, **style_of(number))
        if name.endswith("param_norm") and 0 < len(modules) <= _STYLES:
            entries = axes.get_legend_handles_labels()
            figure.legend(*entries, loc="outside lower center", ncols=8, frameon=False)
        if name.endswith(("loss", "_norm")) and is_wide([value for value in values if value]):
            axes.set_yscale("log")
    return figure


def style_of(number: int) -> dict[str, Any]:
    """Returns the look of the nth line. The first few differ in print without colour too."""
    dashes = _DASHES[(number + number // _STYLES) % len(_DASHES)]
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": dashes}


def by_step(seeds: Iterable[History], name: str) -> dict[float, list[float]]:
    """Returns for each step the metric of every seed that has logged it there."""
    points = collections.defaultdict(list)
    for row in (row for history in seeds for row in history if name in row):
        points[row["step"]].append(row[name])
    return dict(points)


def draw_seeds(axes: Axes, points: Mapping[float, Sequence[float]], **style: Any) -> None:
    """Draws the seeds' mean at each point, in a band from the lowest of them to the highest."""
    places = sorted(points)
    mean, low, high = ([f(points[x]) for x in places] for f in (np.mean, np.min, np.max))
    draw_band(axes, places, mean, (low, high), **style)


def draw_band(axes: Axes, places: Sequence[float], middle: Any, ends: Any, **style: Any) -> None:
    """Draws a line within a band of its colour. A band of one point is a bar."""
    usual: dict[str, Any] = {"marker": "o" if len(places) < _MARKED else "", "ms": 2.5, "lw": 1.3}
    (line,) = axes.plot(places, middle, **usual | style)
    look: dict[str, Any] = {"color": line.get_color(), "zorder": line.get_zorder() - 1}
    if len(places) == 1:
        axes.vlines(places, *ends, alpha=0.5, **look)
    axes.fill_between(places, *ends, alpha=0.2, linewidth=0, **look)
    if axes.get_xscale() == "linear" and isinstance(axes.xaxis.get_major_locator(), MaxNLocator):
        axes.locator_params(axis="x", nbins=5, integer=all(x == int(x) for x in places))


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
    axes.plot(
        [row["step"] for row in rows], values, marker="." if len(rows) < _MARKED else "", **style
    )
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlabel("step", fontsize=8)
    return values


def is_wide(values: Sequence[float]) -> bool:
    """Returns whether they need a logarithmic axis."""
    return bool(values) and min(values) > 0 and max(values) >= 10 * min(values)


def _is_of_module(name: str) -> bool:
    return name.startswith("train.") and is_norm(name[len("train.") :]) and name.count(".") > 1
