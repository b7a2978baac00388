"""The path that a drawing shows."""

import jax
import jax.numpy as jnp
import numpy as np

from spatial.data.tasks import Cell, Task
from spatial.envs.episodes import rollout
from spatial.envs.world import make_world
from spatial.errors import require
from spatial.evaluation.metrics import greedy_arrivals
from spatial.prediction import Prediction

_rollout = jax.jit(rollout, static_argnames=("max_steps", "revisit"))
_greedy_arrivals = jax.jit(greedy_arrivals)


def greedy_path(task: Task, prediction: Prediction, start: Cell | None = None) -> list[Cell]:
    """Returns the cells that greedy moves visit, up to the predicted goal or the first repeat.

    No move slips. The path begins at `start`, or else at the task's agent, or else at the
    furthest cell from which it gets to the predicted goal.
    """
    (height, width), goal, values = task.shape, prediction.goal, prediction.values
    world = make_world(jnp.array(task.water), jnp.array(goal), jnp.array(~task.walls))
    if (start := start or task.agent) is None:
        arriving = np.argwhere(_greedy_arrivals(world, values))
        start = tuple(arriving[np.abs(arriving - goal).sum(axis=1).argmax()])
    require(
        0 <= start[0] < height and 0 <= start[1] < width,
        f"{task.label}: the start {list(start)} is outside the {height}x{width} map. "
        "Rows and columns count from 0.",
    )
    require(not task.walls[*start], f"{task.label}: the start {list(start)} is on a wall.")
    walk = _rollout(world, values, jnp.array(start), max_steps=height * width, revisit=True)
    return list(dict.fromkeys((r, c) for r, c in walk.cells.tolist()[: int(walk.length)]))
