"""Reads an instruction into slots: one for the whole, and one for each mention of a landmark."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spatial.models.goal.gru import BidirectionalGRU
from spatial.models.goal.reader import GAIN
from spatial.platforms import lookup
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

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "B T"],
        vectors: Float[Array, "B T D"] | None,
        copies: Float[Array, "B K"],
        training: bool,
    ) -> Slots:
        present, drop = tokens != PADDING, nn.Dropout(self.dropout, deterministic=not training)
        named = np.zeros((self.token_count, copies.shape[1]), np.float32)
        for kind, own in enumerate(self.names):
            named[own, kind] = 1
        table = self.param("kinds", nn.initializers.zeros, named.shape)
        logits, is_name = (
            lookup(GAIN * table + _NAMED * named, tokens),
            jnp.asarray(named.max(1))[tokens],
        )
        given = [is_name[..., None]]
        if vectors is not None:
            given.append(vectors)
            logits += GAIN * nn.Dense(len(named.T), kernel_init=nn.initializers.zeros)(vectors)
        kinds = nn.softmax(logits, where=copies[:, None] > 0)
        given.append(jax.lax.stop_gradient(kinds) @ (copies[..., None] > 1).astype(kinds.dtype))

        embedding = self.param(
            "words", nn.initializers.normal(0.3), (self.token_count, self.features)
        )
        words = jnp.concatenate([drop(lookup(embedding, tokens)), *given], axis=-1)
        states = jnp.append(
            drop(BidirectionalGRU(self.features, name="gru")(words, present)), words, -1
        )

        scores = nn.Dense(1, name="salience")(states)[..., 0] + 4 * is_name - 2
        scores = jnp.where(present, scores, -jnp.inf)
        noise = jax.random.gumbel(self.make_rng("dropout"), scores.shape) if training else 0
        places = jnp.sort(jax.lax.top_k(scores + noise, min(self.mentions, scores.shape[1]))[1])
        picked = places[..., None] == jnp.arange(scores.shape[1])
        salience = nn.sigmoid(jnp.where(picked, scores[:, None], 0).sum(axis=-1))

        width, pick = 2 * self.features, picked.astype(states.dtype)
        whole = states.max(axis=1, where=present[..., None], initial=-10, keepdims=True)
        slots = jnp.append(
            nn.Dense(width, name="whole")(whole), nn.Dense(width, name="own")(pick @ states), 1
        )
        keys, values = jnp.unstack(
            nn.DenseGeneral((2, _HEADS, width // _HEADS), name="memory")(states), axis=2
        )
        distance = jnp.clip(jnp.arange(tokens.shape[1]) - places[..., None], -_NEARBY, _NEARBY)
        distance = jnp.pad(
            jax.nn.one_hot(distance + _NEARBY, 2 * _NEARBY + 1), [(0, 0), (1, 0), (0, 0), (0, 0)]
        )
        for index in range(self.rounds):
            nearness = self.param(f"nearness{index}", _local_bias, (2 * _NEARBY + 1, _HEADS))
            queries = nn.DenseGeneral(keys.shape[2:])(nn.RMSNorm()(slots))
            logits = jnp.einsum("bmhk,bthk->bmht", queries, keys) / math.sqrt(keys.shape[-1])
            attention = nn.softmax(
                logits + (GAIN * distance @ nearness).mT, where=present[:, None, None]
            )
            read = jnp.einsum("bmht,bthk->bmhk", attention, values).reshape(slots.shape)
            hidden = nn.relu(nn.Dense(2 * width)(nn.RMSNorm()(jnp.append(slots, read, axis=-1))))
            slots += read + nn.Dense(width)(hidden)
        return Slots(nn.RMSNorm()(slots), pick @ kinds, salience, places)


def choose_parents(slots: Slots, name: str = "roles") -> Float[Array, "B M 1+M"]:
    """Returns the probability that each mention describes the whole, or each other mention."""
    child, parent = jnp.unstack(nn.DenseGeneral((2, 16), name=name)(slots.states), axis=2)
    prior = jnp.pad(jnp.log(slots.salience + 1e-9), [(0, 0), (1, 0)], constant_values=2.0)
    scores = child[:, 1:] @ parent.mT / 16 + prior[:, None]
    return nn.softmax(scores, where=~np.eye(scores.shape[2], dtype=bool)[1:])


def _local_bias(key: Array, shape: tuple[int, int]) -> Array:
    """Half the heads start out looking back, and half ahead."""
    distance = np.arange(shape[0])[:, None] - _NEARBY - np.resize([-2, 2], shape[1])
    return jnp.asarray(-0.4 * np.abs(distance) / GAIN, jnp.float32)
