"""Forward-backward over long lines, on probabilities that are rescaled at each word.

`trellis.log_partition` works on logarithms, and so takes scores of any size. This takes no
logarithm in its loops, and needs the weights of each word to lie within float32's range.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from alignment.inference.batching import AnyArray


class Chain(NamedTuple):
    """The weights of B lines of T words over S states.

    To go from state i at the word before to j at this one weighs `leave[i] * order[i, j] *
    arrive[j]`, and `stay` more if they are one state. A line is entered as if from a word at which
    all states were equally likely.
    """

    emit: Float[AnyArray, "T B S"]
    stay: Float[AnyArray, "T B 1"]
    leave: Float[AnyArray, "T B S"]
    arrive: Float[AnyArray, "T B S"]
    order: Float[AnyArray, "S S"]


@jax.jit
def forward_backward(chain: Chain) -> tuple[Float[Array, " B"], Chain]:
    """Returns each line's log likelihood, and the gradient of their sum.

    A weight times its gradient is how often it is expected to be used. So that of `emit` gives the
    posterior.
    """
    *words, order = chain
    reverse = jax.lax.optimization_barrier(order.T)  # A CPU is twice as fast with a copy.

    def forward(before: Array, word: Any) -> tuple[Array, tuple[Array, Array, Array]]:
        emit, stay, leave, arrive = word
        offered = _product(before * leave, order)
        joint = emit * (stay * before + arrive * offered)
        total = joint.sum(axis=-1, keepdims=True)
        return joint / total, (before, offered, total)

    def backward(after: Array, word: Any) -> tuple[Array, tuple[Array, Array]]:
        emit, stay, leave, arrive, total = word
        after /= total
        onward = _product(emit * after * arrive, reverse)
        return stay * emit * after + leave * onward, (after, onward)

    ones = jnp.ones(chain.emit.shape[1:])
    before, offered, totals = jax.lax.scan(forward, ones / len(order), words)[1]
    after, onward = jax.lax.scan(backward, ones, (*words, totals), reverse=True)[1]

    emit, stay, leave, arrive = words
    gradient = Chain(
        emit=(stay * before + arrive * offered) * after,
        stay=jnp.sum(before * emit * after, axis=-1, keepdims=True),
        leave=before * onward,
        arrive=offered * emit * after,
        order=_outer_products(before * leave, arrive * emit * after),
    )
    return jnp.log(totals).sum(axis=(0, 2)), gradient


def _outer_products(left: Float[Array, "T B S"], right: Float[Array, "T B S"]) -> Array:
    """Returns their sum. In blocks, the transposes stay in a CPU's cache."""
    blocks = (x.reshape(math.gcd(len(x), 10), -1, x.shape[2]) for x in (left, right))
    return jnp.einsum("kbi,kbj->kij", *blocks, precision="highest").sum(axis=0)


def _product(rows: AnyArray, matrix: AnyArray) -> Array:
    return jnp.matmul(rows, matrix, precision="highest")
