"""Viterbi when every change of event scores the same, in O(words x events).

The trellises lie along the last axis, so that each step is a few long vector operations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class _Leaders(NamedTuple):
    """The two best events to enter at a word. A switch goes to the first that is not its own."""

    best: Int[Array, " B"]
    best_score: Float[Array, " B"]
    second: Int[Array, " B"]
    second_score: Float[Array, " B"]


def best_switching_paths(
    nodes: Float[Array, "T E B"],
    stay: Float[Array, "T-1 B"],
    switch: Float[Array, "T-1 B"],
    enter: Float[Array, "#E #B"],
    real: Bool[Array, "T B"],
) -> tuple[Int[Array, "T B"], Float[Array, " B"]]:
    """Returns each trellis's best path and its score. Words that are not `real` score nothing."""
    events, most = jnp.arange(nodes.shape[1])[:, None], enter.max(axis=0)

    def back_up(ahead: Array, column: tuple[Array, ...]) -> tuple[Array, tuple[Array, _Leaders]]:
        nodes, stay, switch, goes_on = column
        best, best_score = _first_best(ahead + enter)

        def runner_up() -> tuple[Array, Array]:
            return _first_best(jnp.where(events == best, -jnp.inf, ahead + enter))

        # Where it is better to stay than to switch, the best event has no use for another.
        second = jax.lax.platform_dependent(
            cpu=lambda: jax.lax.cond(
                jnp.all(stay > switch + most), lambda: (best, best_score), runner_up
            ),
            default=runner_up,
        )
        leaders = _Leaders(best, best_score, *second)
        other = jnp.where(events == best, leaders.second_score, best_score)
        onward = jnp.maximum(ahead + stay, other + switch)
        return nodes + jnp.where(goes_on, onward, 0.0), (ahead, leaders)

    def follow(event: Array, column: tuple[Array, _Leaders, Array, Array]) -> tuple[Array, Array]:
        ahead, leaders, stay, switch = column
        is_best = event == leaders.best
        other = jnp.where(is_best, leaders.second, leaders.best)
        switching = jnp.where(is_best, leaders.second_score, leaders.best_score) + switch
        staying = ahead[event, jnp.arange(len(event))] + stay
        stays = (staying > switching) | ((staying == switching) & (event < other))
        return (following := jnp.where(stays, event, other)), following

    columns = (nodes[:-1], stay, switch, real[1:])
    suffixes, seen = jax.lax.scan(back_up, nodes[-1], columns, reverse=True)
    first, score = _first_best(enter + suffixes)
    return jnp.vstack([first, jax.lax.scan(follow, first, (*seen, stay, switch))[1]]), score


def _first_best(scores: Float[Array, "E B"]) -> tuple[Int[Array, " B"], Float[Array, " B"]]:
    """Returns `argmax` and `max`. Unlike `argmax`, plain reductions are vectorized."""
    highest, places = scores.max(axis=0), jnp.arange(len(scores), dtype=scores.dtype)[:, None]
    return jnp.where(scores == highest, places, places[-1]).min(axis=0).astype(jnp.int32), highest
