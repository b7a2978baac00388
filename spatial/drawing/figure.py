"""Draws a task beside its predicted value map, with the greedy path on both."""

import textwrap
from collections import defaultdict

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from spatial.agent import Prediction
from spatial.drawing.path import greedy_path
from spatial.tasks import Cell, Task

_TERRAIN = ListedColormap(["#dcedc8", "#90caf9"])
_PATH, _PREDICTED, _TRUE = "#ff7043", "#c62828", "#212121"
_MAP_POINTS = 300  # About how wide a panel is, which sets the size of the objects' names.


def draw_prediction(task: Task, prediction: Prediction, start: Cell | None = None) -> Figure:
    """Returns a figure of the map with its objects, and of the value map. See `greedy_path`."""
    path = greedy_path(task, prediction, start)
    figure = Figure(figsize=(10.5, 5.6), layout="compressed")
    world_axes, value_axes = figure.subplots(1, 2)
    figure.suptitle(textwrap.fill(task.instruction, 100), parse_math=False)

    world_axes.set_title("Map")
    world_axes.imshow(task.water, cmap=_TERRAIN, vmin=0, vmax=1)
    _name_objects(world_axes, task)
    value_axes.set_title("Predicted values")
    figure.colorbar(value_axes.imshow(prediction.values, cmap="viridis"), ax=value_axes)

    for axes in (world_axes, value_axes):
        _rule_grid(axes, task)
        legend = [
            _trace(axes, path),
            _box(axes, prediction.goal, 0.96, _PREDICTED, "-", "predicted goal"),
        ]
        if task.goal is not None:
            legend.append(_box(axes, task.goal, 0.8, _TRUE, "--", "true goal"))
    figure.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _name_objects(axes: Axes, task: Task) -> None:
    names = defaultdict(list)
    for name, row, column in task.objects:
        names[row, column].append(name)
    for (row, column), here in names.items():
        axes.text(
            column,
            row,
            "\n".join(here),
            ha="center",
            va="center",
            fontsize=min(12, 0.24 * _MAP_POINTS / max(task.shape)),
            parse_math=False,
            path_effects=[patheffects.withStroke(linewidth=2, foreground="white")],
        )


def _rule_grid(axes: Axes, task: Task) -> None:
    for axis, cells in zip((axes.yaxis, axes.xaxis), task.shape, strict=True):
        axis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))
        axis.set_ticks(np.arange(cells + 1) - 0.5, minor=True)
    axes.set_axisbelow(True)
    axes.grid(which="minor", color="white", linewidth=0.5, alpha=0.6)
    axes.tick_params(which="both", length=0)


def _trace(axes: Axes, path: list[Cell]) -> Line2D:
    rows, columns = zip(*path, strict=True)
    (line,) = axes.plot(
        columns, rows, "o-", color=_PATH, markevery=[0], label="greedy path, from the dot"
    )
    return line


def _box(axes: Axes, cell: Cell, side: float, color: str, style: str, label: str) -> Rectangle:
    corner = (cell[1] - side / 2, cell[0] - side / 2)
    box = Rectangle(corner, side, side, fill=False, ec=color, ls=style, lw=2, label=label, zorder=2)
    axes.add_patch(box)
    return box
