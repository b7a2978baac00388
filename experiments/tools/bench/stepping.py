"""Steps a batch of environments with random actions, building every observation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import spatial
from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Entry
from experiments.tools.bench.suite import BENCHMARKS

SIDE = 13  # Of gymnax's FourRooms, whose moves also slip a third of the time.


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


def stepping_gymnax(env: Any, actions: np.ndarray) -> Entry:
    """Steps an environment that has gymnax's interface and four actions."""

    def step(key: Any, state: Any, action: Any) -> tuple[Any, Any]:
        observation, state, reward, terminated, truncated, _ = env.step(key, state, action)
        return state, (observation, reward, terminated, truncated)

    return stepping(lambda key: env.reset(key)[1], step, actions % 4)


def env_steps(actions: np.ndarray) -> Entry:
    """A thousand tasks in generated rooms."""
    from spatial.envs.gymnax import GymnaxEnv  # noqa: PLC0415  The other sides need no gymnax.

    tasks = spatial.generate_tasks(seed=0, maps=100, height=SIDE, width=SIDE, walls="rooms")
    return stepping_gymnax(GymnaxEnv(tasks, spatial.GridWorld(slip=1 / 3)), actions)
