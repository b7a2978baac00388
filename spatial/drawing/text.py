"""Draws a prediction in plain text."""

import itertools

import numpy as np

from spatial.data.tasks import HEADINGS, WALL, Cell, Task
from spatial.drawing.path import greedy_path
from spatial.envs.world import MOVES
from spatial.prediction import Prediction

ARROWS: dict[object, str] = dict(zip((*MOVES, *HEADINGS), 2 * "^v<>", strict=True))
"""For each move and each heading. They are also the names of Matplotlib's markers."""


def format_prediction(task: Task, prediction: Prediction, start: Cell | None = None) -> str:
    """Returns the map with its objects, then the value map with the path. See `greedy_path`."""
    path = greedy_path(task, prediction, start)
    marks = {a: ARROWS[*np.sign(np.subtract(b, a))] for a, b in itertools.pairwise(path)}
    marks[prediction.goal] = "*"

    world, walls = name_cells(task), task.walls
    values = [
        [WALL if walls[r, c] else f"{v:.2f}{marks.get((r, c), ' ')}" for c, v in enumerate(row)]
        for r, row in enumerate(prediction.values)
    ]
    width = max(len(cell) for row in world + values for cell in row)
    via, heading, *_ = prediction.route or ((), None)
    cells = [f"row {row}, column {column}" for row, column in (*via, prediction.goal)]
    goals = ", and then ".join(cells) + (f", facing {heading}" if heading else "")
    likeliest = "\n".join(
        f"{probability:6.1%}  row {row}, column {column}"
        for (row, column), probability in prediction.top_goals()
    )
    return "\n\n".join(
        [
            task.instruction,
            f"Map (. grass, ~ water{', # wall' * bool(walls.any())})\n" + format_grid(world, width),
            "Values (^ v < > greedy path, * predicted goal)\n" + format_grid(values, width),
            f"Predicted goal: {goals}",
            *([f"Likeliest goals\n{likeliest}"] if likeliest else []),
        ]
    )


def name_objects(task: Task, most: int | None = None) -> list[tuple[str, int, int]]:
    """Returns each object's name, after its first `most` attributes, with its row and column."""
    named = []
    for name, row, column, *more in task.objects:
        attributes = [str(value) for each in more for value in each.values()]
        named.append((" ".join([*attributes[:most], name]), row, column))
    return named


def name_cells(task: Task) -> list[list[str]]:
    """Returns the names of each cell's objects, or else the mark of its terrain."""
    names: dict[Cell, list[str]] = {}
    for name, row, column in name_objects(task, most=1):
        names.setdefault((row, column), []).append(name)
    return [
        ["+".join(names.get((r, c), [ground])) for c, ground in enumerate(row)]
        for r, row in enumerate(task.terrain)
    ]


def format_grid(cells: list[list[str]], width: int) -> str:
    """Returns the cells in columns of that `width`, with the rows and the columns numbered."""
    header = ("", [str(column) for column in range(len(cells[0]))])
    return "\n".join(
        f"{label:>2} {' '.join(cell.center(width) for cell in row)}".rstrip()
        for label, row in [header, *enumerate(cells)]
    )
