"""How good one predicted value map is. Batch with `jax.vmap`."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from spatial.envs.planning import evaluate_policy, softmax_policy, value_iteration
from spatial.envs.world import MAX_STEPS, World, after_moves


def best_cell(values: Float[Array, "H W"], mask: Bool[Array, "H W"]) -> Int[Array, "2"]:
    """Returns the cell of highest value: the predicted goal. Ties go to the first, row by row."""
    flat = jnp.argmax(jnp.where(mask, values, -jnp.inf))
    return jnp.stack(jnp.unravel_index(flat, values.shape))


def goal_distance(world: World, values: Float[Array, "H W"]) -> Int[Array, ""]:
    """Returns the Manhattan distance from the predicted goal to the nearest true one."""
    apart = jnp.abs(jnp.indices(values.shape) - best_cell(values, world.mask)[:, None, None])
    return apart.sum(axis=0).min(where=world.terminal, initial=sum(values.shape))


def softmax_return(world: World, values: Float[Array, "H W"]) -> Float[Array, ""]:
    """Returns the expected return of the softmax policy on `values`, over all start cells."""
    return evaluate_policy(world, softmax_policy(world, values)).mean(where=world.mask)


def policy_quality(
    world: World, values: Float[Array, "H W"], true_values: Float[Array, "H W"]
) -> Float[Array, ""]:
    """Returns `softmax_return`, scaled so that a random walk has 0 and the true map has 1.

    Scaling `values` up sharpens the policy and can score above 1, so read this beside the MSE.
    Where the true map does no better than a random walk, as on a one-cell map, the score is 1.
    """
    maps = jnp.stack([values, true_values, jnp.zeros_like(values)])
    predicted, true, uniform = jax.vmap(softmax_return, (None, 0))(world, maps)
    return jnp.where(true == uniform, 1.0, (predicted - uniform) / (true - uniform))


def greedy_arrivals(
    world: World, values: Float[Array, "H W"], max_steps: int = MAX_STEPS
) -> Float[Array, "H W"]:
    """Returns the probability that greedy moves from each cell reach a goal within `max_steps`."""
    taken = jax.nn.one_hot(after_moves(world, values).argmax(axis=0), 4, axis=0) * world.mask

    def one_move_further(_: Array, arrives: Array) -> Array:
        return jnp.where(world.terminal, 1.0, sum(taken * after_moves(world, arrives)))

    return jax.lax.fori_loop(0, max_steps, one_move_further, world.terminal.astype(jnp.float32))


def score(
    world: World, values: Float[Array, "H W"], belief: Float[Array, "H W"] | None = None
) -> dict[str, Float[Array, ""]]:
    """Returns every metric of `values`, by name. The goal is any `belief`'s likeliest cell."""
    chex.assert_equal_shape([values, *world])
    true_values = value_iteration(world)
    distance = goal_distance(world, values if belief is None else belief)
    return {
        "policy_quality": policy_quality(world, values, true_values),
        "distance": distance.astype(jnp.float32),
        "mse": jnp.square(values - true_values).mean(where=world.mask),
        "accuracy": (distance == 0).astype(jnp.float32),
        "success": greedy_arrivals(world, values).mean(where=world.mask),
    }
