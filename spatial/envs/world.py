"""The grid world, as pure functions of one world. Batch them with `jax.vmap`.

A cell is `[row, column]`, with row 0 at the top. Worlds of different sizes share a batch by
padding at the bottom and the right; to every function here, padding is off the grid.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from spatial.aliases import renamed

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
"""Up, down, left and right. A tie between moves goes to the first."""

GOAL_REWARD = 3.0
WATER_REWARD = -1.0
MAX_STEPS = 75


@renamed(inside="mask")
class World(NamedTuple):
    """The decision process that one instruction sets on one map. Reward belongs to the cell."""

    reward: Float[Array, "H W"]
    terminal: Bool[Array, "H W"]
    mask: Bool[Array, "H W"]  # False on padding.


class Timestep(NamedTuple):
    """Where the agent stands and what it finds there."""

    cell: Int[Array, "2"]
    reward: Float[Array, ""]
    terminal: Bool[Array, ""]


class Trajectory(NamedTuple):
    """The cells of one episode and what they paid. Entries from `length` on are zero."""

    cells: Int[Array, "T 2"]  # 16 bits, since a replay memory holds millions.
    rewards: Float[Array, "T"]
    terminal: Bool[Array, "T"]
    length: Int[Array, ""]


_Walk = tuple[Timestep, Array, Array]  # The agent, the values that draw it, whether it still moves.


@renamed(inside="mask")
def make_world(
    water: Bool[Array, "H W"], goal: Int[Array, "2"], mask: Bool[Array, "H W"] | None = None
) -> World:
    """Returns a puddle world: water costs 1, and the goal adds 3 and ends the episode."""
    chex.assert_shape([water, goal], [(None, None), (2,)])
    terminal = jnp.zeros(water.shape, bool).at[goal[0], goal[1]].set(True)
    return World(
        reward=(WATER_REWARD * water + GOAL_REWARD * terminal).astype(jnp.float32),
        terminal=terminal,
        mask=jnp.ones(water.shape, bool) if mask is None else mask,
    )


def reset(key: PRNGKeyArray, world: World) -> Timestep:
    """Starts an episode on a uniformly random cell, which may be water or the goal."""
    return _arrive(world, jax.random.randint(key, (2,), 0, extent(world.mask), jnp.int32))


def step(world: World, cell: Int[Array, "2"], move: Int[Array, ""]) -> Timestep:
    """Takes `MOVES[move]` from `cell`. A move off the grid stays in place."""
    return _arrive(world, _destinations(world, cell)[move])


def rollout(
    world: World,
    values: Float[Array, "H W"],
    start: Int[Array, "2"],
    *,
    max_steps: int = MAX_STEPS,
    revisit: bool = False,
) -> Trajectory:
    """Follows `values` uphill from `start` (the paper's Eq. 2), over at most `max_steps` cells.

    Without `revisit` the agent takes the best neighbour that it has not yet visited, and stops
    when none is left. That is all the exploration that learning from reward has. With `revisit`
    it is the plain greedy policy.
    """
    chex.assert_equal_shape([values, *world])

    def act(carry: _Walk, _: None) -> tuple[_Walk, tuple[Timestep, Array]]:
        now, unvisited, running = carry
        if not revisit:
            unvisited = unvisited.at[*now.cell].set(-jnp.inf)
        options = unvisited[*_destinations(world, now.cell).T]
        goes_on = running & ~now.terminal & (options.max() > -jnp.inf)
        seen = jax.tree.map(lambda x: jnp.where(running, x, jnp.zeros_like(x)), now)
        return (step(world, now.cell, options.argmax()), unvisited, goes_on), (seen, running)

    first = (_arrive(world, start), jnp.asarray(values), jnp.array(True))
    _, ((cells, rewards, terminal), running) = jax.lax.scan(act, first, length=max_steps)
    return Trajectory(cells.astype(jnp.int16), rewards, terminal, running.sum(dtype=jnp.int32))


def play_episodes(
    key: PRNGKeyArray, worlds: World, values: Float[Array, "N H W"], max_steps: int
) -> Trajectory:
    """Returns a `rollout` from a random cell in each of a batch of worlds."""

    def play(key: PRNGKeyArray, world: World, values: Array) -> Trajectory:
        return rollout(world, values, reset(key, world).cell, max_steps=max_steps)

    return jax.vmap(play)(jax.random.split(key, len(values)), worlds, values)


def discounted_return(trajectory: Trajectory, discount: chex.Numeric) -> Float[Array, ""]:
    """Returns the discounted sum of an episode's rewards, the start cell's included."""
    return jnp.sum(trajectory.rewards * discount ** jnp.arange(len(trajectory.rewards)))


def summarize_episodes(played: Trajectory, discount: chex.Numeric) -> dict[str, Array]:
    """Returns a batch's mean `return` and `steps`, and the share that `reached` the goal."""
    return {
        "return": jax.vmap(discounted_return, (0, None))(played, discount).mean(),
        "steps": played.length.mean(),
        "reached": played.terminal.any(axis=1).mean(),
    }


def neighbors(grid: Shaped[Array, "H W"], outside: chex.Numeric) -> Shaped[Array, "4 H W"]:
    """Returns `grid` one move away from each cell, with `outside` beyond the array's edge."""
    height, width = grid.shape
    padded = jnp.pad(grid, 1, constant_values=outside)
    return jnp.stack([padded[1 + i : 1 + i + height, 1 + j : 1 + j + width] for i, j in MOVES])


def after_moves(grid: Shaped[Array, "H W"], mask: Bool[Array, "H W"]) -> Shaped[Array, "4 H W"]:
    """Returns `grid` where each move ends: `step`, for all cells and moves at once."""
    return jnp.where(neighbors(mask, False), neighbors(grid, 0), grid)


def extent(mask: Bool[Array, "H W"]) -> Int[Array, "2"]:
    """Returns the height and width of a map without its padding."""
    return jnp.stack([mask[:, 0].sum(dtype=jnp.int32), mask[0].sum(dtype=jnp.int32)])


def _destinations(world: World, cell: Int[Array, "2"]) -> Int[Array, "4 2"]:
    return jnp.clip(cell + jnp.array(MOVES, jnp.int32), 0, extent(world.mask) - 1)


def _arrive(world: World, cell: Int[Array, "2"]) -> Timestep:
    cell = jnp.asarray(cell, jnp.int32)
    return Timestep(cell, jnp.asarray(world.reward)[*cell], jnp.asarray(world.terminal)[*cell])
