"""Models that infer the goal, and then plan a way there."""

import abc
import dataclasses
import math
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.envs.planning import value_iteration
from spatial.envs.world import GridWorld, World
from spatial.evaluation.metrics import best_cell
from spatial.models.base import Model, also_unbatched
from spatial.text.vocabulary import PADDING, UNKNOWN, Vocabulary

_NEARLY = math.log(0.3)


def reward_features(water: Array, terminal: Array) -> Float[Array, "... 3"]:
    """Returns what a cell's reward is taken to be linear in: a constant, water and the goal."""
    return jnp.stack([jnp.ones_like(water), water, terminal], axis=-1).astype(jnp.float32)


def allow_for_unknown_words(belief: Float[Array, "H W"], one: Observation) -> Float[Array, "H W"]:
    """Mixes a belief with the uniform one, by the probability that the goal was not understood.

    A model learns to pass over unknown words, though one may be "not" or "six". A goal hangs on
    two words, a landmark and a relation, and each is taken to be any of the instruction's.
    """
    known = 1 - jnp.mean(one.tokens == UNKNOWN, where=one.tokens != PADDING)
    understood = jnp.nan_to_num(known) ** 2
    return understood * belief + (1 - understood) * one.mask / one.mask.sum()


def ensemble(module: type[nn.Module], members: int) -> Any:
    """Returns a module class whose members have weights of their own, and share their inputs."""
    rngs: Any = {"params": True, "dropout": True}
    return nn.vmap(module, {"params": 0, "intermediates": 0}, rngs, in_axes=None, axis_size=members)


class BeliefModel(Model):
    """An ensemble of distributions over the goal, and a reward model. Write `log_beliefs`.

    It is given the dynamics of its `env`. Its learner fits the rewards, and if none has, as when
    only `log_beliefs` is trained, it predicts with the env's own.

    The values depend on the beliefs only through the likeliest cell, so their gradient reaches the
    reward model alone. To train the rest, differentiate `log_beliefs` or `belief`.

    Attributes:
        several_goals: Whether an instruction may mean several cells, as some in training did.
    """

    _: dataclasses.KW_ONLY
    several_goals: bool | None = None

    learns: ClassVar[str] = "beliefs"

    @classmethod
    def sizes(cls, vocabulary: Vocabulary) -> dict[str, Any]:
        return super().sizes(vocabulary) | {"several_goals": vocabulary.several_goals}

    def setup(self) -> None:
        self.rewards = self.param("rewards", nn.initializers.zeros, (3,))

    @abc.abstractmethod
    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W"]:
        """Returns each member's log probability that a cell is the goal, or -inf off the mask."""

    @also_unbatched
    def belief(self, observation: Observation) -> Float[Array, "B H W"]:
        """Returns the log of the members' mean."""
        mask = observation.mask  # The gradient of a sum of nothing but -inf would be NaN.
        pooled = nn.logsumexp(jnp.where(mask, self.log_beliefs(observation, False), 0), axis=0)
        return nn.log_softmax(pooled, axis=(1, 2), where=mask)

    def plan(
        self, observation: Observation, belief: Float[Array, "B H W"], unfitted: Any = False
    ) -> Float[Array, "B H W"]:
        """Returns the optimal values under the reward model, if each likeliest cell is the goal.

        It commits to one goal, since a blend of several goals' maps has peaks that lead to none.
        With `several_goals`, each cell that is nearly as likely is a goal too. If the reward model
        is `unfitted`, and so all zeros, it plans with the env's rewards.
        """

        def values(water: Array, mask: Array, belief: Array) -> Array:
            terminal = jnp.zeros_like(mask).at[*best_cell(belief, mask)].set(True)
            if self.several_goals:
                terminal |= belief >= belief.max() + _NEARLY
            reward = jnp.sum(reward_features(water, terminal) * self.rewards, axis=-1)
            reward += unfitted * (self.env or GridWorld()).rewards(water, terminal)
            if self.several_goals:  # Of goals that pay the same, the likeliest is the highest.
                reward += jnp.where(terminal, 1e-4 * (belief - belief.max()), 0.0)
            return value_iteration(World(reward, terminal, mask, self.env))

        return jax.vmap(values)(observation.water, observation.mask, belief)

    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        return self.predict(observation)[0]

    @also_unbatched
    def predict(self, observation: Observation) -> tuple[Array, Array]:
        belief = self.belief(observation)
        values = self.plan(observation, belief, unfitted=jnp.all(self.rewards == 0))
        return values, jax.vmap(allow_for_unknown_words)(jnp.exp(belief), observation)
