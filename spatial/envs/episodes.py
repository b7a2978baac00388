"""The episode loop, and the policy that follows a value map."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.envs.world import MAX_STEPS, Timestep, World, action_count, arrive, step, successor


class Trajectory(NamedTuple):
    """The states of one episode and what they paid. Entries from `length` on are zero."""

    cells: Int[Array, "T rank"]  # 16 bits, since a replay memory holds millions.
    rewards: Float[Array, "T"]
    terminal: Bool[Array, "T"]
    length: Int[Array, ""]


Policy = Callable[[Any, Int[Array, "rank"]], tuple[Any, Float[Array, "A"]]]
"""From what the agent remembers and its cell, to what it then remembers and each move's score."""


def run_episode(
    world: World,
    policy: Policy,
    memory: Any,
    start: Int[Array, "rank"],
    max_steps: int,
    key: PRNGKeyArray | None,
) -> Trajectory:
    """Takes the best move of `policy` until a terminal cell, or until every move scores -inf.

    Without a `key`, no move slips.
    """

    def act(carry: tuple[Timestep, Any, Array], key: PRNGKeyArray | None) -> Any:
        now, memory, running = carry
        memory, scores = policy(memory, now.cell)
        chosen = (world, now.cell, scores.argmax())
        following = step(*chosen) if key is None else world.env.step(key, *chosen)
        goes_on = running & ~now.terminal & (scores.max() > -jnp.inf)
        seen = jax.tree.map(lambda x: jnp.where(running, x, jnp.zeros_like(x)), now)
        return (following, memory, goes_on), (seen, running)

    first = (arrive(world, start), memory, jnp.array(True))
    keys: Any = None if key is None else jax.random.split(key, max_steps)
    steps: Any = jax.lax.scan(act, first, keys, length=max_steps)[1]
    (cells, rewards, terminal), running = steps
    return Trajectory(cells.astype(jnp.int16), rewards, terminal, running.sum(dtype=jnp.int32))


def rollout(
    world: World,
    values: Float[Array, "*S"],
    start: Int[Array, "rank"],
    *,
    max_steps: int = MAX_STEPS,
    revisit: bool = False,
    key: PRNGKeyArray | None = None,
) -> Trajectory:
    """Follows `values` uphill from `start` (the paper's Eq. 2), over at most `max_steps` cells.

    Without `revisit` the agent makes for the best neighbour that it has not yet visited, and stops
    when none is left. That is all the exploration that learning from reward has. With `revisit`
    it makes for the best of all. Without a `key`, no move slips.
    """
    chex.assert_equal_shape([values, *world])

    def greedy(values: Array, cell: Array) -> tuple[Array, Array]:
        if not revisit:
            values = values.at[*cell].set(-jnp.inf)
        return values, values[*successor(world, cell, jnp.arange(action_count(world))).T]

    return run_episode(world, greedy, jnp.asarray(values), start, max_steps, key)


def play_episodes(
    key: PRNGKeyArray,
    worlds: World,
    maps: Float[Array, "N *S"],
    max_steps: int,
    follow: Callable[..., Trajectory] = rollout,
) -> Trajectory:
    """Follows a map from a random cell in each of a batch of worlds, by `rollout` or `search`."""

    def play(key: PRNGKeyArray, world: World, own: Array) -> Trajectory:
        start = world.env.reset(key, world).cell
        return follow(world, own, start, max_steps=max_steps, key=jax.random.fold_in(key, 3))

    return jax.vmap(play)(jax.random.split(key, len(maps)), worlds, maps)


def discounted_return(trajectory: Trajectory, discount: chex.Numeric) -> Float[Array, ""]:
    """Returns the discounted sum of an episode's rewards, the start cell's included."""
    return jnp.sum(trajectory.rewards * discount ** jnp.arange(len(trajectory.rewards)))


def summarize_episodes(played: Trajectory, discount: chex.Numeric) -> dict[str, Array]:
    """Returns a batch's mean `return` and `steps`, and the share that `reached` a goal.

    An empty trajectory is no episode. With none at all, each figure is 0.
    """
    count = jnp.maximum(jnp.count_nonzero(played.length), 1)
    return {
        "return": jax.vmap(discounted_return, (0, None))(played, discount).sum() / count,
        "steps": played.length.sum() / count,
        "reached": played.terminal.any(axis=1).sum() / count,
    }
