"""The route follower: each word is a soft step, which `walk` takes from where the agent starts."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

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
from spatial.models.goal.route_reader import RouteParse, RouteReader, start_headings
from spatial.models.goal.surroundings import (
    OTHER_KINDS,
    PLACES,
    SIDES,
    Surroundings,
    look_around,
)
from spatial.models.goal.walking import Steps, walk
from spatial.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent

_BLURRED = 0.7  # The share of training tasks whose start is blurred.
_NOTABLE = 0.3  # A word that is less likely to act is left out of an explanation.

_follow = jax.jit(functools.partial(apply_model, method="follow"), static_argnums=0)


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
