"""Reads an instruction into slots: one for the whole, and one for each mention of a landmark."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spatial.models.goal.gru import BidirectionalGRU
from spatial.models.goal.layers import GAIN, pick_mentions, relative_positions
from spatial.text.vocabulary import PADDING

_HEADS = 4
_NEARBY = 10  # Attention tells distances apart up to this many words.
_NAMED = 6.0  # The logit that a word starts with for a kind whose name it is part of.


class Slots(NamedTuple):
    """The whole instruction's slot comes first in `states`."""

    states: Float[Array, "B 1+M F"]
    kinds: Float[Array, "B M K"]  # The probability that a mention names each kind.
    salience: Float[Array, "B M"]  # From 0 to 1. A mention's effects must be scaled by it.
    words: Int[Array, "B M"]  # The place of each mention's own word, in order.
    in_context: Float[Array, "B T _"]  # Each word's state.


class SlotReader(nn.Module):
    """A GRU picks the words that name landmarks, and each then attends to the words around it.

    Attributes:
        names: The token ids of each kind's name. Any further kinds have none.
    """

    token_count: int
    names: tuple[tuple[int, ...], ...]
    features: int
    mentions: int
    rounds: int
    dropout: float
    layers: int = 1

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "B T"],
        vectors: Float[Array, "B T D"] | None,
        copies: Float[Array, "B K"],
        training: bool,
    ) -> Slots:
        present, drop = tokens != PADDING, nn.Dropout(self.dropout, deterministic=not training)
        kinds, is_name = self._name_kinds(tokens, vectors, copies)
        has_copies = jax.lax.stop_gradient(kinds) @ (copies[..., None] > 1)
        table = self.param("words", nn.initializers.normal(0.3), (self.token_count, self.features))
        given = (drop(jnp.asarray(table)[tokens]), is_name, vectors, has_copies)
        words = jnp.dstack([x for x in given if x is not None])
        in_context = BidirectionalGRU(self.features, name="gru")(words, present)
        for layer in range(1, self.layers):
            in_context += BidirectionalGRU(self.features, name=f"gru{layer}")(in_context, present)
        states = jnp.dstack([drop(in_context), words])

        scores = nn.Dense(1, name="salience")(states)[..., 0] + 4 * is_name - 2
        key = self.make_rng("dropout") if training else None
        places, salience = pick_mentions(scores, present, self.mentions, key)
        pick = jax.nn.one_hot(places, tokens.shape[1])

        whole = states.max(axis=1, where=present[..., None], initial=-10, keepdims=True)
        whole = nn.Dense(2 * self.features, name="whole")(whole)
        own = nn.Dense(2 * self.features, name="own")(pick @ states)
        slots = self._attend(jnp.hstack([whole, own]), states, places, present)
        return Slots(nn.RMSNorm()(slots), pick @ kinds, salience, places, states)

    def _name_kinds(
        self, tokens: Array, vectors: Array | None, copies: Array
    ) -> tuple[Float[Array, "B T K"], Float[Array, "B T"]]:
        """Returns which of the kinds present each word names, and whether it is in any name."""
        in_name = np.zeros((self.token_count, copies.shape[1]), np.float32)
        for kind, name in enumerate(self.names):
            in_name[name, kind] = 1
        table = self.param("kinds", nn.initializers.zeros, in_name.shape)
        logits = jnp.asarray(GAIN * table + _NAMED * in_name)[tokens]
        if vectors is not None:
            logits += GAIN * nn.Dense(copies.shape[1], kernel_init=nn.initializers.zeros)(vectors)
        return nn.softmax(logits, where=copies[:, None] > 0), jnp.asarray(in_name.max(1))[tokens]

    def _attend(self, slots: Array, states: Array, places: Array, present: Array) -> Array:
        """Refines the slots by cross-attention. The whole's slot has no place among the words."""
        width = slots.shape[-1]
        memory = nn.DenseGeneral((2, _HEADS, width // _HEADS), name="memory")(states)
        keys, values = jnp.unstack(memory, axis=2)
        positions = relative_positions(places, present.shape[1], _NEARBY)
        positions = jnp.pad(positions, [(0, 0), (1, 0), (0, 0), (0, 0)])
        for index in range(self.rounds):
            nearness = self.param(f"nearness{index}", _local_bias, (2 * _NEARBY + 1, _HEADS))
            queries = nn.DenseGeneral(keys.shape[2:])(nn.RMSNorm()(slots))
            bias = jnp.einsum("bmtd,dh->bhmt", positions, GAIN * nearness)
            read = nn.dot_product_attention(queries, keys, values, bias, present[:, None, None])
            read = read.reshape(slots.shape)
            hidden = nn.relu(nn.Dense(2 * width)(nn.RMSNorm()(jnp.dstack([slots, read]))))
            slots += read + nn.Dense(width)(hidden)
        return slots


def _local_bias(key: Array, shape: tuple[int, int]) -> Array:
    """Half the heads start out looking back, and half ahead."""
    distance = np.arange(shape[0])[:, None] - _NEARBY - np.resize([-2, 2], shape[1])
    return jnp.asarray(-0.4 * np.abs(distance) / GAIN, jnp.float32)
