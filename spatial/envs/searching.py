"""Episodes in which the agent looks for a goal, given how likely each cell is to be it."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from spatial.envs.episodes import Trajectory, run_episode
from spatial.envs.world import MAX_STEPS, World, after_best_move, after_moves

_PATIENCE = 0.7  # A cell is worth one more step if it is 1 / this as likely.


def search(
    world: World,
    probabilities: Float[Array, "*S"],
    start: Int[Array, "rank"],
    *,
    max_steps: int = MAX_STEPS,
    key: PRNGKeyArray | None = None,
) -> Trajectory:
    """Makes for the unvisited cell whose probability, discounted by the way there, is highest.

    It chooses anew at each step, so a wrong guess leads on to the next best. It may cross its own
    path, and pays no heed to water. Of the goals it knows only what the cells that it visits show.
    """
    chex.assert_equal_shape([probabilities, *world])

    def policy(remaining: Array, cell: Array) -> tuple[Array, Array]:
        remaining = remaining.at[*cell].set(0.0)

        def backup(_: Array, values: Array) -> Array:
            return jnp.maximum(remaining, _PATIENCE * after_best_move(world, values))

        values = jax.lax.fori_loop(0, max_steps, backup, remaining)
        scores = after_moves(world, values)[:, *cell]
        return remaining, jnp.where(scores > 0, scores, -jnp.inf)

    remaining = jnp.where(world.mask, probabilities, 0.0)
    return run_episode(world, policy, remaining, start, max_steps, key)
