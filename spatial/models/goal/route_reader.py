"""The reader of `Follower`: from each word to the turn, the move and the test of its step."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.models.goal.gru import BidirectionalGRU
from spatial.models.goal.layers import GAIN, Shapes, packed_size, unpack
from spatial.models.goal.surroundings import (
    LAYOUTS,
    OTHER_KINDS,
    PLACES,
    SIDES,
)
from spatial.models.goal.walking import join_distances
from spatial.text.vocabulary import PADDING

_GAIN = 2.0  # Of the table of meanings, which has further to go than the GRU's weights.
_NAMELESS = 3.0  # The logit of a word's naming nothing. Those of the kinds start at 0.
_LAYOUT_COST = 3.0  # In the penalty, beside a named thing: any word can learn a map's layout.
_STILL = 2.3  # The log odds against a word's turning or moving, before training.


class RouteParse(NamedTuple):
    """What each of T words says."""

    turns: Float[Array, "T 4"]  # The probability of turning to each of `SIDES`.
    distances: Float[Array, "T 1+D"]  # That of going so many junctions on.
    kinds: Float[Array, "T K"]  # That of naming each kind of thing.
    places: Float[Array, "T 9"]  # The weight of then finding that thing in each of `PLACES`.
    layouts: Float[Array, "T LAYOUTS"]  # That of each feature of the ways that are then open.
    ends: Float[Array, "2 LAYOUTS"]  # The same weights for the first state, and for the last.
    penalty: Float[Array, ""]  # The L1 norm of the tests that the words make.


class RouteReader(nn.Module):
    """Adds what a word means in its context, by a GRU, to what it means anywhere, by a table."""

    token_count: int
    features: int
    reach: int
    dropout: float

    @nn.compact
    def __call__(self, observation: Observation, training: bool) -> RouteParse:
        tokens, present = observation.tokens, observation.tokens != PADDING
        drop = nn.Dropout(self.dropout, deterministic=not training)
        embed = nn.Embed(
            self.token_count, self.features, embedding_init=nn.initializers.normal(0.3)
        )
        # A route's first sentence, at which the heading is unknown, is worded unlike the others.
        is_lost = start_headings(observation).all(axis=1, keepdims=True) * 1.0
        given = (
            drop(embed(tokens)),
            is_lost * np.eye(1, tokens.shape[1]),
            observation.word_vectors,
        )
        words = jnp.dstack([x for x in given if x is not None])
        states = jnp.dstack([drop(BidirectionalGRU(self.features)(words, present)), words])

        shapes: Shapes = {"turn": (4,), "moves": (), "far": (self.reach,)}
        shapes |= {"places": (len(PLACES),), "layouts": (LAYOUTS,)}
        size, kinds = packed_size(shapes), observation.objects.shape[1] + len(OTHER_KINDS)
        meanings = self.param("meanings", nn.initializers.zeros, (self.token_count, size))
        names = self.param("kinds", nn.initializers.zeros, (self.token_count, kinds))
        in_context = nn.Dense(size, kernel_init=nn.initializers.normal(0.02))(states)
        said = unpack(in_context + _GAIN * jnp.asarray(meanings)[tokens], shapes)
        ahead, is_word = np.eye(4)[0], present[..., None]
        turns = nn.softmax(said["turn"] + (_STILL + np.log(4)) * ahead)
        logits = GAIN * jnp.asarray(names)[tokens]
        named = nn.softmax(jnp.dstack([logits, jnp.full(tokens.shape, _NAMELESS)]))[..., :-1]
        places, layouts = 2 * is_word * said["places"], is_word * said["layouts"]

        # Most routes start and end facing an open way. The words may say more of the start.
        first, last, lost = 2 * _GAIN * self.param("ends", nn.initializers.zeros, (3, LAYOUTS))
        whole = states.max(axis=1, where=is_word, initial=-5)
        facing = is_lost * nn.Dense(len(SIDES), kernel_init=nn.initializers.zeros)(whole)
        first = (is_lost * first).at[:, : len(SIDES)].add(facing)
        of_layouts = jnp.abs(layouts).sum(axis=(1, 2)) + jnp.abs(facing).sum(axis=1)
        return RouteParse(
            turns=jnp.where(is_word, turns, ahead),
            distances=join_distances(present * nn.sigmoid(said["moves"] - _STILL), said["far"]),
            kinds=named,
            places=places,
            layouts=layouts,
            ends=jnp.stack([first, last + is_lost * lost], axis=1),
            penalty=jnp.einsum("btp,btk->b", jnp.abs(places), named) + _LAYOUT_COST * of_layouts,
        )


def start_headings(observation: Observation) -> Array:
    """Returns the headings that the agent may start with: all, unless it is told one."""
    headings = observation.headings
    return jnp.ones((len(observation.tokens), 4), bool) if headings is None else headings
