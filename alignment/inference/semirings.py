"""The two ways to combine the scores of alternatives: keep the best, or add the probabilities.

Scores are logarithms, and -inf forbids. Where every alternative is forbidden, these sums have a
gradient of 0, and JAX's own have NaN.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from alignment.inference.batching import AnyArray


class Semiring(NamedTuple):
    """How alternatives combine.

    Attributes:
        add: Combines two arrays of them.
        sum: Combines those along the last axis.
        shift: What to take from a step's scores, so that a long chain's sums lose no precision.
    """

    add: Callable[[Array, Array], Array]
    sum: Callable[[Array], Array]
    shift: Callable[[Array], Array]


def log_add(first: Array, second: Array) -> Array:
    """Returns `log(exp(first) + exp(second))`."""
    shift = _constant(jnp.maximum(first, second))
    return shift + safe_log(jnp.exp(first - shift) + jnp.exp(second - shift))


def log_sum(scores: Float[Array, "*batch S"]) -> Float[Array, "*batch"]:
    """Returns `log(sum(exp(scores)))`."""
    shift = _highest(scores)
    return shift[..., 0] + safe_log(jnp.exp(scores - shift).sum(axis=-1))


def log_matvec(
    matrix: Float[AnyArray, "*#batch R S"], vector: Float[Array, "*#batch S"]
) -> Float[Array, "*batch R"]:
    """Returns `log(exp(matrix) @ exp(vector))`. Terms under about 1e-30 of the largest are lost."""
    row_shifts, shift = _highest(matrix), _highest(vector)
    factors = jnp.exp(matrix - row_shifts), jnp.exp(vector - shift)
    product = jnp.einsum("...rs,...s->...r", *factors, precision="highest")
    return row_shifts[..., 0] + shift + safe_log(product)


def safe_log(probability: AnyArray) -> Array:
    """Returns the logarithm. What is too small to divide by gives -inf, and a gradient of 0."""
    possible = probability > 1e-30
    return jnp.where(possible, jnp.log(jnp.where(possible, probability, 1.0)), -jnp.inf)


def _highest(scores: Float[AnyArray, "*batch S"]) -> Float[Array, "*batch 1"]:
    """Returns the constant to subtract so that `exp` stays in range: the maximum, if finite."""
    return _constant(scores.max(axis=-1, keepdims=True))


def _constant(shift: AnyArray) -> Array:
    return jax.lax.stop_gradient(jnp.where(shift > -jnp.inf, shift, 0.0))


MAX = Semiring(jnp.maximum, sum=lambda x: x.max(axis=-1), shift=lambda _: jnp.zeros(1))
LOG = Semiring(log_add, sum=log_sum, shift=_highest)
