"""The path that a drawing shows."""

import dataclasses
import itertools

import jax
import numpy as np

from spatial.data.encoding import encode_worlds
from spatial.data.tasks import Cell, Task
from spatial.envs.episodes import rollout
from spatial.envs.processes import has_heading
from spatial.errors import require
from spatial.evaluation.metrics import greedy_arrivals
from spatial.prediction import Prediction, Route

_rollout = jax.jit(rollout, static_argnames=("max_steps", "revisit"))
_greedy_arrivals = jax.jit(greedy_arrivals)


def greedy_path(task: Task, prediction: Prediction, start: Cell | None = None) -> list[Cell]:
    """Returns the cells that greedy moves visit, up to the predicted goal or a repeated state.

    No move slips. The path begins at `start`, or else at the task's agent, or else at the
    furthest cell from which it gets to the predicted goal. An unknown heading is taken as the best.
    """
    (height, width), goal = task.shape, prediction.goal
    via, heading, values, env = prediction.route or Route((), None, prediction.values)
    believed = dataclasses.replace(
        task, goal=goal, goals=None, via=via, goal_heading=heading, agent=None
    )
    stages = 1 if has_heading(env) else np.atleast_3d(values).shape[2]
    world = jax.tree.map(lambda x: np.asarray(x)[0], encode_worlds([believed], env, stages))
    if (start := start or task.agent) is None:
        arriving = np.argwhere((_greedy_arrivals(world, values) > 0) & world.starts)[:, :2]
        cells = [goal, *((row, column) for row, column in arriving.tolist())]
        start = cells[np.abs(np.subtract(cells, goal)).sum(axis=1).argmax()]
    require(
        0 <= start[0] < height and 0 <= start[1] < width,
        f"{task.label}: the start {list(start)} is outside the {height}x{width} map. "
        "Rows and columns count from 0.",
    )
    require(not task.walls[*start], f"{task.label}: the start {list(start)} is on a wall.")
    layer = [np.where(world.starts, values, -np.inf)[*start].argmax()] * (values.ndim - 2)
    walk = _rollout(world, values, np.array([*start, *layer]), max_steps=values.size, revisit=True)
    states = dict.fromkeys(map(tuple, walk.cells.tolist()[: int(walk.length)]))
    return [cell for cell, _ in itertools.groupby((row, column) for row, column, *_ in states)]
