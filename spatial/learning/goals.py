"""Fitting a `BeliefModel` to what is known of the goals and the rewards."""

import functools
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.data.encoding import Observation, TrainingSet, take
from spatial.errors import require_fraction
from spatial.learning.gradient import GradientLearner, LearnerState, TrainState
from spatial.models.base import Model, apply_model
from spatial.models.goal.belief import reward_features
from spatial.platforms import on_cpu
from spatial.text.vocabulary import PADDING

_SHORT = 16  # Words. A batch is never cut shorter.


@struct.dataclass
class GoalLearner(GradientLearner):
    """Learns from the tasks' goals and rewards as they are given, and plays no episode.

    Attributes:
        label_noise: The share of instructions taken to be wrong, so that they teach nothing.
    """

    label_noise: float = 0.0

    fits: ClassVar[str] = "beliefs"
    short_share: ClassVar[float] = 1 / 2  # Most instructions are within this of the longest.

    def validate(self) -> None:
        super().validate()
        require_fraction(self, "label_noise")

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: LearnerState, data: TrainingSet
    ) -> tuple[LearnerState, dict[str, Array]]:
        """Goes once through the tasks."""
        seen, (reward, goals, mask) = data
        rewards = solve_rewards(reward_moments(seen.water, goals, reward, mask))
        network, loss = fit_beliefs(self, model, key, state.network, seen, goals, rewards)
        return LearnerState(state.epoch + 1, network), {"loss": loss}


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


def fit_beliefs(
    learner: Any,
    model: Model,
    key: PRNGKeyArray,
    network: TrainState,
    observations: Observation,
    possible: Bool[Array, "N H W"],
    rewards: Float[Array, "3"],
) -> tuple[TrainState, Float[Array, ""]]:
    """Goes once through the tasks, raising the belief in their `possible` goals. Sets `rewards`."""

    def loss_of(width: int, params: optax.Params, task: Array, key: PRNGKeyArray) -> Array:
        word_key, dropout_key = jax.random.split(key)
        batch = take(observations, task).map_words(lambda x: x[:, :width])
        log_beliefs = apply_model(
            model,
            params,
            learner.drop_words(word_key, batch),
            method="log_beliefs",
            training=True,
            rngs={"dropout": dropout_key},
        )
        each = jax.vmap(negative_log_likelihood, (1, 0, None))
        return each(log_beliefs, possible[task], learner.label_noise).mean()

    network, loss = descend_by_length(learner, key, network, observations.tokens, loss_of)
    known = {"rewards": rewards}
    return network._replace(
        params=network.params | known, ema_params=network.ema_params | known
    ), loss


def descend_by_length(
    learner: Any,
    key: PRNGKeyArray,
    network: TrainState,
    tokens: Int[Array, "N T"],
    loss_of: Any,
) -> tuple[TrainState, Float[Array, ""]]:
    """Takes an epoch of updates on `loss_of(words, params, indices, key)`.

    Batches hold short instructions or long ones, so that a CPU mostly skips the padding.
    """
    count, longest = tokens.shape
    short = max(_SHORT, int(longest * learner.short_share))

    def loss_and_gradient(params: optax.Params, batch: tuple[Array, Array]) -> Any:
        narrow, wide = (jax.value_and_grad(functools.partial(loss_of, w)) for w in (short, longest))
        if longest <= short:
            return wide(params, *batch)
        return jax.lax.cond(is_long[batch[0]].any() | ~on_cpu(), wide, narrow, params, *batch)

    is_long = jnp.any(tokens[:, short:] != PADDING, axis=1)
    task_key, batch_key, update_key = jax.random.split(key, 3)
    updates = math.ceil(count / learner.batch_size)
    tasks = jnp.resize(shuffle_within(task_key, is_long), (updates, min(learner.batch_size, count)))
    batches = jax.random.permutation(batch_key, tasks), jax.random.split(update_key, updates)
    return learner.descend(network, loss_and_gradient, batches)


def shuffle_within(key: PRNGKeyArray, later: Bool[Array, "N"]) -> Int[Array, "N"]:
    """Returns the indices in random order, but for those where `later` holds coming last."""
    return jnp.argsort(later + jax.random.uniform(key, later.shape))
