"""An LSTM that, on a CPU, reads a padded batch only as far as its longest instruction.

Most instructions have about 8 words and the longest has 43, so a `scan` over the padded length
spends most of a training step on padding. A loop of dynamic length does not, but JAX cannot
differentiate one in reverse, so backpropagation through time is spelled out here. On two CPU cores
the gradient is 6.6 times as fast as with Flax's `OptimizedLSTMCell` at batch 4, and 2.5 at 32.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from spatial.data.encoding import Observation
from spatial.models.linear import AffineWeights
from spatial.platforms import lookup
from spatial.text.vocabulary import PADDING

_WORD_SCALE = 0.3  # Small, so that a rare word, which training hardly moves, adds little noise.
_SCALE = np.array([[0.5], [0.5], [1.0], [0.5]], np.float32)  # See `_forward`.
_LANES = 16  # The state is padded to a multiple of this, or its loops are not vectorized.


def read_instruction(
    observation: Observation, token_count: int, word_features: int, features: int
) -> Float[Array, "B F"]:
    """Returns an LSTM's last state, over embeddings and any word vectors. Use `nn.compact`."""
    word_init = nn.initializers.normal(_WORD_SCALE)
    tokens = observation.tokens.T
    embed = nn.Embed(token_count, word_features, embedding_init=word_init, name="words")
    words = lookup(embed.embedding, tokens)
    if observation.word_vectors is not None:
        words = jnp.append(words, observation.word_vectors.swapaxes(0, 1), axis=-1)
    return LSTM(features, name="lstm")(words, tokens != PADDING)


class LSTM(nn.Module):
    """Returns the hidden state after each sequence's last input. Padding comes after that."""

    features: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "T B D"], present: Bool[Array, "T B"]
    ) -> Float[Array, "B F"]:
        features, spare = self.features, -self.features % _LANES
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (features, 4 * features))
        affine = AffineWeights(inputs.shape[2], (4 * features,), _open_forget_gate, name="input")()
        # The spare features have weights of 0, and so they stay 0.
        weights = jnp.vstack([jnp.pad(recurrent, ((0, spare), (0, 0))), affine])
        weights = jnp.pad(weights.reshape(-1, features), ((0, 0), (0, spare)))
        weights = weights.reshape(-1, 4 * (features + spare))
        with_one = jnp.pad(inputs, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        return _final_hidden(weights, with_one, present.sum(axis=0))[:, :features]


def _open_forget_gate(key: Array, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Starts that gate's bias at 1, so that an instruction's first words reach its end."""
    return jnp.repeat(jnp.array([0, 1, 0, 0], dtype), shape[0] // 4)


class _Tape(NamedTuple):
    """What each step was given, and its gates: write, forget, candidate and read."""

    given: Float[Array, "T+1 B F+D"]  # The hidden state, and then the input.
    memory: Float[Array, "T+1 B F"]
    gates: Float[Array, "T B 4 F"]


_at = functools.partial(jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


def _write(steps: Array, t: Array, value: ArrayLike) -> Array:
    return jax.lax.dynamic_update_index_in_dim(steps, value, t, 0, allow_negative_indices=False)


@jax.custom_vjp
def _final_hidden(
    weights: Float[Array, "F+D 4F"], inputs: Float[Array, "T B D"], lengths: Int[Array, "B"]
) -> Float[Array, "B F"]:
    return _forward(weights, inputs, lengths)[0]


def _forward(
    weights: Array, inputs: Array, lengths: Array
) -> tuple[Array, tuple[Array, Array, _Tape]]:
    """A sequence runs on past its end, where nothing reads it."""
    (steps, batch, _), features = inputs.shape, weights.shape[1] // 4

    def step(t: Array, tape: _Tape) -> _Tape:
        scores = (_at(tape.given, t) @ weights).reshape(batch, 4, features)
        # Three sigmoids and a tanh at once, since sigmoid(x) = (1 + tanh(x / 2)) / 2.
        gates = _write(tape.gates, t, 1 - _SCALE + _SCALE * jnp.tanh(_SCALE * scores))
        write, forget, candidate, read = jnp.unstack(_at(gates, t), axis=1)
        memory = _write(tape.memory, t + 1, forget * _at(tape.memory, t) + write * candidate)
        return _Tape(_write(tape.given, t + 1, read * jnp.tanh(_at(memory, t + 1))), memory, gates)

    blank = _Tape(
        given=jnp.pad(inputs, ((0, 1), (0, 0), (features, 0))),
        memory=jnp.zeros((steps + 1, batch, features), inputs.dtype),
        gates=jnp.zeros((steps, batch, 4, features), inputs.dtype),
    )
    tape = jax.lax.fori_loop(0, _steps(lengths, blank), step, blank)
    return tape.given[lengths, jnp.arange(batch), :features], (weights, lengths, tape)


def _backward(saved: tuple[Array, Array, _Tape], d_last: Array) -> tuple[Array, Array, None]:
    weights, lengths, tape = saved
    (batch, features), longest, back = d_last.shape, _steps(lengths, tape), _transpose(weights)

    def step(count: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (d_hidden, d_memory, d_scores), t = carry, longest - 1 - count
        gates, shown = _at(tape.gates, t), jnp.tanh(_at(tape.memory, t + 1))
        write, forget, candidate, read = jnp.unstack(gates, axis=1)
        d_hidden = jnp.where((lengths == t + 1)[:, None], d_last, d_hidden)
        d_memory += d_hidden * read * (1 - shown**2)
        d_gates = [d_memory * each for each in (candidate, _at(tape.memory, t), write)]
        slopes = _SCALE**2 - (gates - 1 + _SCALE) ** 2
        d_step = (jnp.stack([*d_gates, d_hidden * shown], axis=1) * slopes).reshape(batch, -1)
        return d_step @ recurrent, d_memory * forget, _write(d_scores, t, d_step)

    recurrent, zeros = back[:, :features], jnp.zeros_like(d_last)
    start = zeros, zeros, jnp.zeros((len(tape.given), batch, 4 * features), zeros.dtype)
    d_scores = jax.lax.fori_loop(0, longest, step, start)[2]
    given = _transpose(tape.given.reshape(-1, len(weights)))
    return given @ d_scores.reshape(-1, 4 * features), (d_scores @ back[:, features:])[:-1], None


def _steps(lengths: Array, tape: _Tape) -> Array:
    """A GPU would wait for the host at each word of a loop whose length it has computed."""
    padded = len(tape.gates)
    return jax.lax.platform_dependent(lengths, cpu=jnp.max, default=lambda _: jnp.int32(padded))


def _transpose(matrix: Array) -> Array:
    """Makes a copy. XLA would fold the transpose into a product, whose kernel is slower."""
    return jax.lax.optimization_barrier(matrix.T)


_final_hidden.defvjp(_forward, _backward)
