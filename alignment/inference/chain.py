"""Inference in one linear chain of T steps and S states: the backward recursion, and Viterbi.

A path picks a state at each step, and scores the sum of its nodes and edges. The recursion runs
from the last step to the first, so that a path is read off from the first step on, and ties go to
the path that is first in dictionary order.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from alignment.inference.batching import AnyArray
from alignment.inference.semirings import LOG, MAX, Semiring

NO_STATE = -1  # In a path: padding, or any step of a path that does not exist.


class Chain(NamedTuple):
    """The scores of one sequence.

    Attributes:
        initial: The score of starting in each state.
        nodes: The score of each state at each step.
        edges: A pytree whose arrays have a first axis of T-1, or of 1 if all steps share them. One
            step's edges have the method `back_up` and, to decode, `onward`, as in `edges.py`.
        mask: True at each step of the sequence, and False on the padding after it.
    """

    initial: Float[Array, " S"]
    nodes: Float[Array, "T S"]
    edges: Any
    mask: Bool[AnyArray, " T"]


class Path(NamedTuple):
    """An event for each word, and the path's score. Where there is no such path, it is -inf."""

    events: Int[Array, "*batch T"]
    score: Float[Array, "*batch"]


def backward(chain: Chain, semiring: Semiring) -> tuple[Float[Array, "T S"], Float[Array, ""]]:
    """Returns the score of all that follows from each node, and the score of all paths together.

        beta[t, i] = nodes[t, i] + semiring.sum(edges[t, i, j] + beta[t + 1, j] for each j)

    In each step's `beta`, the semiring's `shift` of every later step is left out.
    """

    # So that a gradient stores a score for each state, and not one for each edge.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(ahead: Array, edges: Any, nodes: Array, has_next: Array) -> tuple[Array, Any]:
        shift = semiring.shift(ahead)
        beta = nodes + jnp.where(has_next, edges.back_up(ahead - shift, semiring), 0.0)
        return beta, (beta, shift)

    initial, nodes, _, mask = _pad(chain)
    first, (betas, shifts) = _scan(step, nodes[-1], chain, nodes[:-1], mask[1:], reverse=True)
    return jnp.vstack([betas, nodes[-1]]), semiring.sum(initial + first) + shifts.sum()


def log_partition(chain: Chain) -> Float[Array, ""]:
    """Returns the log-sum-exp of all paths' scores.

    Its gradient by a score is the posterior that a path uses it, which is forward-backward.
    """
    return backward(chain, LOG)[1]


def viterbi(chain: Chain) -> Path:
    """Returns the path of highest score: one scan back for the scores, and one forward to pick.

        beta[t, i] = nodes[t, i] + max(edges[t, i, j] + beta[t + 1, j] for each j)
        z[t + 1] = argmax(edges[t, z[t], j] + beta[t + 1, j] for each j)

    `edges.Dense` has both steps for a plain matrix.
    """

    def step(state: Array, edges: Any, ahead: Array) -> tuple[Array, Array]:
        following = jnp.argmax(edges.onward(state, ahead))
        return following, following

    betas, score = backward(chain, MAX)
    first = jnp.argmax(chain.initial + betas[0])
    _, rest = _scan(step, first, chain, betas[1:])
    return _path(jnp.append(first, rest), score, chain)


def k_best(chain: Chain, k: int) -> Path:
    """Returns the `k` best paths, best first.

    Each node keeps its `k` best suffixes, and each of those a pointer: `state * k + rank`.
    """
    initial, nodes, _, mask = _pad(chain)
    states = jnp.arange(len(initial))
    ending = jnp.where(jnp.arange(k) == 0, 0.0, -jnp.inf)  # The last step has one suffix only.

    def step(ahead: Array, edges: Any, nodes: Array, has_next: Array) -> tuple[Array, Array]:
        options = jax.vmap(lambda state: edges.onward(state, 0.0))(states)[:, :, None] + ahead
        scores, pointers = jax.lax.top_k(options.reshape(len(states), -1), k)
        return nodes[:, None] + jnp.where(has_next, scores, ending), pointers.ravel()

    def follow(score: Array, first: Array) -> Path:
        _, rest = jax.lax.scan(lambda at, table: (table[at], table[at]), first, pointers)
        return _path(jnp.append(first, rest) // k, score, chain)

    last = nodes[-1, :, None] + ending
    suffixes, pointers = _scan(step, last, chain, nodes[:-1], mask[1:], reverse=True)
    return jax.vmap(follow)(*jax.lax.top_k((initial[:, None] + suffixes).ravel(), k))


def split_shared(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Lets `scan` or `vmap` broadcast the arrays whose first axis is 1, without copying them.

    Returns the other arrays, to map over, and a function that makes a slice of them a whole tree.
    """

    def merge(sliced: Any) -> Any:
        return jax.tree.map(lambda whole, part: whole[0] if part is None else part, tree, sliced)

    return jax.tree.map(lambda x: None if len(x) == 1 else x, tree), merge


def _scan(
    step: Callable[..., Any], carry: Array, chain: Chain, *inputs: AnyArray, reverse: bool = False
) -> Any:
    """Scans `step(carry, edges, *inputs)` over the steps between the chain's nodes."""
    varying, merge = split_shared(chain.edges)
    return jax.lax.scan(
        lambda carry, x: step(carry, merge(x[0]), *x[1]), carry, (varying, inputs), reverse=reverse
    )


def _pad(chain: Chain) -> Chain:
    """Allows just one state on padding, so that an empty chain has one path, which scores 0."""
    initial, nodes, edges, mask = chain
    only_first = jnp.where(jnp.arange(len(initial)) == 0, 0.0, -jnp.inf)
    nodes = jnp.where(mask[:, None], nodes, only_first)
    return Chain(jnp.where(mask[0], initial, 0.0), nodes, edges, mask)


def _path(states: Array, score: Array, chain: Chain) -> Path:
    exists = chain.mask & (score > -jnp.inf)
    return Path(jnp.where(exists, states, NO_STATE).astype(jnp.int32), score)
