"""How good one predicted value map is. Batch with `jax.vmap`."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from spatial.envs.planning import evaluate_policy, softmax_policy, value_iteration
from spatial.envs.processes import goal_axes
from spatial.envs.world import MAX_STEPS, World, action_count, after_moves


def peaks(
    scores: Float[Array, "*S"], mask: Bool[Array, "*S"], axes: tuple[int, ...]
) -> Bool[Array, "*S"]:
    """Marks the open state that scores highest along `axes`. Ties go to the first, row by row."""
    scores, index = jnp.where(mask, scores, -jnp.inf), jnp.arange(mask.size).reshape(mask.shape)
    is_best = ~(scores < scores.max(axes, keepdims=True)) & mask
    return index == index.min(axes, keepdims=True, where=is_best, initial=mask.size)


def goal_distance(world: World, guess: Bool[Array, "*S"]) -> Int[Array, ""]:
    """Returns the Manhattan distance from the cell of the state `guess` to the nearest goal's."""
    guessed, true = (jnp.atleast_3d(each).any(axis=2) for each in (guess, world.terminal))
    cell = jnp.stack(jnp.unravel_index(guessed.argmax(), guessed.shape))
    apart = jnp.abs(jnp.indices(true.shape) - cell[:, None, None])
    return apart.sum(axis=0).min(where=true, initial=sum(true.shape))


def softmax_return(world: World, values: Float[Array, "*S"]) -> Float[Array, ""]:
    """Returns the expected return of the softmax policy on `values`, over all the starts."""
    return evaluate_policy(world, softmax_policy(world, values)).mean(where=world.starts)


def policy_quality(
    world: World, values: Float[Array, "*S"], true_values: Float[Array, "*S"]
) -> Float[Array, ""]:
    """Returns `softmax_return`, scaled so that a random walk has 0 and the true map has 1.

    Scaling `values` up sharpens the policy and can score above 1, so read this beside the MSE.
    Where the true map does no better than a random walk, as on a one-cell map, the score is 1.
    """
    maps = jnp.stack([values, true_values, jnp.zeros_like(values)])
    predicted, true, uniform = jax.vmap(softmax_return, (None, 0))(world, maps)
    return jnp.where(true == uniform, 1.0, (predicted - uniform) / (true - uniform))


def greedy_arrivals(
    world: World, values: Float[Array, "*S"], max_steps: int = MAX_STEPS
) -> Float[Array, "*S"]:
    """Returns the probability that greedy moves from each state reach a goal within `max_steps`."""
    best = after_moves(world, values).argmax(axis=0)
    taken = jax.nn.one_hot(best, action_count(world), axis=0) * world.mask

    def one_move_further(_: Array, arrives: Array) -> Array:
        return jnp.where(world.terminal, 1.0, sum(taken * after_moves(world, arrives)))

    return jax.lax.fori_loop(0, max_steps, one_move_further, world.terminal.astype(jnp.float32))


def score(
    world: World, values: Float[Array, "*S"], belief: Float[Array, "*S"] | None = None
) -> dict[str, Float[Array, ""]]:
    """Returns every metric of `values`, by name.

    The predicted goal is the state of highest value, or any `belief`'s likeliest. A belief is
    accurate only if the goal of every stage is right, and `distance` is that of the last.
    """
    chex.assert_equal_shape([values, *world])
    true_values, every_axis = value_iteration(world), tuple(range(values.ndim))
    if belief is None:
        guesses = last = peaks(values, world.mask, every_axis)
    else:
        guesses = peaks(belief, world.mask, goal_axes(world.env, values.ndim))
        layers = jnp.arange(values.shape[-1]) if values.ndim > 2 else 0
        last = peaks(guesses * (1.0 + layers), guesses, every_axis)
    return {
        "policy_quality": policy_quality(world, values, true_values),
        "distance": goal_distance(world, last).astype(jnp.float32),
        "mse": jnp.square(values - true_values).mean(where=world.mask),
        "accuracy": jnp.all(world.goals, where=guesses).astype(jnp.float32),
        "success": greedy_arrivals(world, values).mean(where=world.starts),
    }
