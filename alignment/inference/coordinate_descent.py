"""Coordinate descent on the dual, for many small SVMs at once. It is quick, and may fall short."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_SWEEPS = 40
_RELAXATION = 0.85  # Full steps overshoot where examples are nearly alike.

_at = functools.partial(jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_Pair = tuple[Array, Array]


def descend(
    grams: Float[Array, "B N N"], labels: Float[Array, "B N"], costs: Float[Array, "B N"]
) -> Float[Array, "B N"]:
    """Returns coefficients over the examples, each of which has the sign of its label.

    The first example's is solved for exactly, as if it were sure to be inside the margin, which an
    exemplar is. That takes out the direction in which descent is slowest. The problems lie along
    the last axis, so that a step is a few long vector operations.
    """
    size = labels.shape[1]
    signs, ridge, first = labels.T, 1 / jnp.maximum(2 * costs.T, 1e-30), grams[:, 0].T
    share = first / (first[0] + ridge[0])
    reduced = grams.reshape(len(grams), -1).T.reshape(size, size, -1) - share[:, None] * first
    rates = _RELAXATION / (jnp.diagonal(grams, axis1=1, axis2=2).T - share * first + ridge)

    def sweep(_: Array, state: _Pair) -> _Pair:
        coefficients, residuals = state

        def step(carry: _Pair, i: Array) -> tuple[_Pair, Array]:
            # Applying each change a step late lets the residuals be updated in place.
            residuals = carry[0] - _at(reduced, i - 1) * carry[1]
            own, sign = _at(coefficients, i), _at(signs, i)
            moved = own + _at(rates, i) * (_at(residuals, i) - _at(ridge, i) * own)
            change = sign * jax.nn.relu(sign * moved) - own
            return (residuals, change), change

        start = (residuals, jnp.zeros_like(signs[0]))
        (residuals, last), changes = jax.lax.scan(step, start, jnp.arange(1, size))
        return coefficients.at[1:].add(changes), residuals - reduced[-1] * last

    start = (jnp.zeros_like(signs), signs - share * signs[0])
    coefficients, _ = jax.lax.fori_loop(0, _SWEEPS, sweep, start)
    own = (signs[0] - (first * coefficients).sum(axis=0)) / (first[0] + ridge[0])
    return coefficients.at[0].set(signs[0] * jax.nn.relu(signs[0] * own)).T


def duality_gap(
    gram: Float[Array, "N N"],
    labels: Float[Array, " N"],
    costs: Float[Array, " N"],
    coefficients: Float[Array, " N"],
) -> Float[Array, ""]:
    """Returns a bound on the share of the objective that could still be saved."""
    outputs = jnp.dot(gram, coefficients, precision="highest")
    norm = jnp.sum(coefficients * outputs) / 2
    primal = norm + jnp.sum(costs * jax.nn.relu(1 - labels * outputs) ** 2)
    dual = jnp.sum(labels * coefficients - coefficients**2 / (4 * costs), where=costs > 0) - norm
    return (primal - dual) / primal
