"""Learning a `BeliefModel` from reward.

The agent walks where it believes the goal to be. An episode that ends has shown the goal's cell,
and one that does not has ruled out the cells that it crossed. Updates raise the probability of
what is left. Of goals in order, each is learned in the same way: the agent is told when it stands
on the next one. The worlds are read only at the states that `_walk` visits, so all that the learner
knows of goals and of rewards comes from its own walks.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.data.encoding import TrainingSet, take
from spatial.envs.episodes import Trajectory, play_episodes, summarize_episodes
from spatial.envs.planning import DISCOUNT
from spatial.envs.processes import goal_axes
from spatial.envs.searching import search
from spatial.envs.world import MAX_STEPS
from spatial.errors import require, require_choice, require_positive
from spatial.learning.goals import GoalLearner, reward_moments, solve_rewards, with_rewards
from spatial.learning.gradient import TrainState, static
from spatial.learning.likelihood import shuffle_within
from spatial.models.base import Model, apply_model, predict_values

_DOUBT = 0.03  # The probability that a search spreads evenly, so that it sweeps once out of ideas.


class Experience(NamedTuple):
    """All that the episodes so far have shown, in place of a replay memory."""

    possible: Bool[Array, "N *S"]  # The states that could still be each task's goal.
    moments: Float[Array, "3 4"]  # Over visited cells: `reward_features` times them and the reward.

    @property
    def found(self) -> Bool[Array, "N"]:
        """Whether each task has only one possible goal left, in each layer."""
        return (self.possible.sum(axis=(1, 2)) <= 1).reshape(len(self.possible), -1).all(axis=1)

    @property
    def rewards(self) -> Float[Array, "3"]:
        """The least-squares weights of `reward_features`. What was never seen pays 0."""
        return solve_rewards(self.moments)


class BeliefState(NamedTuple):
    """All that learning a belief model needs in order to go on."""

    epoch: Int[Array, ""]
    network: TrainState
    experience: Experience


def remember(
    experience: Experience, task: Int[Array, "E"], played: Trajectory, data: TrainingSet
) -> Experience:
    """Returns `experience` after a batch of episodes. Several may be on one task."""
    walked = jnp.arange(played.rewards.shape[1]) < played.length[:, None]
    visits = (task[:, None], *jnp.unstack(played.cells, axis=-1))
    nowhere, axes = jnp.zeros_like(experience.possible), goal_axes(data.worlds.env, len(visits) - 1)
    crossed = nowhere.at[visits].max(walked)
    met = crossed & data.worlds.goals
    if len(axes) < len(visits) - 1:  # Where an episode ends is the goal of all later stages too.
        met |= jnp.cumsum(crossed & data.worlds.terminal, axis=-1) > 0
    possible = jnp.where(met.any(axes, keepdims=True), met, experience.possible & ~crossed)

    water = data.observations.water[visits[:3]]
    moments = reward_moments(water, played.terminal, played.rewards, walked)
    return Experience(possible, experience.moments + moments)


@struct.dataclass
class BeliefLearner(GoalLearner):
    """Plays episodes, and then goes once through the tasks, fitting beliefs to its experience.

    Attributes:
        episodes_per_epoch: Each starts in a random cell. Tasks with an unknown goal go first.
        max_steps: The most cells that an episode visits.
        walk: `sample` draws a goal from the belief and follows the plan for it. `search` visits
            the likely cells in turn. `blind` searches with no belief, and so with no language.
        retry: Whether a task is played again. If not, each gets one episode in the whole run.
        rule_out: Whether to learn from a task whose goal is yet to be found.
    """

    learning_rate: float = 3e-3
    episodes_per_epoch: int = static(2_000)
    max_steps: int = static(MAX_STEPS)
    walk: str = static("sample")
    retry: bool = static(True)
    rule_out: bool = static(True)

    short_share: ClassVar[float] = 1 / 3

    def validate(self) -> None:
        super().validate()
        require_positive(self, "episodes_per_epoch", "max_steps")
        require_choice("walk", self.walk, ("sample", "search", "blind"))

    def init(
        self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: Any = None
    ) -> BeliefState:
        """Returns the first weights, and no experience."""
        require(
            self.walk == "sample" or data.observations.stages == 1,
            f"train.walk={self.walk} cannot look for goals in order. Set train.walk=sample.",
        )
        mask = jnp.copy(data.worlds.mask)
        experience = Experience(mask, jnp.zeros((3, 4), jnp.float32))
        network = self.init_network(model, key, data.observations, start)
        return BeliefState(jnp.int32(0), network, experience)

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: BeliefState, data: TrainingSet
    ) -> tuple[BeliefState, dict[str, Array]]:
        """Plays, then learns. Reports what `RewardLearner` does, and the share of goals found."""
        play_key, fit_key = jax.random.split(key)
        task, played = self._play(model, play_key, state, data)
        experience = remember(state.experience, task, played, data)
        teaches = experience.found | self.rule_out
        possible = jax.vmap(jnp.where)(teaches, experience.possible, data.worlds.mask)
        network, loss = self.fit(model, fit_key, state.network, data.observations, possible)
        network = with_rewards(network, experience.rewards)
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
        task_key, *keys = jax.random.split(key, 3)
        possible, found = state.experience.possible, state.experience.found
        if self.retry:
            task = jnp.resize(shuffle_within(task_key, found), (self.episodes_per_epoch,))
            return task, self._walk(model, keys, state, data, task)

        # An episode leaves its mark: it rules out its first cell, or finds the goal there.
        tried = found | jax.vmap(jnp.any)(possible != data.worlds.mask)
        task = shuffle_within(task_key, tried)[: self.episodes_per_epoch]
        played = self._walk(model, keys, state, data, task)
        forget = jax.vmap(lambda again, x: jnp.where(again, jnp.zeros_like(x), x))
        return task, jax.tree.map(lambda x: forget(tried[task], x), played)

    def _walk(
        self,
        model: Model,
        keys: Sequence[PRNGKeyArray],
        state: BeliefState,
        data: TrainingSet,
        task: Int[Array, "E"],
    ) -> Trajectory:
        goal_key, start_key = keys
        variables, possible = state.network.ema_variables, state.experience.possible[task]
        observations, worlds = take(data, task)
        if self.walk == "blind":
            return play_episodes(start_key, worlds, possible * 1.0, self.max_steps, search)

        unknown = ~state.experience.found[task]  # The others' posterior is the same by any belief.
        belief = predict_values(model, variables, observations, unknown, method="belief")
        if self.walk == "search":
            probabilities = possible * (jnp.exp(belief) + _DOUBT / belief[0].size)
            return play_episodes(start_key, worlds, probabilities, self.max_steps, search)

        posterior = jnp.where(possible, belief, -jnp.inf)
        axes = goal_axes(model.env, belief.ndim - 1)
        drawn = posterior + jax.random.gumbel(goal_key, belief.shape)  # Its peak is a sample.
        drawn = jnp.where(drawn == drawn.max(axes, keepdims=True), 0.0, -jnp.inf)
        values = apply_model(model, variables, observations, method="plan", belief=drawn)
        return play_episodes(start_key, worlds, values, self.max_steps)
