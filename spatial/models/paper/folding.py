"""A differentiable loop that stops early.

Puddle World's longest instruction has 43 words, and the longest of a batch of four has about 11.
With a `scan` over the padding, `puddle_rl` takes over half as long again. JAX cannot differentiate
a loop of traced length in reverse, so this one runs itself backward.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

_Step = Callable[[Array, Any, Array], Any]

_read = functools.partial(
    jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False
)
_write = functools.partial(
    jax.lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def fold_first(
    step: _Step, weights: Array, state: Any, inputs: Array, count: Int[Array, ""]
) -> Any:
    """Returns the state after `step(weights, state, x)` for each `x` of `inputs[:count]`."""
    return jax.lax.fori_loop(0, count, lambda t, s: step(weights, s, _read(inputs, t)), state)


def _forward(step: _Step, weights: Array, state: Any, inputs: Array, count: Array) -> Any:
    """Keeps the state that each step starts from."""

    def advance(t: Array, carry: Any) -> Any:
        state, history = carry
        history = jax.tree.map(lambda kept, new: _write(kept, new, t), history, state)
        return step(weights, state, _read(inputs, t)), history

    history = jax.tree.map(lambda x: jnp.zeros((len(inputs), *x.shape), x.dtype), state)
    state, history = jax.lax.fori_loop(0, count, advance, (state, history))
    return state, (weights, history, inputs, count)


def _backward(step: _Step, saved: Any, d_state: Any) -> Any:
    """Applies `jax.vjp` of each step, from the last to the first."""
    weights, history, inputs, count = saved

    def retreat(done: Array, carry: Any) -> Any:
        (d_weights, d_state, d_inputs), t = carry, count - 1 - done
        state, x = jax.tree.map(lambda kept: _read(kept, t), (history, inputs))
        d_step, d_state, d_x = jax.vjp(step, weights, state, x)[1](d_state)
        return d_weights + d_step, d_state, _write(d_inputs, d_x, t)

    start = jnp.zeros_like(weights), d_state, jnp.zeros_like(inputs)
    return *jax.lax.fori_loop(0, count, retreat, start), None


fold_first.defvjp(_forward, _backward)
