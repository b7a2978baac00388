"""Dynamic programming in a known world: optimal values, and the values of a given policy."""

import math
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spatial.envs.world import World, action_count, after_best_move, after_moves

DISCOUNT = 0.9
"""The discount of Puddle World's stored value maps, and so of supervised targets and metrics."""


def bellman_backup(
    world: World, values: Float[Array, "*S"], discount: chex.Numeric = DISCOUNT
) -> Float[Array, "*S"]:
    """Returns a state's reward plus the discounted value of its best move (the paper's Eq. 1)."""
    chex.assert_equal_shape([values, *world])
    return world.mask * (world.reward + discount * ~world.terminal * after_best_move(world, values))


def value_iteration(world: World, discount: chex.Numeric = DISCOUNT) -> Float[Array, "*S"]:
    """Returns each state's optimal value, and zero on walls and padding. `discount` is below 1."""
    return _fixed_point(lambda values: bellman_backup(world, values, discount), world, discount)


def softmax_policy(world: World, values: Float[Array, "*S"]) -> Float[Array, "A *S"]:
    """Returns each move's probability: a softmax of the expected `values` where they end."""
    return jax.nn.softmax(after_moves(world, values), axis=0)


def evaluate_policy(
    world: World, policy: Float[Array, "A *S"], discount: chex.Numeric = DISCOUNT
) -> Float[Array, "*S"]:
    """Returns the expected discounted return of `policy` from each open state, and else zero.

    Nothing is sampled: this solves the Bellman expectation equation to float32 precision. It
    iterates, which is linear in the states where a dense solve is cubic.
    """
    chex.assert_shape(policy, (action_count(world), *world.reward.shape))

    def backup(values: Array) -> Array:
        future = sum(policy * after_moves(world, values))
        return world.mask * (world.reward + discount * ~world.terminal * future)

    return _fixed_point(backup, world, discount)


def _fixed_point(
    backup: Callable[[Array], Array], world: World, discount: chex.Numeric
) -> Float[Array, "*S"]:
    """Repeats `backup` until `discount ** sweeps` is rounding error: 153 times at 0.9.

    If `discount` is not traced, the loop has a fixed length, and so `jax.grad` can go through it.
    """
    with jax.ensure_compile_time_eval():
        sweeps = jnp.ceil(1 + math.log(np.finfo(np.float32).eps) / jnp.log(discount)).astype(int)
    start = jnp.zeros(world.reward.shape)
    return jax.lax.fori_loop(0, sweeps, lambda _, values: backup(values), start)
