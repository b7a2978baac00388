"""Dynamic programming in a known world: optimal values, and the values of a given policy."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spatial.world import World, after_moves

DISCOUNT = 0.9
"""The discount of Puddle World's stored value maps, and so of supervised targets and metrics."""

_Sweep = tuple[Array, Array, Array]  # The values, whether they just changed, the sweeps so far.


def bellman_backup(
    world: World, values: Float[Array, "H W"], discount: chex.Numeric = DISCOUNT
) -> Float[Array, "H W"]:
    """Returns each cell's reward plus the discounted value of its best move (Eq. 1)."""
    chex.assert_equal_shape([values, *world])
    return _add_reward(world, discount * after_moves(values, world.inside).max(axis=0))


def value_iteration(world: World, discount: chex.Numeric = DISCOUNT) -> Float[Array, "H W"]:
    """Returns the optimal value of each cell, and zero on padding. `discount` is below 1."""
    return _fixed_point(lambda values: bellman_backup(world, values, discount), world, discount)


def softmax_policy(world: World, values: Float[Array, "H W"]) -> Float[Array, "4 H W"]:
    """Returns each move's probability: a softmax of `values` at the cells that the moves reach."""
    return jax.nn.softmax(after_moves(values, world.inside), axis=0)


def evaluate_policy(
    world: World, policy: Float[Array, "4 H W"], discount: chex.Numeric = DISCOUNT
) -> Float[Array, "H W"]:
    """Returns the expected discounted return of `policy` from each cell, and zero on padding.

    Nothing is sampled: this solves the Bellman expectation equation to float32 precision. It
    iterates, which is linear in the cells where a dense solve is cubic.
    """
    chex.assert_shape(policy, (4, *world.reward.shape))

    def backup(values: Array) -> Array:
        expected = jnp.sum(policy * after_moves(values, world.inside), axis=0)
        return _add_reward(world, discount * expected)

    return _fixed_point(backup, world, discount)


def _add_reward(world: World, future: Float[Array, "H W"]) -> Float[Array, "H W"]:
    return jnp.where(world.inside, world.reward + jnp.where(world.terminal, 0.0, future), 0.0)


def _fixed_point(
    backup: Callable[[Array], Array], world: World, discount: chex.Numeric
) -> Float[Array, "H W"]:
    """Applies a contraction until nothing changes, or until what is left is rounding error."""
    enough = 1 + jnp.log(jnp.finfo(jnp.float32).eps) / jnp.log(discount)

    def unfinished(carry: _Sweep) -> Array:
        _, changed, sweeps = carry
        return changed & (sweeps < enough)

    def sweep(carry: _Sweep) -> _Sweep:
        values, _, sweeps = carry
        updated = backup(values)
        return updated, jnp.any(updated != values), sweeps + 1

    start = (jnp.zeros_like(world.reward), jnp.array(True), jnp.int32(0))
    return jax.lax.while_loop(unfinished, sweep, start)[0]
