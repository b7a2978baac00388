"""One moment of an episode: the instruction, the map and the agent."""

import textwrap

import numpy as np
from jaxtyping import UInt8
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from spatial.data.tasks import Cell, Task
from spatial.drawing.figure import PATH_COLOR, draw_map
from spatial.drawing.text import ARROWS, format_grid, name_cells


def draw_frame(task: Task, agent: Cell, heading: str | None = None) -> UInt8[np.ndarray, "H W 3"]:
    """Returns an image, of one size for every task."""
    canvas = FigureCanvasAgg(figure := Figure(figsize=(4.8, 5.28), dpi=100))
    axes = figure.add_axes((0.02, 0.02, 0.96, 0.87), xticks=[], yticks=[])
    figure.suptitle(textwrap.fill(task.instruction, 60, max_lines=2), size=10, parse_math=False)
    draw_map(axes, task, points=295)
    marker, size = ARROWS.get(heading, "o"), 200 / max(task.shape)
    axes.plot(agent[1], agent[0], marker, color=PATH_COLOR, markersize=size, alpha=0.8)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def format_frame(task: Task, agent: Cell, heading: str | None = None) -> str:
    """Returns text, with `@` for the agent, or an arrow if it has a heading."""
    cells = name_cells(task)
    cells[agent[0]][agent[1]] = ARROWS.get(heading, "@")
    width = max(len(cell) for row in name_cells(task) for cell in row)
    return f"{task.instruction}\n{format_grid(cells, width)}"
