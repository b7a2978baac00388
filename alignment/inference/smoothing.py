"""A faster form of `log_partition` for long lines with `Factored` edges, which a test holds to it.

It multiplies probabilities that are rescaled at each word, so its loops take no logarithm, and it
sums the gradient of `order` outside them. The joint aligner's E step spends much of its time here.
The weights of each word must lie within float32's range.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from alignment.inference.batching import AnyArray

_einsum = functools.partial(jnp.einsum, precision="highest")


class Lines(NamedTuple):
    """The weights of B lines of T words over S states: `exp` of the nodes and of `Factored` edges.

    A word's edges are those that lead to it. Before the first, all states are equally likely.
    """

    emit: Float[AnyArray, "T B S"]
    stay: Float[AnyArray, "T B 1"]
    leave: Float[AnyArray, "T B S"]
    arrive: Float[AnyArray, "T B S"]
    order: Float[AnyArray, "S S"]


@jax.custom_vjp
def log_likelihoods(lines: Lines) -> Float[Array, " B"]:
    """Returns the log of the weight of all paths through each line."""
    return _forward(lines)[0]


def _forward(lines: Lines) -> tuple[Array, Any]:
    def step(alpha: Array, word: Any) -> tuple[Array, Any]:
        emit, stay, leave, arrive = word
        offered = _einsum("bi,ij->bj", alpha * leave, lines.order)
        joint = emit * (stay * alpha + arrive * offered)
        total = joint.sum(axis=-1, keepdims=True)
        return joint / total, (alpha, offered, total)

    uniform = jnp.full_like(lines.emit[0], 1 / len(lines.order))
    _, (alpha, offered, totals) = jax.lax.scan(step, uniform, lines[:-1])
    return jnp.log(totals).sum(axis=(0, 2)), (lines, alpha, offered, totals)


def _backward(saved: Any, d_lines: Float[Array, " B"]) -> tuple[Lines]:
    (emit, stay, leave, arrive, order), alpha, offered, totals = saved

    def step(beta: Array, word: Any) -> tuple[Array, Any]:
        emit, stay, leave, arrive, total = word
        beta /= total
        onward = _einsum("bj,ij->bi", emit * beta * arrive, order)
        return stay * emit * beta + leave * onward, (beta, onward)

    last = jnp.broadcast_to(d_lines[:, None], emit.shape[1:])
    _, (beta, onward) = jax.lax.scan(step, last, (emit, stay, leave, arrive, totals), reverse=True)
    gradient = Lines(
        emit=(stay * alpha + arrive * offered) * beta,
        stay=jnp.sum(alpha * emit * beta, axis=-1, keepdims=True),
        leave=alpha * onward,
        arrive=offered * emit * beta,
        order=_einsum("tbi,tbj->ij", alpha * leave, arrive * emit * beta),
    )
    return (gradient,)


log_likelihoods.defvjp(_forward, _backward)
