"""Other JAX grid worlds of the same size, each with its whole grid as the observation.

The two MiniGrids get an empty room with a fixed start, which is their cheapest to reset.
"""

# ruff: noqa: PLC0415  Each side's process imports only its own library.

from typing import Any

import numpy as np

from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.stepping import SIDE, stepping, stepping_gymnax


def four_rooms(actions: np.ndarray) -> Entry:
    """Steps gymnax's."""
    from gymnax.environments.misc.rooms import FourRooms

    return stepping_gymnax(FourRooms(use_visual_obs=True), actions)


def xland_minigrid(actions: np.ndarray) -> Entry:
    """Steps xland-minigrid's. Its first-person view is not kept, and so is not computed."""
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make("MiniGrid-Empty-16x16", height=SIDE, width=SIDE)
    env, first = GymAutoResetWrapper(env), env.reset

    def step(key: Any, now: Any, action: Any) -> tuple[Any, Any]:
        now = env.step(params, now, action).replace(observation=None)
        return now, (now.state.grid, now.state.agent, now.reward, now.step_type)

    return stepping(lambda key: first(params, key).replace(observation=None), step, actions % 3)


def navix_room(actions: np.ndarray) -> Entry:
    """Steps navix's."""
    import navix

    env = navix.environments.Room.create(
        height=SIDE, width=SIDE, observation_fn=navix.observations.symbolic
    )

    def step(key: Any, now: Any, action: Any) -> tuple[Any, Any]:
        now = env.step(now, action)
        return now, (now.observation, now.reward, now.step_type)

    return stepping(env.reset, step, actions % 3)
