"""Tasks behind Gymnasium's interface. Importing this registers `groundlab/Instructions-v0`."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from spatial.data.files import read_tasks
from spatial.data.generated import generate_tasks
from spatial.data.tasks import Task
from spatial.drawing.frames import draw_frame, format_frame
from spatial.envs.instructed import InstructedWorlds, Place
from spatial.envs.world import MAX_STEPS, MOVES, Env
from spatial.errors import needing_extra, require
from spatial.text.vocabulary import Vocabulary

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces

__all__ = ["GymnasiumEnv"]

_RENDERERS = {"ansi": format_frame, "rgb_array": draw_frame}


class GymnasiumEnv(gymnasium.Env):
    """Each episode is on a random task. `InstructedWorlds` describes the observations.

    An action is an index into `MOVES`. A goal terminates the episode, and the `max_episode_steps`
    of `gymnasium.make` truncates it. `info` has the `task`'s index and its `instruction`.

    Args:
        tasks: Or the path of a task file. The default is 100 generated tasks.
        env: The rewards and the dynamics. The default is a `GridWorld`.
        vocabulary: Give the training tasks' to an environment of held-out ones.
        render_mode: `ansi` or `rgb_array`.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": [*_RENDERERS], "render_fps": 4}

    def __init__(
        self,
        tasks: Sequence[Task] | str | os.PathLike[str] | None = None,
        env: Env | None = None,
        vocabulary: Vocabulary | None = None,
        render_mode: str | None = None,
    ) -> None:
        require(render_mode in (None, *_RENDERERS), "render_mode must be ansi or rgb_array.")
        tasks = generate_tasks(seed=0, maps=10) if tasks is None else tasks
        tasks = read_tasks(tasks) if isinstance(tasks, str | os.PathLike) else tasks
        self.worlds = worlds = InstructedWorlds(tasks, env, vocabulary)
        self.render_mode, self.action_space = render_mode, spaces.Discrete(len(MOVES))
        token_counts = [worlds.vocabulary.token_count] * worlds.tokens.shape[1]
        self.observation_space = spaces.Dict(
            map=spaces.Box(0, worlds.highest_code, worlds.maps.shape[1:], np.uint8),
            agent=spaces.Box(0, 1, worlds.maps.shape[1:3], np.uint8),
            tokens=spaces.MultiDiscrete(token_counts, np.int32),
        )

        def step(seed: Any, place: Place, move: Any) -> Any:
            cell, reward, terminal = worlds.step(jax.random.key(seed), place, move)
            return place._replace(cell=cell), reward, terminal

        self._reset = jax.jit(lambda seed, task: worlds.reset(jax.random.key(seed), task))
        self._step, self._observe = jax.jit(step), jax.jit(worlds.observe)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Starts an episode, on the task whose index is `options["task"]` if that is given."""
        super().reset(seed=seed)
        task, count = (options or {}).get("task"), len(self.worlds.tasks)
        require(task is None or task in range(count), f"task must be from 0 to {count - 1}.")
        self._place = self._reset(self._seed(), task)
        return self._observation(), self._info()

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        require(int(action) in range(len(MOVES)), f"The action is {action}. Give 0, 1, 2 or 3.")
        self._place, reward, terminal = self._step(self._seed(), self._place, int(action))
        return self._observation(), float(reward), bool(terminal), False, self._info()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        task, cell = self.worlds.tasks[int(self._place.task)], tuple(self._place.cell.tolist())
        return _RENDERERS[self.render_mode](task, cell)

    def _seed(self) -> np.uint32:
        return self.np_random.integers(2**32, dtype=np.uint32)

    def _observation(self) -> dict[str, np.ndarray]:
        return jax.tree.map(np.array, self._observe(self._place))

    def _info(self) -> dict[str, Any]:
        task = int(self._place.task)
        return {"task": task, "instruction": self.worlds.tasks[task].instruction}


gymnasium.register(
    "groundlab/Instructions-v0", f"{__name__}:GymnasiumEnv", max_episode_steps=MAX_STEPS
)
