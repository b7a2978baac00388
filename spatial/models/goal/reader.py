"""The reader of `Planner`: from words to a `GoalParse`. It learns every word, with no lexicon.

A word has two kinds of meaning. Tables hold what it means anywhere, such as the object that
"pyramid" names or the distance in "seven", and one example can teach those. A GRU reads it in
context, which decides what it applies to and can overrule the tables.
"""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spatial.data.encoding import Observation
from spatial.models.goal.features import BANDS, BASIC_CELLS, BASIC_RANKS
from spatial.models.goal.grounding import GoalParse
from spatial.models.goal.gru import BidirectionalGRU
from spatial.models.goal.layers import (
    GAIN,
    Shapes,
    heads,
    join_offsets,
    packed_size,
    pick_mentions,
    relative_positions,
    unpack,
)
from spatial.text.vocabulary import PADDING

QUESTIONS = ("copy", "row_side", "column_side", "row_distance", "column_distance")
"""What a mention asks of the other words: which copy is meant, and where the goal is from it."""

_COPY, _SIDES, _DISTANCES = 0, slice(1, 3), slice(3, 5)
_KEY_FEATURES = 16
_NEARBY = 8  # Attention tells distances apart up to this many words.


class Sources(NamedTuple):
    """Which words a `GoalParse` came from."""

    words: Int[Array, "B M"]  # The place of each mention's own word, in order.
    attention: Float[Array, "B M Q T"] | None = None  # Where it looked, if it asks `QUESTIONS`.
    steps: Int[Array, "B K"] | None = None  # The place of each step's word, if it reads any.


class Reader(nn.Module):
    """Picks the words that name landmarks, and reads around each how it leads to the goal.

    `Planner` describes the fields.
    """

    token_count: int
    word_features: int
    gru_features: int
    mentions: int
    shapes: int
    reach: int
    dropout: float

    @nn.compact
    def __call__(self, observation: Observation, training: bool) -> tuple[GoalParse, Sources]:
        tokens, present = observation.tokens, observation.tokens != PADDING
        kinds, facts = self._name_kinds(observation)
        if observation.word_vectors is not None:
            facts = jnp.append(facts, observation.word_vectors, axis=-1)
        states = self._read_in_context(tokens, facts, training)
        scores = nn.Dense(1, name="salience")(states)[..., 0]
        key = self.make_rng("dropout") if training else None
        places, salience = pick_mentions(scores, present, self.mentions, key)
        pick = jax.nn.one_hot(places, tokens.shape[1])
        own = pick @ states

        attention = self._attend(own, states, places, present)
        answers = jnp.einsum("bmqt,btf->bmqf", attention, states)
        lexical = self._look_up_answers(tokens, attention)
        context = jnp.append(own, answers[:, :, : _SIDES.stop].reshape(*own.shape[:2], -1), -1)
        mention = heads(
            "mention",
            context,
            ranks=(2, BASIC_RANKS),
            sides=(self.shapes, 2, 3),
            shapes=(self.shapes,),
            weight=(),
            flanks=(),
        )
        whole = states.max(axis=1, where=present[..., None], initial=-10)
        overall = heads("whole", whole, between=(), cells=(BASIC_CELLS,), bands=(2, BANDS))

        # One layer reads both axes' distances, so a number is learned once for all directions.
        far = nn.DenseGeneral((self.shapes, self.reach), name="distance")(answers[:, :, _DISTANCES])
        weight = 2 * salience * nn.sigmoid(mention["weight"])
        is_goal = np.eye(1 + own.shape[1])[0]  # Only the goal prefers some cells and lines.
        parse = GoalParse(
            kinds=pick @ kinds,
            cells=jnp.einsum("n,bc->bnc", is_goal, overall["cells"]),
            lines=jnp.einsum("n,bal->bnal", is_goal, overall["bands"]),
            ranks=mention["ranks"] + lexical["ranks"],
            offsets=join_offsets(
                mention["sides"] + lexical["sides"], far.swapaxes(2, 3) + lexical["far"]
            ),
            shapes=nn.softmax(mention["shapes"]),
            relations=jnp.ones_like(weight)[..., None],
            votes=weight[..., None] * self._choose_parents(own, salience),
            flanks=2 * salience * nn.sigmoid(mention["flanks"]),
            between=nn.softplus(overall["between"] - 2),
        )
        return parse, Sources(places, attention)

    def _name_kinds(
        self, observation: Observation
    ) -> tuple[Float[Array, "B T K"], Float[Array, "B T 2"]]:
        """Returns what each word names, and whether that has copies and whether it is the agent."""
        planes = observation.object_planes
        table = self.param("kinds", nn.initializers.zeros, (self.token_count, planes.shape[1]))
        copies = planes.sum(axis=(2, 3))
        kinds = nn.softmax(GAIN * jnp.asarray(table)[observation.tokens], where=copies[:, None] > 0)
        agent = False if observation.agent is None else observation.agent[:, None]
        facts = jnp.stack([copies > 1, jnp.any(planes & agent, axis=(2, 3))], axis=-1)
        return kinds, jax.lax.stop_gradient(kinds) @ facts.astype(kinds.dtype)

    def _read_in_context(
        self, tokens: Int[Array, "B T"], facts: Float[Array, "B T _"], training: bool
    ) -> Float[Array, "B T F"]:
        drop = nn.Dropout(self.dropout, deterministic=not training)
        init = nn.initializers.normal(0.3)
        embed = nn.Embed(self.token_count, self.word_features, embedding_init=init, name="words")
        words = jnp.append(drop(embed(tokens)), facts, axis=-1)
        states = BidirectionalGRU(self.gru_features, name="gru")(words, tokens != PADDING)
        return jnp.append(drop(states), words, axis=-1)

    def _attend(
        self, own: Array, states: Array, places: Array, present: Array
    ) -> Float[Array, "B M Q T"]:
        shape = (len(QUESTIONS), _KEY_FEATURES)
        queries = nn.DenseGeneral(shape, bias_init=nn.initializers.ones, name="queries")(own)
        keys = nn.DenseGeneral(shape, use_bias=False, name="keys")(states)
        nearness = self.param("nearness", nn.initializers.zeros, (2 * _NEARBY + 1, shape[0]))
        bias = GAIN * relative_positions(places, present.shape[1], _NEARBY) @ nearness
        scores = jnp.einsum("bmqk,btqk->bmqt", queries, keys) / math.sqrt(_KEY_FEATURES)
        return nn.softmax(scores + bias.mT, where=present[:, None, None])

    def _look_up_answers(self, tokens: Array, attention: Array) -> dict[str, Array]:
        """Returns the logits that the attended words give in any context."""
        shapes: Shapes = {"ranks": (2, BASIC_RANKS), "sides": (2, 3), "far": (self.reach,)}
        table = self.param(
            "meanings", nn.initializers.zeros, (self.token_count, packed_size(shapes))
        )
        meanings = GAIN * jnp.asarray(table)[tokens]
        found = unpack(jnp.einsum("bmqt,btf->bmqf", attention, meanings), shapes)
        return {
            "ranks": found["ranks"][:, :, _COPY],
            "sides": jnp.einsum("bmaas->bmas", found["sides"][:, :, _SIDES])[:, :, None],
            "far": found["far"][:, :, None, _DISTANCES],
        }

    def _choose_parents(self, own: Array, salience: Array) -> Float[Array, "B M 1+M"]:
        """Returns the probability that each mention describes the goal, or each earlier one."""
        roles = heads("roles", own, child=(_KEY_FEATURES,), parent=(_KEY_FEATURES,), goal=(1,))
        scores = roles["child"] @ roles["parent"].mT / math.sqrt(_KEY_FEATURES)
        scores = jnp.append(roles["goal"] + 2, scores + jnp.log(salience + 1e-9)[:, None], axis=-1)
        return nn.softmax(scores, where=np.tri(*scores.shape[1:], dtype=bool))
