"""An LSTM that reads a padded batch only as far as its longest instruction.

Most instructions have about 8 words and the longest has 43, so a `scan` over the padded length
spends most of a training step on padding. A loop of dynamic length does not, but JAX cannot
differentiate one in reverse, so backpropagation through time is spelled out here.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from spatial.vocabulary import PADDING

_WORD_SCALE = 0.3  # Small, so that a rare word, which training hardly moves, adds little noise.


def read_instruction(
    tokens: Int[Array, "B T"], token_count: int, word_features: int, features: int
) -> Float[Array, "B F"]:
    """Embeds the words and runs an `LSTM` over them. Call it inside a compact module."""
    word_init = nn.initializers.normal(_WORD_SCALE)
    words = nn.Embed(token_count, word_features, embedding_init=word_init, name="words")
    return LSTM(features, name="lstm")(words(tokens.T), tokens.T != PADDING)


class LSTM(nn.Module):
    """Returns the hidden state after each sequence's last present input."""

    features: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "T B D"], present: Bool[Array, "T B"]
    ) -> Float[Array, "B F"]:
        shape = (self.features, 4 * self.features)
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), shape)
        gates = nn.Dense(shape[1], bias_init=_open_forget_gate, name="input")(inputs)
        return _final_hidden(recurrent, gates, present)


def _open_forget_gate(key: Array, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Starts that gate's bias at 1, so that an instruction's first words reach its end."""
    return jnp.repeat(jnp.array([0, 1, 0, 0], dtype), shape[0] // 4)


class _State(NamedTuple):
    hidden: Float[Array, "B F"]
    memory: Float[Array, "B F"]


class _Tape(NamedTuple):
    """What each step was given, kept for the backward pass."""

    gates: Float[Array, "T B 4F"]
    hidden: Float[Array, "T B F"]
    memory: Float[Array, "T B F"]


def _cell(gates: Float[Array, "B 4F"], state: _State, present: Bool[Array, "B"]) -> _State:
    """One step, given the gates' pre-activations. Padding leaves the state as it is."""
    write, forget, _, read = jnp.split(nn.sigmoid(gates), 4, axis=-1)
    candidate = jnp.tanh(jnp.split(gates, 4, axis=-1)[2])
    memory = forget * state.memory + write * candidate
    updated = _State(read * jnp.tanh(memory), memory)
    return jax.tree.map(lambda new, old: jnp.where(present[:, None], new, old), updated, state)


def _longest(present: Bool[Array, "T B"]) -> Array:
    # Unsigned, so that indexing by step needs no handling of negative indices.
    return jnp.max(present * jnp.arange(1, len(present) + 1, dtype=jnp.uint32)[:, None])


def _write(steps: Array, t: Array, value: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(steps, value, t, axis=0)


@jax.custom_vjp
def _final_hidden(
    recurrent: Float[Array, "F 4F"], inputs: Float[Array, "T B 4F"], present: Bool[Array, "T B"]
) -> Float[Array, "B F"]:
    return _forward(recurrent, inputs, present)[0]


def _forward(
    recurrent: Array, inputs: Array, present: Array
) -> tuple[Array, tuple[Array, Array, _Tape]]:
    def read(t: Array, carry: tuple[_State, _Tape]) -> tuple[_State, _Tape]:
        state, tape = carry
        gates = inputs[t] + state.hidden @ recurrent
        tape = jax.tree.map(lambda kept, now: _write(kept, t, now), tape, _Tape(gates, *state))
        return _cell(gates, state, present[t]), tape

    zeros = jnp.zeros((*present.shape, len(recurrent)), inputs.dtype)
    start = _State(zeros[0], zeros[0]), _Tape(jnp.zeros_like(inputs), zeros, zeros)
    state, tape = jax.lax.fori_loop(jnp.uint32(0), _longest(present), read, start)
    return state.hidden, (recurrent, present, tape)


def _backward(saved: tuple[Array, Array, _Tape], d_hidden: Array) -> tuple[Array, Array, None]:
    recurrent, present, tape = saved
    longest = _longest(present)

    def unread(count: Array, carry: tuple[_State, Array]) -> tuple[_State, Array]:
        d_state, d_inputs = carry
        t = longest - 1 - count
        before = _State(tape.hidden[t], tape.memory[t])
        _, pull_back = jax.vjp(functools.partial(_cell, present=present[t]), tape.gates[t], before)
        d_gates, d_state = pull_back(d_state)
        d_state = _State(d_state.hidden + d_gates @ recurrent.T, d_state.memory)
        return d_state, _write(d_inputs, t, d_gates)

    start = _State(d_hidden, jnp.zeros_like(d_hidden)), jnp.zeros_like(tape.gates)
    _, d_inputs = jax.lax.fori_loop(jnp.uint32(0), longest, unread, start)
    return jnp.einsum("tbf,tbg->fg", tape.hidden, d_inputs), d_inputs, None


_final_hidden.defvjp(_forward, _backward)
