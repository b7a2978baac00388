"""Fitting a `BeliefModel` to what is known of the goals and the rewards."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from spatial.data.encoding import Observation, TrainingSet
from spatial.learning.gradient import LearnerState, TrainState
from spatial.learning.likelihood import LikelihoodLearner
from spatial.models.base import Model
from spatial.models.goal.belief import reward_features


@struct.dataclass
class GoalLearner(LikelihoodLearner):
    """Learns from the tasks' goals and rewards as they are given, and plays no episode."""

    fits: ClassVar[str] = "beliefs"
    short_share: ClassVar[float] = 1 / 2

    def loss(
        self, apply: Callable[..., Any], batch: Observation, labels: Bool[Array, "B H W"]
    ) -> tuple[Array, Any]:
        """The `labels` are the cells that could be each task's goal."""
        log_beliefs, collections = apply(batch, method="log_beliefs")
        by_task = jax.vmap(negative_log_likelihood, (1, 0, None))
        return by_task(log_beliefs, labels, self.label_noise).mean(), collections

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: Any, data: TrainingSet
    ) -> tuple[Any, dict[str, Array]]:
        """Goes once through the tasks."""
        seen, (reward, goals, mask) = data
        network, loss = self.fit(model, key, state.network, seen, goals)
        rewards = solve_rewards(reward_moments(seen.water, goals, reward, mask))
        return LearnerState(state.epoch + 1, with_rewards(network, rewards)), {"loss": loss}


def with_rewards(network: TrainState, rewards: Float[Array, "3"]) -> TrainState:
    """Sets the weights of `reward_features`, which least squares fits in place of the optimizer."""
    known = {"rewards": rewards}
    return network._replace(params=network.params | known, ema_params=network.ema_params | known)


def negative_log_likelihood(
    log_belief: Float[Array, "... H W"], possible: Bool[Array, "H W"], noise: Any
) -> Float[Array, "..."]:
    """Returns -log P(the goal is in `possible`), with `noise` spread evenly over the cells."""
    probabilities = jnp.exp(log_belief) + noise / possible.size + 1e-20
    return -jnp.log(jnp.sum(probabilities, axis=(-2, -1), where=possible))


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
