"""Dynamic programming over a trellis with a column per word and a row per event (section 4.3).

These are the functions of `chain.py`, jitted, for a trellis with any leading batch axes. Scores
are logarithms, -inf forbids, and ties go to the path that is first in dictionary order.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from alignment.inference import chain
from alignment.inference.batching import AnyArray
from alignment.inference.chain import Chain, Path, split_shared
from alignment.inference.edges import Dense, Factored, Switching


class StayOrSwitch(NamedTuple):
    """The edges after each word but the last, when every change of event there scores the same."""

    stay: Float[AnyArray, "*batch T-1"] | float
    switch: Float[AnyArray, "*batch T-1"] | float


class Trellis(NamedTuple):
    """A path picks an event for each word, and scores the sum of its nodes, edges and entries.

    Every array but `nodes` broadcasts to its shape, as in NumPy. So one `[E, E]` matrix serves as
    the edges of every word of every trellis, and `[B, 1, E, E]` gives each trellis its own.

    Attributes:
        nodes: The score of each word under each event.
        edges: `StayOrSwitch`, `Factored`, or the score from each event (rows) to each (columns).
        enter: Counts once for each run of words under an event. The default is 0. `Factored`
            edges take none, since they have `arrive`.
        length: The number of words. What lies beyond is not read. The default is all.
        mask: The events that a path may use. The others are not read. The default is all.
    """

    nodes: Float[AnyArray, "*batch T E"]
    edges: StayOrSwitch | Factored | Float[AnyArray, "*batch T-1 E E"]
    enter: Float[AnyArray, "*batch E"] | None = None
    length: Int[AnyArray, "*batch"] | int | None = None
    mask: Bool[AnyArray, "*batch E"] | None = None


@jax.jit
def best_path(trellis: Trellis) -> Path:
    """Returns the path of highest score (Viterbi). With `StayOrSwitch` it costs O(T E)."""
    return _map_chains(chain.viterbi, _complete(trellis))


@functools.partial(jax.jit, static_argnames="k")
def best_paths(trellis: Trellis, k: int) -> Path:
    """Returns exactly the `k` best paths, best first, along a new axis after the batch's."""
    chex.assert_scalar_positive(k)
    return _map_chains(functools.partial(chain.k_best, k=k), _complete(trellis))


@jax.jit
def log_partition(trellis: Trellis) -> Float[Array, "*batch"]:
    """Returns the log-sum-exp of all paths' scores. It is differentiable, -inf scores included."""
    return _map_chains(chain.log_partition, _complete(trellis))


@jax.jit
def marginals(trellis: Trellis) -> Float[Array, "*batch T E"]:
    """Returns the posterior that each word takes each event. It is 0 on padding."""
    nodes = jnp.asarray(trellis.nodes, float)
    return jax.grad(lambda nodes: log_partition(trellis._replace(nodes=nodes)).sum())(nodes)


def _complete(trellis: Trellis) -> Trellis:
    """Fills in the defaults, checks the shapes, and gives each array the axes that it lacks."""
    nodes, edges, enter, length, mask = trellis
    *batch, words, events = nodes.shape
    chex.assert_scalar_positive(words * events)
    steps: Any = (*batch, words - 1)  # The shapes stand where the edges' arrays do.
    edge_shapes: Any = (*steps, events, events)
    if isinstance(edges, StayOrSwitch):
        edge_shapes = StayOrSwitch(steps, steps)
    elif isinstance(edges, Factored):
        chex.assert_equal(enter is None, True, custom_message="Put `enter` in `arrive`.")
        by_event, order = cast(Any, ((*steps, events), (*batch, events, events)))
        edge_shapes = Factored(by_event, by_event, by_event, order)

    def expand(array: Any, shape: Any, default: Any = None) -> Array:
        array = jnp.array(default if array is None else array, ndmin=len(shape))
        chex.assert_shape(array, [{1, size} for size in shape])
        return array

    return Trellis(
        nodes,
        jax.tree.map(expand, edges, edge_shapes),
        expand(enter, (*batch, events), default=0.0),
        expand(length, batch, default=words),
        expand(mask, (*batch, events), default=True),
    )


def _map_chains(function: Callable[[Chain], Any], trellis: Trellis) -> Any:
    """Applies `function` to each trellis of a complete batch."""
    if trellis.nodes.ndim == 2:
        return function(_as_chain(*trellis))
    varying, merge = split_shared(trellis)
    mapped = jax.vmap(lambda x: _map_chains(function, merge(x)), axis_size=len(trellis.nodes))
    return mapped(varying)


def _as_chain(nodes: AnyArray, edges: Any, enter: Any, length: Any, mask: Any) -> Chain:
    """Folds `enter` and `mask` into one trellis's scores. What is not read may be NaN."""
    words, events = nodes.shape
    is_word, mask = jnp.arange(words) < length, jnp.broadcast_to(mask, events)
    enter = jnp.where(mask, enter, 0.0)

    def read(scores: AnyArray, used: Array | bool) -> Array:
        if len(scores) == words - 1:
            used &= jnp.expand_dims(is_word[1:], range(1, scores.ndim))
        return jnp.where(used, scores, 0.0)

    if isinstance(edges, Factored):
        stay, leave, arrive = (read(scores, mask) for scores in edges[:3])
        order = jnp.where(jnp.outer(mask, mask), edges.order, 0.0)
        edges = Factored(stay, leave, arrive, order[None])
    elif isinstance(edges, StayOrSwitch):
        stay, switch = (read(jnp.asarray(scores), True) for scores in edges)
        edges = Switching(stay, switch, enter[None])
    else:
        edges = Dense(read(edges, jnp.outer(mask, mask)) + jnp.where(jnp.eye(events), 0.0, enter))
    return Chain(enter, jnp.where(mask, nodes, -jnp.inf), edges, is_word)
