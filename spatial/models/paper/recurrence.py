"""The LSTM's recurrence: its definition, and a form that is faster on a CPU."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_read = functools.partial(
    jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False
)
_write = functools.partial(
    jax.lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False
)


def lstm_cell(memory: Float[Array, "B F"], gates: Float[Array, "B 4*F"]) -> tuple[Array, Array]:
    """Returns the next memory and hidden state, given the logits of the gates."""
    write, forget, candidate, read = jnp.split(gates, 4, axis=-1)
    memory = jax.nn.sigmoid(forget) * memory + jax.nn.sigmoid(write) * jnp.tanh(candidate)
    return memory, jax.nn.sigmoid(read) * jnp.tanh(memory)


def lstm(
    weights: Float[Array, "F+D 4*F"], words: Float[Array, "T B D"], lengths: Int[Array, "B"]
) -> Float[Array, "B F"]:
    """Returns the hidden state after each sequence's last word."""

    def step(state: tuple[Array, Array], word: Array) -> tuple[tuple[Array, Array], Array]:
        memory, hidden = lstm_cell(state[0], jnp.hstack([state[1], word]) @ weights)
        return (memory, hidden), hidden

    zeros = jnp.zeros((len(lengths), weights.shape[1] // 4))
    _, hidden = jax.lax.scan(step, (zeros, zeros), words)
    return jnp.vstack([zeros[None], hidden])[lengths, jnp.arange(len(lengths))]


@jax.custom_vjp
def fast_lstm(weights: Array, words: Array, lengths: Array) -> Float[Array, "B F"]:
    """Returns `lstm(weights, words, lengths)`, and stops at the batch's longest sequence.

    Puddle World is padded to 43 words, and the longest of four has about 11. Reading the padding
    would add over half to the time of `puddle_rl`. JAX cannot differentiate a loop of traced length
    in reverse, so `_backward` runs it backward.
    """
    return _forward(weights, words, lengths)[0]


def _forward(weights: Array, words: Array, lengths: Array) -> tuple[Array, Any]:
    """Keeps what each step is given, which is the hidden state and the word, and what it finds."""
    (steps, batch, _), features = words.shape, weights.shape[1] // 4

    def step(t: Array, carry: Any) -> Any:
        memory, (inputs, memories, gates) = carry
        logits = _read(inputs, t) @ weights
        memory, hidden = lstm_cell(memory, logits)
        history = _write(inputs, hidden, t + 1), _write(memories, memory, t + 1)
        return memory, (*history, _write(gates, logits, t))

    inputs = jnp.pad(words, ((0, 1), (0, 0), (features, 0)))
    memories, gates = (jnp.zeros((steps + 1, batch, n * features)) for n in (1, 4))
    _, history = jax.lax.fori_loop(0, lengths.max(), step, (memories[0], (inputs, memories, gates)))
    return history[0][lengths, jnp.arange(batch), :features], (weights, lengths, *history)


def _backward(saved: Any, d_last: Array) -> tuple[Array, Array, None]:
    weights, lengths, inputs, memory, gates = saved
    longest, (to_hidden, to_word) = lengths.max(), jnp.split(weights.T, [d_last.shape[1]], 1)

    def step(done: Array, carry: Any) -> Any:
        (d_memory, d_hidden, d_gates), t = carry, longest - 1 - done
        d_hidden = jnp.where((lengths == t + 1)[:, None], d_last, d_hidden)
        _, pull_back = jax.vjp(lstm_cell, _read(memory, t), _read(gates, t))
        d_memory, d_step = pull_back((d_memory, d_hidden))
        return d_memory, d_step @ to_hidden, _write(d_gates, d_step, t)

    start = jax.tree.map(jnp.zeros_like, (d_last, d_last, gates))
    *_, d_gates = jax.lax.fori_loop(0, longest, step, start)
    d_weights = inputs.reshape(-1, len(weights)).T @ d_gates.reshape(-1, weights.shape[1])
    return d_weights, (d_gates @ to_word)[:-1], None


fast_lstm.defvjp(_forward, _backward)
