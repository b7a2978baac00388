"""Tasks behind Gymnasium's interface. Importing this registers `groundlab/Instructions-v0`."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from spatial.data.files import read_tasks
from spatial.data.generated import generate_tasks
from spatial.data.tasks import HEADINGS, Task
from spatial.drawing.frames import draw_frame, format_frame
from spatial.envs.instructed import InstructedWorlds, Place, Sizes, count_actions, highest_code
from spatial.envs.processes import has_heading, layer_shape
from spatial.envs.world import MAX_STEPS, Env
from spatial.errors import needing_extra, require
from spatial.text.vocabulary import Vocabulary

with needing_extra("gymnasium"):
    import gymnasium
    from gymnasium import spaces

__all__ = ["GymnasiumEnv"]

_RENDERERS = {"ansi": format_frame, "rgb_array": draw_frame}


class GymnasiumEnv(gymnasium.Env):
    """Each episode is on a random task. `InstructedWorlds` describes the observations.

    An action indexes `MOVES`, or a `Process`'s own. A goal terminates the episode. `info` has the
    `task`'s index and its `instruction`.

    Args:
        tasks: Or the path of a task file. The default is 100 generated tasks.
        env: The rewards and the dynamics. The default is a `GridWorld`.
        vocabulary: Give the training tasks' to an environment of held-out ones.
        render_mode: `ansi` or `rgb_array`.
        max_steps: These truncate an episode. `gymnasium.make` has `max_episode_steps` instead.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": [*_RENDERERS], "render_fps": 4}
    _jax_process: ClassVar[int | None] = None  # The id of the one that first made an environment.

    def __init__(
        self,
        tasks: Sequence[Task] | str | os.PathLike[str] | None = None,
        env: Env | None = None,
        vocabulary: Vocabulary | None = None,
        render_mode: str | None = None,
        max_steps: int | None = MAX_STEPS,
    ) -> None:
        require(render_mode in (None, *_RENDERERS), "render_mode must be ansi or rgb_array.")
        tasks = generate_tasks(seed=0, maps=10) if tasks is None else tasks
        tasks = read_tasks(tasks) if isinstance(tasks, str | os.PathLike) else tasks
        vocabulary = vocabulary or Vocabulary.from_tasks(tasks)
        sizes, self.max_steps = Sizes.of(vocabulary), max_steps
        self.render_mode, self.action_space = render_mode, spaces.Discrete(count_actions(env))
        self.observation_space = spaces.Dict(
            map=spaces.Box(0, highest_code(vocabulary), sizes.map_shape, np.uint8),
            agent=spaces.Box(0, 1, sizes.map_shape[:2], np.uint8),
            tokens=spaces.MultiDiscrete([vocabulary.token_count] * sizes.words, np.int32),
        )
        for count in layer_shape(env, vocabulary.stages):
            self.observation_space["layer"] = spaces.Discrete(count)
        GymnasiumEnv._jax_process = GymnasiumEnv._jax_process or os.getpid()
        if self._jax_process != os.getpid():
            return  # `reset` says why. A vector env's parent would not hear of an error here.
        self.worlds = worlds = InstructedWorlds(tasks, env, vocabulary)

        def step(seed: Any, place: Place, move: Any) -> Any:
            cell, reward, terminal = worlds.step(jax.random.key(seed), place, move)
            return place._replace(cell=cell), reward, terminal

        self._reset = jax.jit(lambda seed, task: worlds.reset(jax.random.key(seed), task))
        self._step, self._observe = jax.jit(step), jax.jit(worlds.observe)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Starts an episode, on the task whose index is `options["task"]` if that is given."""
        require(
            self._jax_process == os.getpid(),
            "This process was forked after JAX had started, and JAX would hang in it. "
            'Give AsyncVectorEnv context="spawn", or use SyncVectorEnv.',
        )
        super().reset(seed=seed)
        task, count = (options or {}).get("task"), len(self.worlds.tasks)
        require(task is None or task in range(count), f"task must be from 0 to {count - 1}.")
        self._place, self._steps = self._reset(self._seed(), task), 0
        return self._observation(), self._info()

    def step(self, action: int) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        last = count_actions(self.worlds.worlds.env) - 1
        require(0 <= int(action) <= last, f"The action is {action}. Give one from 0 to {last}.")
        self._place, reward, terminal = self._step(self._seed(), self._place, int(action))
        self._steps += 1
        truncated = self.max_steps is not None and self._steps >= self.max_steps
        return self._observation(), float(reward), bool(terminal), truncated, self._info()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        task = self.worlds.tasks[int(self._place.task)]
        row, column, *layer = self._place.cell.tolist()
        heading = HEADINGS[layer[0]] if has_heading(self.worlds.worlds.env) else None
        return _RENDERERS[self.render_mode](task, (row, column), heading)

    def _seed(self) -> np.uint32:
        return self.np_random.integers(2**32, dtype=np.uint32)

    def _observation(self) -> dict[str, Any]:
        seen = self._observe(self._place)
        return {name: np.array(x) if x.ndim else np.int64(x) for name, x in seen.items()}

    def _info(self) -> dict[str, Any]:
        task = int(self._place.task)
        return {"task": task, "instruction": self.worlds.tasks[task].instruction}


gymnasium.register(
    "groundlab/Instructions-v0",
    f"{__name__}:GymnasiumEnv",
    max_episode_steps=MAX_STEPS,
    kwargs={"max_steps": None},
)
