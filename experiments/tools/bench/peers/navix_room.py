"""navix, in an empty room with a fixed start, which is its cheapest world to reset."""

from typing import Any

import navix
import numpy as np

from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.stepping import SIDE, stepping


def env_steps(actions: np.ndarray) -> Entry:
    """The observation is the whole grid, as ours is."""
    env = navix.environments.Room.create(
        height=SIDE, width=SIDE, observation_fn=navix.observations.symbolic
    )

    def step(key: Any, now: Any, action: Any) -> tuple[Any, Any]:
        now = env.step(now, action)
        return now, (now.observation, now.reward, now.step_type)

    return stepping(env.reset, step, actions % 3)
