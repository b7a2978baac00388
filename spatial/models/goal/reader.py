"""From words to a `Parse`. Every word's meaning is learned here: there is no lexicon.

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
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from spatial.data.encoding import Observation
from spatial.models.goal.grounding import BANDS, CELL_FEATURES, RANK_FEATURES, Parse
from spatial.models.goal.gru import BidirectionalGRU
from spatial.platforms import lookup
from spatial.text.vocabulary import PADDING

QUESTIONS = ("copy", "row_side", "column_side", "row_distance", "column_distance")
"""What a mention asks of the other words: which copy is meant, and where the goal is from it."""

_COPY, _SIDES, _DISTANCES = 0, slice(1, 3), slice(3, 5)
_KEY_FEATURES = 16
_NEARBY = 8  # Attention tells distances apart up to this many words.
GAIN = 8.0  # Tables of logits have far to go, and Adam moves every weight at the same pace.

_Shapes = dict[str, tuple[int, ...]]


class Sources(NamedTuple):
    """Which words a `Parse` came from."""

    words: Int[Array, "B M"]  # The place of each mention's own word, in order.
    attention: Float[Array, "B M Q T"]  # Where it looked for the answer to each of `QUESTIONS`.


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
    def __call__(self, observation: Observation, training: bool) -> tuple[Parse, Sources]:
        tokens, present = observation.tokens, observation.tokens != PADDING
        kinds, facts = self._name_kinds(observation)
        if observation.word_vectors is not None:
            facts = jnp.append(facts, observation.word_vectors, axis=-1)
        states = self._read_in_context(tokens, facts, training)
        places, salience = self._find_mentions(states, present, training)
        pick = jax.nn.one_hot(places, tokens.shape[1])
        own = pick @ states

        attention = self._attend(own, states, places, present)
        answers = jnp.einsum("bmqt,btf->bmqf", attention, states)
        lexical = self._look_up_answers(tokens, attention)
        context = jnp.append(own, answers[:, :, : _SIDES.stop].reshape(*own.shape[:2], -1), -1)
        each = heads(
            "mention",
            context,
            ranks=(2, RANK_FEATURES),
            sides=(self.shapes, 2, 3),
            shapes=(self.shapes,),
            weight=(),
            flanks=(),
        )
        whole = states.max(axis=1, where=present[..., None], initial=-10)
        overall = heads("whole", whole, between=(), cells=(CELL_FEATURES,), bands=(2, BANDS))

        # One layer reads both axes' distances, so a number is learned once for all directions.
        far = nn.DenseGeneral((self.shapes, self.reach), name="distance")(answers[:, :, _DISTANCES])
        weight = 2 * salience * nn.sigmoid(each["weight"])
        parse = Parse(
            kinds=pick @ kinds,
            ranks=each["ranks"] + lexical["ranks"],
            offsets=join_offsets(
                each["sides"] + lexical["sides"], far.swapaxes(2, 3) + lexical["far"]
            ),
            shapes=nn.softmax(each["shapes"]),
            votes=weight[..., None] * self._choose_parents(own, salience),
            flanks=2 * salience * nn.sigmoid(each["flanks"]),
            between=nn.softplus(overall["between"] - 2),
            cells=overall["cells"],
            bands=overall["bands"],
        )
        return parse, Sources(places, attention)

    def _name_kinds(
        self, observation: Observation
    ) -> tuple[Float[Array, "B T K"], Float[Array, "B T 2"]]:
        """Returns what each word names, and whether that has copies and whether it is the agent."""
        planes = observation.object_planes
        table = self.param("kinds", nn.initializers.zeros, (self.token_count, planes.shape[1]))
        copies = planes.sum(axis=(2, 3))
        kinds = nn.softmax(GAIN * lookup(table, observation.tokens), where=copies[:, None] > 0)
        agent = False if observation.agent is None else observation.agent[:, None]
        facts = jnp.stack([copies > 1, jnp.any(planes & agent, axis=(2, 3))], axis=-1)
        return kinds, jax.lax.stop_gradient(kinds) @ facts.astype(kinds.dtype)

    def _read_in_context(
        self, tokens: Int[Array, "B T"], facts: Float[Array, "B T _"], training: bool
    ) -> Float[Array, "B T F"]:
        drop = nn.Dropout(self.dropout, deterministic=not training)
        init = nn.initializers.normal(0.3)
        embed = nn.Embed(self.token_count, self.word_features, embedding_init=init, name="words")
        words = jnp.append(drop(lookup(embed.embedding, tokens)), facts, axis=-1)
        states = BidirectionalGRU(self.gru_features, name="gru")(words, tokens != PADDING)
        return jnp.append(drop(states), words, axis=-1)

    def _find_mentions(
        self, states: Float[Array, "B T F"], present: Bool[Array, "B T"], training: bool
    ) -> tuple[Int[Array, "B M"], Float[Array, "B M"]]:
        """Returns the most salient words in their order. In training, noise gives others a turn."""
        scores = jnp.where(present, nn.Dense(1, name="salience")(states)[..., 0], -jnp.inf)
        noise = jax.random.gumbel(self.make_rng("dropout"), scores.shape) if training else 0
        _, places = jax.lax.top_k(scores + noise, min(self.mentions, scores.shape[1]))
        places = jnp.sort(places)
        picked = places[..., None] == jnp.arange(scores.shape[1])
        return places, nn.sigmoid(jnp.where(picked, scores[:, None], 0).sum(axis=-1))

    def _attend(
        self, own: Array, states: Array, places: Array, present: Array
    ) -> Float[Array, "B M Q T"]:
        shape = (len(QUESTIONS), _KEY_FEATURES)
        queries = nn.DenseGeneral(shape, bias_init=nn.initializers.ones, name="queries")(own)
        keys = nn.DenseGeneral(shape, use_bias=False, name="keys")(states)
        nearness = self.param("nearness", nn.initializers.zeros, (2 * _NEARBY + 1, shape[0]))
        distance = jnp.clip(jnp.arange(present.shape[1]) - places[..., None], -_NEARBY, _NEARBY)
        bias = GAIN * jax.nn.one_hot(distance + _NEARBY, len(nearness)) @ nearness
        scores = jnp.einsum("bmqk,btqk->bmqt", queries, keys) / math.sqrt(_KEY_FEATURES)
        return nn.softmax(scores + bias.mT, where=present[:, None, None])

    def _look_up_answers(self, tokens: Array, attention: Array) -> dict[str, Array]:
        """Returns the logits that the attended words give in any context."""
        shapes: _Shapes = {"ranks": (2, RANK_FEATURES), "sides": (2, 3), "far": (self.reach,)}
        table = self.param("meanings", nn.initializers.zeros, (self.token_count, _size(shapes)))
        found = _unpack(
            jnp.einsum("bmqt,btf->bmqf", attention, GAIN * lookup(table, tokens)), shapes
        )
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


def join_offsets(
    sides: Float[Array, "... 3"], far: Float[Array, "... R"]
) -> Float[Array, "... 1+2*R"]:
    """Joins the logits of a side and of a distance. Unless the words say otherwise, it is short."""
    before, level, after = jnp.split(nn.softmax(sides), 3, axis=-1)
    far = nn.softmax(far - 2 * np.log1p(np.arange(far.shape[-1])))
    return jnp.concatenate([before * far[..., ::-1], level, after * far], axis=-1)


def pooled_kinds(tables: Float[ArrayLike, "E V K"]) -> Float[np.ndarray, "V K"]:
    """Returns what each token names, by the members' mean logits. On the host, nothing compiles."""
    logits = GAIN * np.asarray(tables).mean(axis=0)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def heads(name: str, inputs: Array, **shapes: tuple[int, ...]) -> dict[str, Array]:
    """Returns a linear function of `inputs` of each shape. As one layer they compile sooner."""
    dense = nn.Dense(_size(shapes), kernel_init=nn.initializers.normal(0.02), name=name)
    return _unpack(dense(inputs), shapes)


def _size(shapes: _Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def _unpack(packed: Array, shapes: _Shapes) -> dict[str, Array]:
    parts = jax.lax.split(packed, [*map(math.prod, shapes.values())], axis=packed.ndim - 1)
    return {
        name: part.reshape(*packed.shape[:-1], *shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
