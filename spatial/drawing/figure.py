"""Draws a task beside its predicted value map, with the greedy path on both."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from spatial.data.tasks import HEADINGS, Cell, Task
from spatial.drawing.mentions import Mention, draw_mentions
from spatial.drawing.path import greedy_path
from spatial.drawing.text import ARROWS, name_objects
from spatial.envs.world import MOVES
from spatial.prediction import Prediction

_WALL = "#757575"
_TERRAIN = ListedColormap(["#dcedc8", "#90caf9", _WALL])
PATH_COLOR = "#ff7043"
_PREDICTED, _TRUE, _AGENT = "#c62828", "#212121", "#ffcc80"
_WIDTH = 10.5
_LINE_LETTERS = 6  # A longer word of an object's name is cut in two, so that it fits its cell.
_NOTABLE = 0.05  # A goal that is less likely goes unmarked.


def draw_prediction(
    task: Task,
    prediction: Prediction,
    start: Cell | None = None,
    mentions: Sequence[Mention] = (),
    width: float = _WIDTH,
) -> Figure:
    """Returns a figure of the map with its objects and any `mentions`, and of the value map.

    It is `width` inches wide. For `start`, see `greedy_path`.
    """
    path, scale = greedy_path(task, prediction, start), width / _WIDTH
    height = 4.5 * scale + 1.1 + (0.22 * max(len(mentions) - 1, 2) if mentions else 0)
    figure = Figure(figsize=(width, height), layout="compressed")
    world_axes, value_axes = figure.subplots(1, 2)
    figure.suptitle(textwrap.fill(task.instruction, round(100 * scale)), parse_math=False)

    world_axes.set_title("Map")
    draw_map(world_axes, task, points=300 * scale)
    _box(world_axes, prediction.goal, 0.96, _PREDICTED, "-", "predicted goal")
    if prediction.route:
        _mark_route(world_axes, prediction.goal, *prediction.route[:2], 0.96, _PREDICTED, "-")
    value_axes.set_title("Predicted values")
    image = draw_values(value_axes, task, prediction.values, predicted=prediction.goal)
    figure.colorbar(image, ax=value_axes)
    for (row, column), probability in prediction.top_goals():
        if probability >= _NOTABLE:
            backing = {"color": "white", "alpha": 0.8, "pad": 1}
            value_axes.text(
                column, row, f"{probability:.0%}", ha="center", va="center", size=7, bbox=backing
            )

    for axes in (world_axes, value_axes):
        _rule_grid(axes, task)
        line = _trace(axes, path)
    marks = [line, *(patch for patch in world_axes.patches if patch.get_label())]
    if keys := draw_mentions(world_axes, mentions):  # They get a column of their own.
        blank, rows = Line2D([], [], ls="", label=" "), max(len(marks), len(keys))
        marks = [each for column in (marks, keys) for each in [*column, *[blank] * rows][:rows]]
    legend = figure.legend(
        handles=marks, loc="outside lower center", ncols=2 if keys else 4, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def draw_map(axes: Axes, task: Task, points: float) -> None:
    """Draws the terrain, a named tile for each object, and the goal, about `points` wide."""
    axes.imshow(task.water + 2 * task.walls, cmap=_TERRAIN, vmin=0, vmax=2)
    lines: dict[Cell, list[str]] = defaultdict(list)
    for name, row, column in name_objects(task):
        lines[row, column] += [line for word in name.split() or [name] for line in _halves(word)]
    for (row, column), here in lines.items():
        axes.add_patch(Rectangle((column - 0.47, row - 0.47), 0.94, 0.94, fc="white", lw=0))
        letters = max(3, 2 * len(here), *map(len, here))
        size = min(12, 1.6 * points / max(task.shape) / letters)
        text = "\n".join(here)
        axes.text(column, row, text, ha="center", va="center", size=size, parse_math=False)
    if task.agent is not None:
        corner = (task.agent[1] - 0.47, task.agent[0] - 0.47)
        axes.add_patch(Rectangle(corner, 0.94, 0.94, fc=_AGENT, lw=0, label="what moves"))
        _mark_route(axes, task.agent, (), task.agent_heading, 0.96, PATH_COLOR, "-")
    _mark_goal(axes, task)


def draw_values(
    axes: Axes,
    task: Task,
    values: Float[np.ndarray, "H W"],
    limits: tuple[float, float] | None = None,
    predicted: Cell | None = None,
) -> AxesImage:
    """Draws a value map, with the goal and the `predicted` one, which is by default its highest.

    `limits` fixes the colour scale.
    """
    shown = np.ma.masked_array(values, task.walls)
    image = axes.imshow(shown, cmap=colormaps["viridis"].with_extremes(bad=_WALL), clim=limits)
    highest = divmod(int(shown.argmax()), values.shape[1])
    _box(axes, predicted or highest, 0.96, _PREDICTED, "-", "predicted goal")
    _mark_goal(axes, task)
    return image


def _halves(word: str) -> list[str]:
    middle = (len(word) + 1) // 2
    return [word] if len(word) <= _LINE_LETTERS else [word[:middle], word[middle:]]


def _mark_goal(axes: Axes, task: Task) -> None:
    for index, cell in enumerate(task.goal_cells):
        _box(axes, cell, 0.8, _TRUE, "--", "" if index else "true goal")
        _mark_route(axes, cell, task.via or (), task.goal_heading, 0.8, _TRUE, "--")


def _mark_route(
    axes: Axes,
    goal: Cell,
    via: Sequence[Cell],
    heading: str | None,
    side: float,
    color: str,
    style: str,
) -> None:
    """Boxes each cell on the way, and draws an arrowhead on the side that the heading faces."""
    for cell in via:
        _box(axes, cell, side, color, style, "")
    if heading:
        row, column = np.add(goal, np.multiply(MOVES[HEADINGS.index(heading)], side - 0.25))
        axes.plot(
            column, row, ARROWS[heading], color=color, ms=5, zorder=3, scalex=False, scaley=False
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
        columns, rows, "o-", color=PATH_COLOR, markevery=[0], label="greedy path, from the dot"
    )
    return line


def _box(axes: Axes, cell: Cell, side: float, color: str, style: str, label: str) -> None:
    corner = (cell[1] - side / 2, cell[0] - side / 2)
    axes.add_patch(
        Rectangle(corner, side, side, fill=False, ec=color, ls=style, lw=1.5, label=label, zorder=2)
    )
