"""The route follower: each word is a soft step, which `walk` takes from where the agent starts."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.data.tasks import HEADINGS, Task
from spatial.envs.processes import TURNS, has_heading
from spatial.errors import require, require_fraction, require_positive
from spatial.models.base import also_unbatched, apply_model
from spatial.models.goal.belief import BeliefModel, ensemble
from spatial.models.goal.gru import BidirectionalGRU
from spatial.models.goal.layers import GAIN, Shapes, packed_size, unpack
from spatial.models.goal.surroundings import (
    LAYOUTS,
    OTHER_KINDS,
    PLACES,
    SIDES,
    Surroundings,
    look_around,
)
from spatial.models.goal.walking import Steps, join_distances, walk
from spatial.text.vocabulary import PADDING, Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent

_GAIN = 2.0  # Of the table of meanings, which has further to go than the GRU's weights.
_NAMELESS = 3.0  # The logit of a word's naming nothing. Those of the kinds start at 0.
_LAYOUT_COST = 3.0  # In the penalty, beside a named thing: any word can learn a map's layout.
_BLURRED = 0.7  # The share of training tasks whose start is blurred.
_STILL = 2.3  # The log odds against a word's turning or moving, before training.
_NOTABLE = 0.3  # A word that is less likely to act is left out of an explanation.

_follow = jax.jit(functools.partial(apply_model, method="follow"), static_argnums=0)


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


def ground_route(
    parse: RouteParse, around: Surroundings, start: Float[Array, "4 H W"]
) -> Float[Array, "T 4 H W"]:
    """Returns the belief after each word, on one map (Eqs. 1 and 2)."""
    named = jnp.einsum("tk,pkhw->tphw", parse.kinds, around.kinds)
    sides = np.argsort(TURNS.T)  # For each heading, the side on which each direction then lies.
    weights = parse.places[:, np.hstack([np.zeros((4, 1), int), 1 + sides, 5 + sides])]
    tests = jnp.einsum("tap,tphw->tahw", weights, named)
    tests += jnp.einsum("tf,afhw->tahw", parse.layouts, around.layouts)
    first, last = jnp.einsum("ef,afhw->eahw", parse.ends, around.layouts)
    steps = Steps(parse.turns[:, sides], parse.distances, tests.at[-1].add(last))
    return walk(start * jnp.exp(first), steps, around.exits)


def start_headings(observation: Observation) -> Array:
    """Returns the headings that the agent may start with: all, unless it is told one."""
    headings = observation.headings
    return jnp.ones((len(observation.tokens), 4), bool) if headings is None else headings


class Follower(BeliefModel):
    """Follows a route from the `agent`'s cell, in an env with headings. It learns every word.

    Attributes:
        features: Of a word's embedding, and of the GRU in each direction.
        reach: The most junctions that one word can move.
        members: The size of the ensemble.
        dropout: Of the embeddings and the GRU's states.
        sparsity: The weight of the L1 penalty on the words' tests. Without it, words such as "the"
            learn the routes of the training maps by heart.
        blur: In training, the start is spread over all states, with this weight beside the true
            one's 1. A landmark that only confirms a count of steps is then worth learning.
    """

    features: int = 48
    reach: int = 8
    members: int = 3
    dropout: float = 0.3
    sparsity: float = 0.02
    blur: float = 2.0

    cells_at_once: ClassVar[int] = 10_000

    @classmethod
    def other_kinds(cls, vocabulary: Vocabulary) -> int:
        return len(OTHER_KINDS)

    @property
    def stride(self) -> int:
        """The cells from one junction to the next."""
        return getattr(self.env, "stride", 1)

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "features", "reach", "members")
        require_fraction(self, "dropout")
        for name in ("sparsity", "blur"):
            require((value := getattr(self, name)) >= 0, f"{name} is {value}. Give 0 or more.")
        require(has_heading(self.env), "name=follower needs headings. Set env.name=turning.")

    @nn.nowrap
    def check(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            require(task.agent is not None, f'{task.label}: a route needs its start, as "agent".')
            require(
                not np.any(np.array([task.agent, *task.goal_cells]) % self.stride),
                f"{task.label}: the agent or the goal is not on a junction. "
                f"Their rows and columns must be multiples of env.stride, {self.stride}.",
            )

    def setup(self) -> None:
        super().setup()
        sizes = (self.token_count, self.features, self.reach, self.dropout)
        self.readers = ensemble(RouteReader, self.members)(*sizes)

    def follow(
        self, observation: Observation, training: bool = False
    ) -> tuple[Float[Array, "E B T 4 H W"], RouteParse]:
        """Returns each member's belief over the junctions after each word, and its parse."""
        parse, cells = self.readers(observation, training), jnp.asarray(observation.agent)
        around = jax.vmap(functools.partial(look_around, stride=self.stride))(observation)
        start = start_headings(observation)[..., None, None] * cells[:, None]
        start = start[..., :: self.stride, :: self.stride]
        start /= start.sum(axis=(1, 2, 3), keepdims=True)
        if training:
            junctions = observation.mask[:, None, :: self.stride, :: self.stride]
            uniform = junctions / (4 * junctions.sum(axis=(2, 3), keepdims=True))
            is_blurred = jax.random.bernoulli(
                self.make_rng("dropout"), _BLURRED, (len(start), 1, 1, 1)
            )
            start += self.blur * is_blurred * uniform
            self.sow("losses", "sparsity", self.sparsity * parse.penalty.mean())
        return jax.vmap(jax.vmap(ground_route), (0, None, None))(parse, around, start), parse

    @functools.partial(also_unbatched, axis=1)
    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W 4"]:
        ends = jnp.moveaxis(self.follow(observation, training)[0][:, :, -1], 2, -1)
        beliefs = jnp.full((self.members, *observation.mask.shape, 4), np.log(1e-20), jnp.float32)
        beliefs = beliefs.at[:, :, :: self.stride, :: self.stride].set(jnp.log(ends + 1e-20))
        return jnp.where(observation.mask[..., None], beliefs, -jnp.inf)

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        """The steps are those of the member that is surest of the predicted end."""
        (prediction,), words = agent.predict([task]), agent.vocabulary.read(task.instruction)
        members = jax.device_get(_follow(self, agent.params, agent.observe_padded([task])))
        surest = members[0][:, 0, -1, :, *np.array(prediction.goal) // self.stride].sum(1).argmax()
        beliefs, parse = jax.tree.map(lambda x: x[surest, 0], members)
        kinds, steps = [*(agent.vocabulary.objects or ["nothing"]), *OTHER_KINDS], []
        for at, (word, belief) in enumerate(zip(words, beliefs, strict=False)):
            turns, distances, named, places = (each[at] for each in parse[:4])
            heading, *junction = np.unravel_index(belief.argmax(), belief.shape)
            step: dict[str, Any] = {}
            if turns[0] < 1 - _NOTABLE:
                step["turns"] = SIDES[1 + turns[1:].argmax()]
            if distances[0] < 1 - _NOTABLE:
                step["goes"] = int(1 + distances[1:].argmax())
            kind = kinds[named.argmax()]
            if kind in task.kinds and named.max() > _NOTABLE and places.max() > 1:
                step["looks_for"] = f"{kind}, {PLACES[places.argmax()]}"
            if step:
                row, column = self.stride * np.array(junction)
                steps.append(
                    {"word": word, "then_at": f"{row},{column} {HEADINGS[heading]}"} | step
                )
        return {"read_as": " ".join(words), "steps": steps, **self.describe(agent, prediction)}
