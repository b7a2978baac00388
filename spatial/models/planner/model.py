"""The planner: a belief about the goal, and Bellman backups toward the likeliest cell."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.envs.planning import value_iteration
from spatial.envs.world import World
from spatial.errors import require_fraction, require_positive
from spatial.evaluation.metrics import best_cell
from spatial.models.base import Model
from spatial.models.planner.grounding import Grounding, Parse, ground
from spatial.models.planner.reader import Reader, Sources


def reward_features(water: Array, terminal: Array) -> Float[Array, "... 3"]:
    """Returns what a cell's reward is taken to be linear in: a constant, water and the goal."""
    return jnp.stack([jnp.ones_like(water), water, terminal], axis=-1).astype(jnp.float32)


class Planner(Model):
    """Reads where the goal is, and plans a way there under the rewards that it has learned.

    Attributes:
        word_features: The size of a word's embedding.
        gru_features: The size of the GRU's state, in each direction.
        mentions: The most words of an instruction that can name landmarks.
        depth: The longest chain of landmarks. At 1, none is named through another.
        shapes: An offset is a mixture of this many products of a row and a column distribution.
        reach: The longest offset along an axis that is told from longer ones.
        members: Readers that train side by side from different weights. Their beliefs are averaged.
        dropout: Of the embeddings and the GRU's states.
        temperature: Above 1, it softens the averaged belief. The likeliest cell stays the same.
    """

    word_features: int = 48
    gru_features: int = 48
    mentions: int = 4
    depth: int = 2
    shapes: int = 2
    reach: int = 12
    members: int = 3
    dropout: float = 0.3
    temperature: float = 1.0

    @nn.nowrap
    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""
        require_positive(self, "word_features", "gru_features", "mentions", "depth", "shapes")
        require_positive(self, "reach", "members", "temperature")
        require_fraction(self, "dropout")

    def setup(self) -> None:
        readers = nn.vmap(
            Reader,
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            in_axes=None,
            axis_size=self.members,
        )
        self.readers = readers(
            self.token_count,
            self.word_features,
            self.gru_features,
            self.mentions,
            self.shapes,
            self.reach,
            self.dropout,
        )
        self.rewards = self.param("rewards", nn.initializers.zeros, (3,))

    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        return self.plan(observation, self.belief(observation))

    def interpret(
        self, observation: Observation, training: bool = False
    ) -> tuple[Grounding, Parse, Sources]:
        """Returns all that each member makes of each task, along the axes `[members, batch]`."""
        parse, sources = self.readers(observation, training)
        each = jax.vmap(lambda parse, one: ground(parse, one, self.depth))
        return jax.vmap(each, (0, None))(parse, observation), parse, sources

    def belief(self, observation: Observation) -> Float[Array, "B H W"]:
        """Returns the log-probability that each cell is the goal."""
        pooled = nn.logsumexp(self.interpret(observation)[0].goal, axis=0)
        return nn.log_softmax(pooled / self.temperature, axis=(1, 2))

    def plan(
        self, observation: Observation, belief: Float[Array, "B H W"]
    ) -> Float[Array, "B H W"]:
        """Returns the optimal values of the worlds that it imagines, with the likeliest goals.

        It commits to one goal, since a blend of several goals' maps has peaks that lead to none.
        """

        def values(water: Array, inside: Array, belief: Array) -> Array:
            terminal = jnp.zeros_like(inside).at[*best_cell(belief, inside)].set(True)
            reward = jnp.sum(reward_features(water, terminal) * self.rewards, axis=-1)
            return value_iteration(World(reward, terminal, inside))

        return jax.vmap(values)(observation.water, observation.inside, belief)
