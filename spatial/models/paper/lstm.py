"""The LSTM that reads an instruction into a vector."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.models.paper.recurrence import fast_lstm, lstm
from spatial.models.paper.weights import Weights
from spatial.platforms import on_cpu
from spatial.text.vocabulary import PADDING

_WORD_SCALE = 0.3  # Small, so that a rare word, which training hardly moves, adds little noise.


def read_instruction(
    observation: Observation, token_count: int, word_features: int, features: int
) -> Float[Array, "B F"]:
    """Returns an LSTM's last state, over embeddings and any word vectors. Use `nn.compact`."""
    init, tokens = nn.initializers.normal(_WORD_SCALE), observation.tokens
    words = nn.Embed(token_count, word_features, embedding_init=init, name="words")(tokens)
    if observation.word_vectors is not None:
        words = jnp.append(words, observation.word_vectors, axis=-1)
    return LSTM(features, name="lstm")(words, tokens != PADDING)


class LSTM(nn.Module):
    """Returns the hidden state after each sequence's last input. Padding comes after that."""

    features: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "B T D"], present: Bool[Array, "B T"]
    ) -> Float[Array, "B F"]:
        gates, init = 4 * self.features, nn.initializers.lecun_normal()
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (self.features, gates))
        kernel, bias = Weights((inputs.shape[2], gates), init, _open_forget_gate, name="input")()
        weights = jnp.vstack([recurrent, kernel, bias])
        words = jnp.dstack([inputs, jnp.ones_like(present)])  # The 1 is for the bias.
        # An accelerator would wait for the host at each word of a loop of unknown length.
        read = fast_lstm if on_cpu() else lstm
        return read(weights, words.swapaxes(0, 1), present.sum(axis=1))


def _open_forget_gate(key: Array, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """Starts that gate's bias at 1, so that an instruction's first words reach its end."""
    return jnp.repeat(jnp.array([0, 1, 0, 0], dtype), shape[0] // 4)
