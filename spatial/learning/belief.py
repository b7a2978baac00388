"""Learning a `BeliefModel` from reward, by posterior sampling.

The agent draws a goal from its belief, plans toward it, and walks. An episode that ends has shown
the goal's cell, and one that does not has ruled out the cells that it crossed. Updates raise the
probability of what is left. The worlds are touched in one place, `_play`, through
`play_episodes`, so all that the learner knows of goals and of rewards comes from its own walks.
"""

import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.data.encoding import Observation, TrainingSet, take
from spatial.envs.episodes import Trajectory, play_episodes, summarize_episodes
from spatial.envs.planning import DISCOUNT
from spatial.envs.world import MAX_STEPS
from spatial.errors import require_fraction, require_positive
from spatial.learning.gradient import GradientLearner, TrainState, static
from spatial.models.base import Model, apply_model, predict_values
from spatial.models.belief import reward_features
from spatial.platforms import on_cpu
from spatial.text.vocabulary import PADDING

_SHORT = 16  # Most instructions have at most this many words, or a third of the longest's.


class Experience(NamedTuple):
    """All that the episodes so far have shown, in place of a replay memory."""

    possible: Bool[Array, "N H W"]  # The cells that could still be each task's goal.
    moments: Float[Array, "3 4"]  # Over visited cells: `reward_features` times them and the reward.

    @property
    def found(self) -> Bool[Array, "N"]:
        """Whether each task has only one possible goal left."""
        return self.possible.sum(axis=(1, 2)) <= 1

    @property
    def rewards(self) -> Float[Array, "3"]:
        """The least-squares weights of `reward_features`. What was never seen pays 0."""
        return jnp.linalg.solve(self.moments[:, :3] + 1e-4 * jnp.eye(3), self.moments[:, 3])


class BeliefState(NamedTuple):
    """All that learning a belief model needs in order to go on."""

    epoch: Int[Array, ""]
    network: TrainState
    experience: Experience


def remember(
    experience: Experience, task: Int[Array, "E"], played: Trajectory, water: Bool[Array, "N H W"]
) -> Experience:
    """Returns `experience` after a batch of episodes. Several may be on one task."""
    walked = jnp.arange(played.rewards.shape[1]) < played.length[:, None]
    visits = (task[:, None], *jnp.unstack(played.cells, axis=-1))
    nowhere = jnp.zeros_like(experience.possible)
    crossed, ended = nowhere.at[visits].max(walked), nowhere.at[visits].max(played.terminal)
    possible = jnp.where(
        ended.any(axis=(1, 2), keepdims=True), ended, experience.possible & ~crossed
    )

    features = reward_features(water[visits], played.terminal) * walked[..., None]
    outcomes = jnp.append(features, played.rewards[..., None], axis=-1)
    moments = jnp.einsum("etf,etg->fg", features, outcomes, precision="highest")
    return Experience(possible, experience.moments + moments)


def negative_log_likelihood(
    log_belief: Float[Array, "... H W"], possible: Bool[Array, "H W"], noise: Any
) -> Float[Array, "..."]:
    """Returns -log P(the goal is in `possible`), with `noise` spread evenly over the cells."""
    probabilities = jnp.exp(log_belief) + noise / possible.size + 1e-20
    return -jnp.log(jnp.sum(probabilities, axis=(-2, -1), where=possible))


@struct.dataclass
class BeliefLearner(GradientLearner):
    """Plays episodes, and then goes once through the tasks, fitting beliefs to its experience.

    Attributes:
        episodes_per_epoch: Each starts in a random cell. Tasks with an unknown goal go first.
        max_steps: The most cells that an episode visits.
        label_noise: The share of instructions taken to be wrong, so that they teach nothing.
    """

    learning_rate: float = 3e-3
    episodes_per_epoch: int = static(2_000)
    max_steps: int = static(MAX_STEPS)
    label_noise: float = 0.0

    fits: ClassVar[str] = "beliefs"

    def validate(self) -> None:
        super().validate()
        require_positive(self, "episodes_per_epoch", "max_steps")
        require_fraction(self, "label_noise")

    def init(
        self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: optax.Params | None = None
    ) -> BeliefState:
        """Returns the first weights, and no experience."""
        mask = jnp.copy(data.observations.mask)
        experience = Experience(mask, jnp.zeros((3, 4), jnp.float32))
        network = self.init_network(model, key, data.observations, start)
        return BeliefState(jnp.int32(0), network, experience)

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: BeliefState, data: TrainingSet
    ) -> tuple[BeliefState, dict[str, Array]]:
        """Plays, then learns. Reports what `RewardLearner` does, and the share of goals found."""
        play_key, fit_key = jax.random.split(key)
        task, played = self._play(model, play_key, state, data)
        experience = remember(state.experience, task, played, data.observations.water)
        network, loss = self._fit(model, fit_key, state.network, data.observations, experience)
        rewards = {"rewards": experience.rewards}
        network = network._replace(
            params=network.params | rewards, ema_params=network.ema_params | rewards
        )
        return BeliefState(state.epoch + 1, network, experience), {
            "loss": loss,
            **summarize_episodes(played, DISCOUNT),
            "found": experience.found.mean(),
        }

    def _optimizer(self) -> optax.GradientTransformation:
        return optax.flatten(super()._optimizer())  # Runs store its state as one vector.

    def _play(
        self, model: Model, key: PRNGKeyArray, state: BeliefState, data: TrainingSet
    ) -> tuple[Int[Array, "E"], Trajectory]:
        task_key, goal_key, start_key = jax.random.split(key, 3)
        params, experience = state.network.ema_params, state.experience
        task = jnp.resize(_shuffle_within(task_key, experience.found), (self.episodes_per_epoch,))
        observations, worlds = take(data, task)

        belief = predict_values(model, params, observations, method="belief")
        posterior = jnp.where(experience.possible[task], belief, -jnp.inf)
        drawn = posterior + jax.random.gumbel(goal_key, belief.shape)  # Its peak is a sample.
        drawn = jnp.where(drawn == drawn.max(axis=(1, 2), keepdims=True), 0.0, -jnp.inf)
        values = apply_model(model, params, observations, method="plan", belief=drawn)
        return task, play_episodes(start_key, worlds, values, self.max_steps)

    def _fit(
        self,
        model: Model,
        key: PRNGKeyArray,
        network: TrainState,
        observations: Observation,
        experience: Experience,
    ) -> tuple[TrainState, Float[Array, ""]]:
        """Batches hold short instructions or long ones, so that a CPU mostly skips the padding."""
        count, longest = observations.tokens.shape
        short = max(_SHORT, longest // 3)

        def loss_of(width: int, params: optax.Params, task: Array, key: PRNGKeyArray) -> Array:
            word_key, dropout_key = jax.random.split(key)
            batch = take(observations.map_words(lambda x: x[:, :width]), task)
            log_beliefs = apply_model(
                model,
                params,
                self.drop_words(word_key, batch),
                method="log_beliefs",
                training=True,
                rngs={"dropout": dropout_key},
            )
            each = jax.vmap(negative_log_likelihood, (1, 0, None))
            return each(log_beliefs, experience.possible[task], self.label_noise).mean()

        def loss_and_gradient(params: optax.Params, batch: tuple[Array, Array]) -> Any:
            narrow, wide = (
                jax.value_and_grad(functools.partial(loss_of, w)) for w in (short, longest)
            )
            if longest <= short:
                return wide(params, *batch)
            return jax.lax.cond(is_long[batch[0]].any() | ~on_cpu(), wide, narrow, params, *batch)

        is_long = jnp.any(observations.tokens[:, short:] != PADDING, axis=1)
        task_key, batch_key, update_key = jax.random.split(key, 3)
        updates = math.ceil(count / self.batch_size)
        tasks = jnp.resize(_shuffle_within(task_key, is_long), (updates, self.batch_size))
        batches = jax.random.permutation(batch_key, tasks), jax.random.split(update_key, updates)
        return self.descend(network, loss_and_gradient, batches)


def _shuffle_within(key: PRNGKeyArray, later: Bool[Array, "N"]) -> Int[Array, "N"]:
    """Returns the indices in random order, but for those where `later` holds coming last."""
    return jnp.argsort(later + jax.random.uniform(key, later.shape))
