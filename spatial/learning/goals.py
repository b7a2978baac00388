"""Fitting a `BeliefModel` to what is known of the goals and the rewards."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from spatial.data.encoding import Observation, TrainingSet
from spatial.envs.processes import goal_axes
from spatial.learning.gradient import LearnerState, TrainState
from spatial.learning.likelihood import LikelihoodLearner
from spatial.models.base import Model
from spatial.models.goal.belief import for_each_layer, reward_features


@struct.dataclass
class GoalLearner(LikelihoodLearner):
    """Learns from the tasks' goals and rewards as they are given, and plays no episode."""

    fits: ClassVar[str] = "beliefs"
    short_share: ClassVar[float] = 1 / 2

    def loss(
        self, model: Any, apply: Callable[..., Any], batch: Observation, labels: Bool[Array, "B *S"]
    ) -> tuple[Array, Any]:
        """The `labels` are the states that could be each task's goal."""
        log_beliefs, collections = apply(batch, method="state_beliefs")
        axes = goal_axes(model.env, labels.ndim - 1)
        losses = negative_log_likelihood(log_beliefs, labels, self.label_noise, axes)
        return losses.mean(), collections

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: Any, data: TrainingSet
    ) -> tuple[Any, dict[str, Array]]:
        """Goes once through the tasks."""
        seen, (reward, terminal, mask) = data
        network, loss = self.fit(model, key, state.network, seen, data.worlds.goals)
        water = for_each_layer(seen.water, mask)
        rewards = solve_rewards(reward_moments(water, terminal, reward, mask))
        return LearnerState(state.epoch + 1, with_rewards(network, rewards)), {"loss": loss}


def with_rewards(network: TrainState, rewards: Float[Array, "3"]) -> TrainState:
    """Sets the weights of `reward_features`, which least squares fits in place of the optimizer."""
    known = {"rewards": rewards}
    return network._replace(params=network.params | known, ema_params=network.ema_params | known)


def negative_log_likelihood(
    log_belief: Float[Array, "..."],
    possible: Bool[Array, "..."],
    noise: Any,
    axes: tuple[int, ...] = (-2, -1),
) -> Float[Array, "..."]:
    """Returns -log P(the goal is in `possible`), with `noise` spread evenly along its `axes`."""
    states = math.prod(possible.shape[axis] for axis in axes)
    return -jnp.log(jnp.sum(jnp.exp(log_belief) + noise / states + 1e-20, axes, where=possible))


def reward_moments(
    water: Array, terminal: Array, reward: Array, seen: Array
) -> Float[Array, "3 4"]:
    """Returns the sum over the `seen` cells of `reward_features` times them and the reward."""
    features = reward_features(water, terminal) * seen[..., None]
    outcomes = jnp.append(features, reward[..., None], axis=-1)
    return jnp.einsum("...f,...g->fg", features, outcomes, precision="highest")


def solve_rewards(moments: Float[Array, "3 4"]) -> Float[Array, "3"]:
    """Returns the least-squares weights of `reward_features`. What was never seen pays 0."""
    return jnp.linalg.solve(moments[:, :3] + 1e-4 * jnp.eye(3), moments[:, 3])
