"""Models that infer the goal, and then plan a way there."""

import abc
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.envs.planning import value_iteration
from spatial.envs.world import World
from spatial.evaluation.metrics import best_cell
from spatial.models.base import Model


def reward_features(water: Array, terminal: Array) -> Float[Array, "... 3"]:
    """Returns what a cell's reward is taken to be linear in: a constant, water and the goal."""
    return jnp.stack([jnp.ones_like(water), water, terminal], axis=-1).astype(jnp.float32)


class BeliefModel(Model):
    """An ensemble of distributions over the goal, and a reward model. Write `log_beliefs`."""

    learns: ClassVar[str] = "beliefs"

    def setup(self) -> None:
        self.rewards = self.param("rewards", nn.initializers.zeros, (3,))

    @abc.abstractmethod
    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W"]:
        """Returns each member's log probability that a cell is the goal, with -inf on padding."""

    def belief(self, observation: Observation) -> Float[Array, "B H W"]:
        """Returns the log of the members' mean."""
        return nn.log_softmax(nn.logsumexp(self.log_beliefs(observation, False), 0), axis=(1, 2))

    def plan(
        self, observation: Observation, belief: Float[Array, "B H W"]
    ) -> Float[Array, "B H W"]:
        """Returns the optimal values under the reward model, if each likeliest cell is the goal.

        It commits to one goal, since a blend of several goals' maps has peaks that lead to none.
        """

        def values(water: Array, mask: Array, belief: Array) -> Array:
            terminal = jnp.zeros_like(mask).at[*best_cell(belief, mask)].set(True)
            reward = jnp.sum(reward_features(water, terminal) * self.rewards, axis=-1)
            return value_iteration(World(reward, terminal, mask))

        return jax.vmap(values)(observation.water, observation.mask, belief)

    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        return self.predict(observation)[0]

    def predict(self, observation: Observation) -> tuple[Array, Array]:
        belief = self.belief(observation)
        return self.plan(observation, belief), jnp.exp(belief)
