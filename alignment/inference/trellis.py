"""Dynamic programming over a trellis with a column per word and a row per event (section 4.3).

Scores are logarithms, and -inf forbids. Every public function is jitted, and takes a trellis with
any leading batch axes. The recursions run from the last word to the first, so that paths can be
read off from the first word on, and ties go to the path that is first in dictionary order.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from alignment.inference.batching import AnyArray, in_batches
from alignment.inference.switching import best_switching_paths

NO_EVENT = -1  # In a path: a padded word, or any word of a path that does not exist.
_IN_CACHE = 200  # So many trellises of the usual size fit a CPU's cache.

Reduce = Callable[[Array], Array]  # Over the last axis: max to decode, or log-sum-exp to add up.


class StayOrSwitch(NamedTuple):
    """The edges after each word but the last, when every change of event there scores the same."""

    stay: Float[AnyArray, "*batch T-1"]
    switch: Float[AnyArray, "*batch T-1"]


class Factored(NamedTuple):
    """The edges after each word but the last, when the order of events counts the same everywhere.

    From event i to event j scores `leave[i] + order[i, j] + arrive[j]`. An event can also simply
    `stay`, which adds to the probability of leaving it and arriving at it again.
    """

    stay: Float[AnyArray, "*batch T-1 E"]
    leave: Float[AnyArray, "*batch T-1 E"]
    arrive: Float[AnyArray, "*batch T-1 E"]
    order: Float[AnyArray, "*batch E E"]


class Trellis(NamedTuple):
    """A path picks an event for each word, and scores the sum of its nodes, edges and entries.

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
    length: Int[AnyArray, "*batch"] | None = None
    mask: Bool[AnyArray, "*batch E"] | None = None


class Path(NamedTuple):
    """An event for each word, and the path's score. Where there is no such path, it is -inf."""

    events: Int[Array, "*batch T"]
    score: Float[Array, "*batch"]


@jax.jit
def best_path(trellis: Trellis) -> Path:
    """Returns the path of highest score (Viterbi). With `StayOrSwitch` it costs O(T E)."""
    if not isinstance(trellis.edges, StayOrSwitch):
        return _batched(_best_path, trellis)
    _check_shapes(trellis)
    batch = trellis.nodes.shape[:-2]
    flat = jax.tree.map(lambda x: x.reshape(math.prod(batch), *x.shape[len(batch) :]), trellis)
    in_cache = functools.partial(in_batches, _best_switching_paths, size=_IN_CACHE)
    paths = jax.lax.platform_dependent(flat, cpu=in_cache, default=_best_switching_paths)
    return jax.tree.map(lambda x: x.reshape(batch + x.shape[1:]), paths)


@functools.partial(jax.jit, static_argnames="k")
def best_paths(trellis: Trellis, k: int) -> Path:
    """Returns exactly the `k` best paths, best first, along a new axis after the batch's."""
    chex.assert_scalar_positive(k)
    return _batched(functools.partial(_best_paths, k=k), trellis)


@jax.jit
def log_partition(trellis: Trellis) -> Float[Array, "*batch"]:
    """Returns the log-sum-exp of all paths' scores. It is differentiable, -inf scores included."""
    return _batched(_log_partition, trellis)


@jax.jit
def marginals(trellis: Trellis) -> Float[Array, "*batch T E"]:
    """Returns the posterior that each word takes each event. It is 0 on padding."""
    nodes = jnp.asarray(trellis.nodes, float)
    return jax.grad(lambda nodes: log_partition(trellis._replace(nodes=nodes)).sum())(nodes)


class _Clean(NamedTuple):
    """One trellis, whose defaults are filled in and whose unread scores are harmless."""

    nodes: Float[Array, "T E"]
    edges: Any
    enter: Float[Array, " E"]
    real: Bool[Array, " T"]
    order: Float[AnyArray, "E E"] | None  # If there is one, the edges are the rest of `Factored`.


def _check_shapes(trellis: Trellis) -> None:
    *batch, words, events = trellis.nodes.shape
    chex.assert_axis_dimension_gt(trellis.nodes, -2, 0)
    chex.assert_axis_dimension_gt(trellis.nodes, -1, 0)
    if isinstance(edges := trellis.edges, Factored):
        chex.assert_shape(list(edges[:-1]), (*batch, words - 1, events))
        chex.assert_shape(edges.order, (*batch, events, events))
        chex.assert_equal(trellis.enter is None, True, custom_message="Put it in `arrive`.")
    else:
        dense = not isinstance(edges, StayOrSwitch)
        chex.assert_shape(jax.tree.leaves(edges), (*batch, words - 1, *(events, events) * dense))
    chex.assert_tree_shape_prefix((trellis.enter, trellis.mask), (*batch, events))
    chex.assert_tree_shape_prefix(trellis.length, batch)


def _batched(function: Callable[[_Clean], Any], trellis: Trellis) -> Any:
    _check_shapes(trellis)

    def mapped(trellis: Trellis) -> Any:
        return function(_clean(trellis))

    return functools.reduce(lambda f, _: jax.vmap(f), trellis.nodes.shape[:-2], mapped)(trellis)


def _clean(trellis: Trellis) -> _Clean:
    nodes, edges, enter, length, mask = trellis
    words, events = nodes.shape
    real = jnp.arange(words) < (words if length is None else length)
    mask = jnp.ones(events, bool) if mask is None else mask
    order = None
    each: Any
    if isinstance(edges, StayOrSwitch):
        each = StayOrSwitch(*(jnp.where(real[1:], scores, 0.0) for scores in edges))
    elif isinstance(edges, Factored):
        each = tuple(jnp.where(real[1:, None] & mask, scores, 0.0) for scores in edges[:-1])
        order = jnp.where(mask[:, None] & mask, edges.order, 0.0)
    else:
        each = jnp.where(real[1:, None, None] & mask[:, None] & mask, edges, 0.0)
    nodes = jnp.where(mask, jnp.where(real[:, None], nodes, 0.0), -jnp.inf)
    return _Clean(nodes, each, jnp.where(mask, 0.0 if enter is None else enter, 0.0), real, order)


def _edges_from(event: Int[Array, ""], edges: Any, trellis: _Clean) -> Float[Array, " E"]:
    """Returns the score of going from `event` at one word to each event at the next."""
    enter = trellis.enter
    stays = jnp.arange(len(enter)) == event
    if trellis.order is not None:
        stay, leave, arrive = edges
        moves = leave[event] + trellis.order[event] + arrive
        return jnp.where(stays, jnp.logaddexp(stay, moves), moves)
    if isinstance(edges, StayOrSwitch):
        return jnp.where(stays, edges.stay, edges.switch + enter)
    return edges[event] + jnp.where(stays, 0.0, enter)


def _edge_matrix(edges: Any, trellis: _Clean) -> Float[Array, "E E"]:
    return jax.vmap(_edges_from, (0, None, None))(jnp.arange(len(trellis.enter)), edges, trellis)


def _back_up(ahead: Array, edges: Any, trellis: _Clean, reduce: Reduce) -> Float[Array, " E"]:
    """Returns the score of going on from each event, given the score `ahead` of the next word."""
    if trellis.order is not None and reduce is not _max:
        stay, leave, arrive = edges
        return _log_add(stay + ahead, leave + _log_product(trellis.order, arrive + ahead))
    if not isinstance(edges, StayOrSwitch):
        return reduce(_edge_matrix(edges, trellis) + ahead)
    # A switch goes to any event but its own. Taking the best event apart from the rest gives
    # that for every event at once: only the best one has to fall back on the second best.
    entered = ahead + trellis.enter
    is_best = jnp.arange(len(entered)) == entered.argmax()
    others = jnp.where(
        is_best, reduce(jnp.where(is_best, -jnp.inf, entered)), _without(entered, reduce, is_best)
    )
    return reduce(jnp.stack([ahead + edges.stay, others + edges.switch], axis=-1))


def _without(scores: Array, reduce: Reduce, is_best: Array) -> Array:
    """Returns the log-sum-exp of all `scores` but each one. It does not hold for the best one."""
    total = reduce(scores)
    # Any other has at most half of the total, so taking it away loses no precision.
    share = jnp.where(is_best, -jnp.inf, scores) - jnp.where(jnp.isfinite(total), total, 0.0)
    return total + jnp.log1p(-jnp.exp(share))


def _suffix_scores(trellis: _Clean, reduce: Reduce) -> Float[Array, "T E"]:
    """Returns the score of all that follows from each node, the node itself included."""

    def step(ahead: Array, column: tuple[Array, Any, Array]) -> tuple[Array, Array]:
        nodes, edges, goes_on = column
        scores = nodes + jnp.where(goes_on, _back_up(ahead, edges, trellis, reduce), 0.0)
        return scores, scores

    nodes, edges, _, real, _ = trellis
    _, scores = jax.lax.scan(step, nodes[-1], (nodes[:-1], edges, real[1:]), reverse=True)
    return jnp.concatenate([scores, nodes[-1:]])


def _best_path(trellis: _Clean) -> Path:
    def step(event: Array, column: tuple[Any, Array]) -> tuple[Array, Array]:
        edges, ahead = column
        following = jnp.argmax(_edges_from(event, edges, trellis) + ahead)
        return following, following

    suffixes = _suffix_scores(trellis, _max)
    totals = trellis.enter + suffixes[0]
    _, rest = jax.lax.scan(step, totals.argmax(), (trellis.edges, suffixes[1:]))
    return _finish(jnp.append(totals.argmax(), rest), totals.max(), trellis.real)


def _best_switching_paths(trellises: Trellis) -> Path:
    nodes, edges, enter, real, _ = jax.vmap(_clean, out_axes=-1)(trellises)
    enter = jnp.zeros((1, 1)) if trellises.enter is None else enter  # XLA drops its additions.
    events, score = best_switching_paths(nodes, edges.stay, edges.switch, enter, real)
    return jax.vmap(_finish, in_axes=-1)(events, score, real)


def _best_paths(trellis: _Clean, k: int) -> Path:
    """Keeps the `k` best suffixes of each node, each with a pointer: `event * k + rank`."""
    nodes, edges, enter, real, _ = trellis
    ending = jnp.where(jnp.arange(k) == 0, 0.0, -jnp.inf)  # The last word has one suffix only.

    def step(ahead: Array, column: tuple[Array, Any, Array]) -> tuple[Array, Array]:
        nodes, edges, goes_on = column
        options = _edge_matrix(edges, trellis)[:, :, None] + ahead
        scores, pointers = jax.lax.top_k(options.reshape(len(enter), -1), k)
        return nodes[:, None] + jnp.where(goes_on, scores, ending), pointers.ravel()

    def follow(first: Array, score: Array) -> Path:
        _, rest = jax.lax.scan(lambda at, table: (table[at], table[at]), first, pointers)
        return _finish(jnp.append(first, rest) // k, score, real)

    last, columns = nodes[-1, :, None] + ending, (nodes[:-1], edges, real[1:])
    suffixes, pointers = jax.lax.scan(step, last, columns, reverse=True)
    totals = jnp.where(real[0], (enter[:, None] + suffixes).ravel(), -jnp.inf)
    scores, firsts = jax.lax.top_k(totals, k)
    paths = jax.vmap(follow)(firsts, scores)
    return paths._replace(score=jnp.where(real[0], paths.score, ending))


def _log_partition(trellis: _Clean) -> Float[Array, ""]:
    total = _log_sum_exp(trellis.enter + _suffix_scores(trellis, _log_sum_exp)[0])
    return jnp.where(trellis.real[0], total, 0.0)


def _finish(events: Array, score: Array, real: Array) -> Path:
    """Blanks the padding. With no words there is one path, which is empty and scores 0."""
    events = jnp.where(real & (score > -jnp.inf), events, NO_EVENT)
    return Path(events.astype(jnp.int32), jnp.where(real[0], score, 0.0))


def _max(scores: Array) -> Array:
    return scores.max(axis=-1)


def _log_product(matrix: Float[AnyArray, "E E"], vector: Float[Array, " E"]) -> Float[Array, " E"]:
    """Returns `log(exp(matrix) @ exp(vector))`. Terms under about 1e-30 of the largest are lost."""
    row_shifts, shift = _finite_or_zero(matrix.max(axis=1)), _finite_or_zero(vector.max())
    weights = jnp.exp(matrix - row_shifts[:, None])
    return row_shifts + shift + _log(jnp.dot(weights, jnp.exp(vector - shift), precision="highest"))


def _log_add(first: Array, second: Array) -> Array:
    shift = _finite_or_zero(jnp.maximum(first, second))
    return shift + _log(jnp.exp(first - shift) + jnp.exp(second - shift))


def _finite_or_zero(shift: AnyArray) -> Array:
    return jax.lax.stop_gradient(jnp.where(shift > -jnp.inf, shift, 0.0))


def _log(probability: Array) -> Array:
    """Takes what is too small to divide by as 0, where its gradient is 0."""
    possible = probability > 1e-30
    return jnp.where(possible, jnp.log(jnp.where(possible, probability, 1.0)), -jnp.inf)


def _log_sum_exp(scores: Array) -> Array:
    """Unlike JAX's own, this has a gradient of 0, and not NaN, where all the scores are -inf."""
    possible = (scores > -jnp.inf).any(axis=-1)
    total = jax.nn.logsumexp(jnp.where(possible[..., None], scores, 0.0), axis=-1)
    return jnp.where(possible, total, -jnp.inf)
