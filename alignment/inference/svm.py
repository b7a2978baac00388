"""Linear SVMs, many at a time.

One solver minimizes LIBLINEAR's default objective, `|w|^2 / 2 + sum(cost * max(0, 1 - y w.x)^2)`,
by the finite Newton method of Keerthi and DeCoste (2005), from a Gram matrix or sparse examples.
For a bias, give every example a constant feature: it is then regularized, as in LIBLINEAR. An
example whose cost is 0 is padding.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from alignment.inference.batching import AnyArray

_TOLERANCE = 1e-6  # The solver stops once a step lowers the objective by less than this share.
_MAX_STEPS = 100
_HALVINGS = 16  # Of the step, in the line search.
_MAX_CONJUGATE_STEPS = 50
_FORCING = 0.05  # Conjugate gradients shrink the residual by this much: the next step does more.
_SPARSE_AT_ONCE = 16  # A batch of problems runs until its slowest is done.

_dot = functools.partial(jnp.dot, precision="highest")


class SparseMatrix(NamedTuple):
    """The entries of a matrix that are not zero. An entry whose value is 0 is padding."""

    rows: Int[AnyArray, " entries"]
    columns: Int[AnyArray, " entries"]
    values: Float[AnyArray, " entries"]


@jax.jit
def fit_small_svms(
    grams: Float[Array, "B N N"], labels: Float[Array, "B N"], costs: Float[Array, "B N"]
) -> Float[Array, "B N"]:
    """Fits B problems of few examples each, from the inner products `X @ X.T` of their examples.

    Args:
        grams: Each problem's inner products.
        labels: 1 or -1.
        costs: LIBLINEAR's C, for each example.

    Returns:
        Coefficients over the examples. A problem's weights are `coefficients @ X`.
    """
    chex.assert_equal_shape([labels, costs])
    chex.assert_shape(grams, (*labels.shape, labels.shape[1]))
    return jax.vmap(_fit_small)(grams.astype(float), labels.astype(float), costs.astype(float))


@functools.partial(jax.jit, static_argnames="features")
def fit_sparse_svms(
    examples: SparseMatrix, labels: Float[Array, "B N"], costs: Float[Array, "B N"], features: int
) -> Float[Array, "B features"]:
    """Returns the weights of B problems that label the same N sparse examples differently."""
    chex.assert_equal_shape([labels, costs])
    chex.assert_rank(labels, 2)
    chex.assert_equal_shape(examples)
    problems = (labels.astype(float), costs.astype(float))
    fit = functools.partial(_fit_sparse, examples, features)
    return jax.lax.map(lambda problem: fit(*problem), problems, batch_size=_SPARSE_AT_ONCE)


def _fit_small(gram: Array, labels: Array, costs: Array) -> Array:
    """Holds the weights as coefficients over the examples, and solves each step exactly."""

    def least_squares(_: Array, curvature: Array) -> Array:
        scale = jnp.sqrt(curvature)
        system = jnp.eye(len(gram)) + scale[:, None] * gram * scale
        factor = jax.lax.linalg.cholesky(system, symmetrize_input=False)
        return scale * jax.scipy.linalg.cho_solve((factor, True), scale * labels)

    def inner(_: Array, outputs: Array, other: Array) -> Array:
        return _dot(outputs, other)

    outputs_of = functools.partial(_dot, gram)
    return _newton(jnp.zeros(len(gram)), outputs_of, inner, least_squares, labels, costs)


def _fit_sparse(examples: SparseMatrix, features: int, labels: Array, costs: Array) -> Array:
    """Solves each step roughly, by conjugate gradients."""
    rows, columns, values = examples

    def outputs_of(weights: Array) -> Array:
        return jax.ops.segment_sum(values * weights[columns], rows, len(labels))

    def weights_of(outputs: Array, values: AnyArray = values) -> Array:
        return jax.ops.segment_sum(values * outputs[rows], columns, features)

    def least_squares(weights: Array, curvature: Array) -> Array:
        diagonal = 1 + weights_of(curvature, values**2)
        step, _ = jax.scipy.sparse.linalg.cg(
            lambda v: v + weights_of(curvature * outputs_of(v)),
            weights_of(curvature * (labels - outputs_of(weights))) - weights,
            tol=_FORCING,
            maxiter=_MAX_CONJUGATE_STEPS,
            M=lambda v: v / diagonal,
        )
        return weights + step

    def inner(weights: Array, _: Array, other: Array) -> Array:
        return _dot(weights, other)

    return _newton(jnp.zeros(features), outputs_of, inner, least_squares, labels, costs)


def _newton(
    first: Array,
    outputs_of: Callable[[Array], Array],
    inner: Callable[[Array, Array, Array], Array],
    least_squares: Callable[[Array, Array], Array],
    labels: Array,
    costs: Array,
) -> Array:
    """Minimizes the objective, over weights in whatever form the three functions take them.

    On the examples inside the margin, the objective is ridge regression. Each step solves that,
    and moves as far toward the answer as helps.

    Args:
        first: The weights to start from.
        outputs_of: From weights to each example's `w.x`.
        inner: From weights, their outputs and other weights to the two's inner product.
        least_squares: From weights and each example's curvature to the ridge regression's answer.
        labels: 1 or -1.
        costs: Of each example.
    """
    lengths = jnp.append(0.0, 0.5 ** jnp.arange(_HALVINGS))

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        weights, _, count = state
        outputs = outputs_of(weights)
        step = least_squares(weights, 2 * costs * (labels * outputs < 1)) - weights
        change = outputs_of(step)

        slack = jax.nn.relu(1 - labels * (outputs + lengths[:, None] * change))
        objectives = (
            _dot(slack**2, costs)
            + inner(weights, outputs, weights) / 2
            + inner(weights, outputs, step) * lengths
            + inner(step, change, step) / 2 * lengths**2
        )
        best = jnp.nanargmin(objectives)
        improved = objectives[best] < (1 - _TOLERANCE) * objectives[0]
        return jnp.where(best > 0, weights + lengths[best] * step, weights), improved, count + 1

    start = (first, jnp.bool(True), jnp.int32(0))
    return jax.lax.while_loop(lambda s: s[1] & (s[2] < _MAX_STEPS), improve, start)[0]
