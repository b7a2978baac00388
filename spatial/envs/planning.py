"""Dynamic programming in a known world: optimal values, and the values of a given policy."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spatial.envs.world import World, after_moves, expectation

DISCOUNT = 0.9
"""The discount of Puddle World's stored value maps, and so of supervised targets and metrics."""

_SWEEPS_PER_CHECK = 8  # Looking for a change costs more than a sweep does.

_Backup = Callable[[Array], Array]
_Sweep = tuple[Array, Array, Array]  # The values, whether they just changed, the sweeps so far.


def bellman_backup(
    world: World, values: Float[Array, "H W"], discount: chex.Numeric = DISCOUNT
) -> Float[Array, "H W"]:
    """Returns each cell's reward plus the discounted value of its best move (the paper's Eq. 1)."""
    chex.assert_equal_shape([values, *world])
    return _make_backup(world, discount, _best)(values.ravel()).reshape(values.shape)


def value_iteration(world: World, discount: chex.Numeric = DISCOUNT) -> Float[Array, "H W"]:
    """Returns each cell's optimal value, and zero on walls and padding. `discount` is below 1."""
    return _fixed_point(_make_backup(world, discount, _best), world, discount)


def softmax_policy(world: World, values: Float[Array, "H W"]) -> Float[Array, "4 H W"]:
    """Returns each move's probability: a softmax of the expected `values` where they end."""
    return jax.nn.softmax(after_moves(world, values), axis=0)


def evaluate_policy(
    world: World, policy: Float[Array, "4 H W"], discount: chex.Numeric = DISCOUNT
) -> Float[Array, "H W"]:
    """Returns the expected discounted return of `policy` from each open cell, and else zero.

    Nothing is sampled: this solves the Bellman expectation equation to float32 precision. It
    iterates, which is linear in the cells where a dense solve is cubic.
    """
    chex.assert_shape(policy, (4, *world.reward.shape))

    def expected(reached: Sequence[Array]) -> Array:
        return functools.reduce(jnp.add, map(jnp.multiply, policy.reshape(4, -1), reached))

    return _fixed_point(_make_backup(world, discount, expected), world, discount)


def _best(reached: Sequence[Array]) -> Array:
    """`jnp.maximum` takes half as long again, to look out for NaN."""
    return functools.reduce(lambda a, b: jnp.where(a > b, a, b), reached)


def _make_backup(
    world: World, discount: chex.Numeric, combine: Callable[[Sequence[Array]], Array]
) -> _Backup:
    """Returns a backup that `combine`s the four moves' expected values."""
    after_each_move = expectation(world)
    reward = jnp.where(world.mask, world.reward, 0.0).ravel()
    future = jnp.where(world.mask & ~world.terminal, discount, 0.0).ravel()

    def backup(values: Array) -> Array:
        return reward + future * combine(after_each_move(values))

    return backup


def _fixed_point(backup: _Backup, world: World, discount: chex.Numeric) -> Float[Array, "H W"]:
    """Applies a contraction until what is left is rounding error. A CPU stops once nothing changes.

    If `discount` is a Python number, an accelerator's loop has a length that the host knows.
    """
    log: Any = math.log if isinstance(discount, float) and discount > 0 else jnp.log
    enough = 1 + math.log(np.finfo(np.float32).eps) / log(discount)

    def unfinished(carry: _Sweep) -> Array:
        _, changed, sweeps = carry
        return changed & (sweeps < enough)

    def sweep(carry: _Sweep) -> _Sweep:
        values, _, sweeps = carry
        values = jax.lax.fori_loop(1, _SWEEPS_PER_CHECK, lambda _, each: backup(each), values)
        updated = backup(values)
        return updated, jnp.any(updated != values), sweeps + _SWEEPS_PER_CHECK

    def until_still(values: Array) -> Array:
        return jax.lax.while_loop(unfinished, sweep, (values, jnp.array(True), jnp.int32(0)))[0]

    def every_sweep(values: Array) -> Array:
        count = math.ceil(enough) if isinstance(enough, float) else jnp.ceil(enough).astype(int)
        return jax.lax.fori_loop(0, count, lambda _, each: backup(each), values)

    start = jnp.zeros_like(world.reward).ravel()
    values = jax.lax.platform_dependent(start, cpu=until_still, default=every_sweep)
    return values.reshape(world.reward.shape)
