"""Steps a batch of environments with random actions, building every observation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import spatial
from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.suite import BENCHMARKS

SIDE = 13


def inputs(batch: int) -> np.ndarray:
    """Returns a random number for each step of each environment, to take actions from."""
    return np.random.default_rng(0).integers(12, size=(BENCHMARKS["env_steps"].steps, batch))


def stepping(
    reset: Callable[[Any], Any], step: Callable[[Any, Any, Any], tuple[Any, Any]], actions: Any
) -> Entry:
    """Takes `step(key, state, action) -> (state, outputs)`. Making the keys is not timed.

    Each step's outputs overwrite the last's. Keeping them all would time the memory's page faults.
    """
    keys, actions = jax.random.split(jax.random.key(0), actions.shape), jax.device_put(actions)

    def advance(last: tuple[Any, Any], given: tuple[Any, Any]) -> tuple[Any, None]:
        return jax.vmap(step)(given[0], last[0], given[1]), None

    start = jax.jit(lambda *x: advance((jax.vmap(reset)(x[0]), None), x)[0])(keys[0], actions[0])
    run = jax.jit(lambda first, *given: jax.lax.scan(advance, first, given)[0])
    return jax_entry(lambda: run(start, keys, actions), lambda _: {})


def env_steps(actions: np.ndarray) -> Entry:
    """A thousand tasks in generated rooms, where a move slips a third of the time."""
    from spatial.envs.gymnax import GymnaxEnv  # noqa: PLC0415  The peer needs no gymnax.

    tasks = spatial.generate_tasks(seed=0, maps=100, height=SIDE, width=SIDE, walls="rooms")
    env = GymnaxEnv(tasks, spatial.GridWorld(slip=1 / 3))

    def step(key: Any, state: Any, action: Any) -> tuple[Any, Any]:
        observation, state, reward, terminated, truncated, _ = env.step(key, state, action)
        return state, (observation, reward, terminated, truncated)

    return stepping(lambda key: env.reset(key)[1], step, actions % 4)
