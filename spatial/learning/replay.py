"""A replay memory of whole episodes: a ring buffer that lives on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from spatial.data.encoding import take
from spatial.envs.episodes import Trajectory


class Episodes(NamedTuple):
    """A batch of trajectories, each with the index of the task that it was played on."""

    task: Int[Array, "N"]
    trajectory: Trajectory


class Replay(NamedTuple):
    """The latest episodes. Slots from `size` on are empty; `cursor` is the next to be written."""

    episodes: Episodes
    cursor: Int[Array, ""]
    size: Int[Array, ""]


def create(episodes: Episodes, capacity: int) -> Replay:
    """Returns a memory of `capacity` slots that holds `episodes`."""
    empty = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape[1:]), x.dtype), episodes)
    return add(Replay(empty, jnp.int32(0), jnp.int32(0)), episodes)


def add(replay: Replay, episodes: Episodes) -> Replay:
    """Writes `episodes` over the oldest. Of more than the memory holds, the last are kept."""
    capacity = len(replay.episodes.task)
    episodes = jax.tree.map(lambda x: x[-capacity:], episodes)
    count = len(episodes.task)
    slots = (replay.cursor + jnp.arange(count)) % capacity
    return Replay(
        jax.tree.map(lambda old, new: old.at[slots].set(new), replay.episodes, episodes),
        cursor=(replay.cursor + count) % capacity,
        size=jnp.minimum(replay.size + count, capacity),
    )


def sample(key: PRNGKeyArray, replay: Replay, shape: tuple[int, ...]) -> Episodes:
    """Draws stored episodes uniformly, with replacement."""
    return take(replay.episodes, jax.random.randint(key, shape, 0, replay.size))
