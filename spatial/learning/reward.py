"""Learning from reward (Algorithm 1).

Rewards and goals are touched in one place, `_play`, through `play_episodes`. All that the
learner knows of a goal, or of what water costs, comes from the trajectories that it stores.
"""

import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.data.encoding import TrainingSet, take
from spatial.envs.episodes import Trajectory, play_episodes, summarize_episodes
from spatial.envs.world import MAX_STEPS, World, after_moves, outcomes
from spatial.errors import require_fraction, require_positive
from spatial.learning import replay
from spatial.learning.gradient import TrainState, static
from spatial.learning.regression import Regression, Targets
from spatial.learning.replay import Episodes, Replay
from spatial.models.base import Model, predict_values


class RewardState(NamedTuple):
    """All that learning from reward needs in order to go on."""

    epoch: Int[Array, ""]
    network: TrainState
    # The target network is frozen between copies, so its maps stand in for its weights.
    target_values: Float[Array, "N *S"]
    replay: Replay


def bellman_targets(
    trajectory: Trajectory,
    target_values: Float[Array, "*S"],
    world: World,
    discount: chex.Numeric,
) -> tuple[Float[Array, "*S"], Bool[Array, "*S"]]:
    """Returns a map of the targets of Eq. 6, and the visited cells, which alone have one.

    Of `world` it reads only the dynamics. The maximum is over the moves that are not into a wall
    or the edge, which are all that an episode tries. Only a terminal cell has no future: an episode
    that ran out of steps or of unvisited cells still bootstraps.
    """
    mask, index = world.mask, jnp.arange(world.mask.size).reshape(world.mask.shape)
    tried = jnp.stack(outcomes(world, index)) != index
    tried |= ~tried.any(axis=0)
    best_next = after_moves(world, target_values).max(axis=0, where=tried, initial=-jnp.inf)
    rows, *rest = trajectory.cells.T
    future = jnp.where(trajectory.terminal, 0.0, discount * best_next[rows, *rest])
    # Steps after the episode's end are sent off the map, where their writes are dropped.
    visits = (jnp.where(jnp.arange(len(rows)) < trajectory.length, rows, len(mask)), *rest)
    return (
        jnp.zeros_like(target_values).at[visits].set(trajectory.rewards + future, mode="drop"),
        jnp.zeros_like(mask).at[visits].set(True, mode="drop"),
    )


@struct.dataclass
class RewardLearner(Regression):
    """Plays episodes, stores them, and fits the value maps to their Bellman targets.

    The defaults are the released code's recipe.

    Attributes:
        discount: Of the Bellman targets and the reported return.
        warmup_episodes: Played with the first weights, before any update.
        episodes_per_epoch: Each is on a random task, from a random cell.
        updates_per_epoch: Each is on `batch_size` whole trajectories.
        max_steps: The most cells that an episode visits.
        replay_size: The most episodes that the memory holds.
        target_period: Epochs between copies of the target network.
    """

    loss: str = static("huber")
    optimizer: str = static("rmsprop")
    batch_size: int = static(4)
    discount: float = 0.95
    warmup_episodes: int = static(1_000)
    episodes_per_epoch: int = static(500)
    updates_per_epoch: int = static(125)
    max_steps: int = static(MAX_STEPS)
    replay_size: int = static(100_000)
    target_period: int = static(20)

    def validate(self) -> None:
        super().validate()
        require_fraction(self, "discount")
        require_positive(self, "warmup_episodes", "episodes_per_epoch", "updates_per_epoch")
        require_positive(self, "max_steps", "replay_size", "target_period")

    def init(
        self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: Any = None
    ) -> RewardState:
        """Returns the first weights, and a memory that holds the warm-up episodes."""
        network_key, play_key = jax.random.split(key)
        network = self.init_network(model, network_key, data.observations, start)
        episodes = self._play(model, play_key, network.variables, data, self.warmup_episodes)
        return RewardState(
            epoch=jnp.int32(0),
            network=network,
            target_values=jnp.zeros(data.worlds.mask.shape, jnp.float32),  # Set in epoch 0.
            replay=replay.create(episodes, self.replay_size),
        )

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: RewardState, data: TrainingSet
    ) -> tuple[RewardState, dict[str, Array]]:
        """Plays, then learns. Reports the loss, and the episodes' return, length and arrivals."""
        play_key, sample_key, update_key = jax.random.split(key, 3)
        variables, observations = state.network.variables, data.observations
        target_values = jax.lax.cond(
            state.epoch % self.target_period == 0,
            lambda: predict_values(model, variables, observations),
            lambda: state.target_values,
        )

        played = self._play(model, play_key, variables, data, self.episodes_per_epoch)
        memory = replay.add(state.replay, played)

        task, drawn = replay.sample(sample_key, memory, (self.updates_per_epoch, self.batch_size))
        targets_of = jax.vmap(jax.vmap(functools.partial(bellman_targets, discount=self.discount)))
        targets = Targets(task, *targets_of(drawn, target_values[task], take(data.worlds, task)))
        network, loss = self.regress(model, update_key, state.network, observations, targets)

        return RewardState(state.epoch + 1, network, target_values, memory), {
            "loss": loss,
            **summarize_episodes(played.trajectory, self.discount),
        }

    def _play(
        self, model: Model, key: PRNGKeyArray, variables: Any, data: TrainingSet, count: int
    ) -> Episodes:
        task_key, start_key = jax.random.split(key)
        task = jax.random.randint(task_key, (count,), 0, len(data.observations.tokens))
        observations, worlds = take(data, task)
        values = predict_values(model, variables, observations)
        return Episodes(task, play_episodes(start_key, worlds, values, self.max_steps))
