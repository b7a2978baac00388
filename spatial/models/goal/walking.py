"""Carries a belief over states through soft steps, each a move and a test of where it lands.

A state is a heading and a cell, with the headings in the order of `MOVES`. Nothing here has
weights. The equations are those of docs/routes.md.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.envs.world import MOVES


class Steps(NamedTuple):
    """K steps. One that keeps its heading, goes 0 cells and likes all states changes nothing."""

    turns: Float[Array, "K 4 4"]  # From each heading, the probability of taking each.
    distances: Float[Array, "K 1+D"]  # The probability of then going 0, 1, ... D cells straight on.
    tests: Float[Array, "K 4 H W"]  # The log potential of the state where it lands.


def walk(
    start: Float[Array, "4 H W"], steps: Steps, exits: Bool[Array, "4 H W"]
) -> Float[Array, "K 4 H W"]:
    """Returns the belief after each step (Eq. 1). `exits` says where a heading leads on.

    What would go through a wall is ruled out, so "go three" also tells which way the agent faces.
    """

    def take(belief: Array, step: Steps) -> tuple[Array, Array]:
        turned = jnp.einsum("ab,ahw->bhw", step.turns, belief)
        belief = advance(turned, step.distances, exits) * jnp.exp(step.tests - step.tests.max())
        belief /= belief.sum() + 1e-18
        return belief, belief

    return jax.lax.scan(take, start, steps)[1]


def advance(
    belief: Float[Array, "4 H W"], distances: Float[Array, "1+D"], exits: Bool[Array, "4 H W"]
) -> Float[Array, "4 H W"]:
    """Returns the sum over n of `distances[n]` times `belief` moved n cells, by Horner's rule."""

    def nearer(further: Array, probability: Array) -> tuple[Array, None]:
        return shift(further * exits, 1) + probability * belief, None

    return jax.lax.scan(nearer, jnp.zeros_like(belief), distances, reverse=True)[0]


def shift(planes: Float[Array, "4 *any H W"], cells: int) -> Float[Array, "4 *any H W"]:
    """Moves each heading's planes so many cells along that heading, and fills in zeros."""

    def moved(plane: Array, move: tuple[int, int]) -> Array:
        padding = [(0, 0, 0)] * (plane.ndim - 2) + [(cells * m, -cells * m, 0) for m in move]
        return jax.lax.pad(plane, jnp.zeros((), plane.dtype), padding)

    return jnp.stack([*map(moved, planes, MOVES)])


def join_distances(
    moves: Float[Array, "..."], far: Float[Array, "... D"]
) -> Float[Array, "... 1+D"]:
    """Joins the probability of moving at all and the logits of how far, with a prior of 1 / n."""
    far = jax.nn.softmax(far - np.log1p(np.arange(far.shape[-1])))
    return jnp.append(1 - moves[..., None], moves[..., None] * far, axis=-1)
