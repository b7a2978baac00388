"""Models that infer the goal, and then plan a way there."""

import abc
import dataclasses
import math
from typing import TYPE_CHECKING, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.envs.planning import value_iteration
from spatial.envs.processes import build_world, goal_axes
from spatial.evaluation.metrics import peaks
from spatial.models.base import Model, also_unbatched, as_variables
from spatial.prediction import Prediction
from spatial.text.vocabulary import PADDING, UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent

_NEARLY = math.log(0.3)


def reward_features(water: Array, terminal: Array) -> Float[Array, "... 3"]:
    """Returns what a cell's reward is taken to be linear in: a constant, water and the goal."""
    return jnp.stack([jnp.ones_like(water), water, terminal], axis=-1).astype(jnp.float32)


def for_each_layer(cells: Array, like: Array) -> Array:
    """Returns what holds of cells for each of the states that `like` has."""
    return jnp.broadcast_to(jnp.expand_dims(cells, range(cells.ndim, like.ndim)), like.shape)


def allow_for_unknown_words(
    belief: Float[Array, "*S"], tokens: Array, uniform: Float[Array, "*S"]
) -> Float[Array, "*S"]:
    """Mixes a belief with the uniform one, by the probability that the goal was not understood.

    A model learns to pass over unknown words, though one may be "not" or "six". A goal hangs on
    two words, a landmark and a relation, and each is taken to be any of the instruction's.
    """
    known = 1 - jnp.mean(tokens == UNKNOWN, where=tokens != PADDING)
    understood = jnp.nan_to_num(known) ** 2
    return understood * belief + (1 - understood) * uniform


def ask_each_stage(observation: Observation) -> Observation:
    """Repeats each task for each stage. Every word's vector ends in a one-hot of that stage."""
    (count, words), stages = observation.tokens.shape, observation.stages
    repeated = jax.tree.map(lambda x: jnp.repeat(x, stages, axis=0), observation)
    stage = jnp.tile(jnp.eye(stages, dtype=bool), (count, 1))
    vectors = [repeated.word_vectors, jnp.stack([stage] * words, axis=1) * 1.0]
    return repeated._replace(stage=stage, word_vectors=jnp.dstack(jax.tree.leaves(vectors)))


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
        """Returns each member's log probability that a cell is the goal, or -inf off the mask.

        In an env with headings it may add a last axis for them. Of goals in order, it is asked for
        one at a time, and each word's vector then ends in a one-hot of the stage.
        """

    def state_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B *S"]:
        """Returns `log_beliefs` for each of the world's states, normalized if they were not."""
        mask, axes = self.goal_states(observation)
        if observation.stages > 1:
            beliefs = self.log_beliefs(ask_each_stage(observation), training)
            by_stage = beliefs.reshape(len(beliefs), -1, observation.stages, *beliefs.shape[2:])
            beliefs = jnp.moveaxis(by_stage, 2, -1)
        else:
            beliefs = self.log_beliefs(observation, training)
            if beliefs.ndim == mask.ndim == 4:  # It says nothing of the heading.
                beliefs = jnp.stack([beliefs] * mask.shape[-1], axis=-1)
        return nn.log_softmax(beliefs, axis=axes, where=mask)

    @nn.nowrap
    def goal_states(self, observation: Observation) -> tuple[Bool[Array, "B *S"], tuple[int, ...]]:
        """Returns the states that could be goals, and the axes over which one goal ranges."""
        mask = observation.state_mask(self.env)
        return mask, goal_axes(self.env, mask.ndim - observation.tokens.ndim + 1)

    @also_unbatched
    def belief(self, observation: Observation) -> Float[Array, "B *S"]:
        """Returns the log of the members' mean."""
        mask, axes = self.goal_states(observation)
        # The gradient of a sum of nothing but -inf would be NaN.
        pooled = nn.logsumexp(jnp.where(mask, self.state_beliefs(observation, False), 0), axis=0)
        return nn.log_softmax(pooled, axis=axes, where=mask)

    def plan(
        self, observation: Observation, belief: Float[Array, "B *S"], unfitted: Any = False
    ) -> Float[Array, "B *S"]:
        """Returns the optimal values under the reward model, if each likeliest state is the goal.

        It commits to one goal, since a blend of several goals' maps has peaks that lead to none.
        With `several_goals`, each cell that is nearly as likely is a goal too. If the reward model
        is `unfitted`, and so all zeros, it plans with the env's rewards.
        """
        states, axes = self.goal_states(observation)

        def values(water: Array, mask: Array, states: Array, belief: Array) -> Array:
            goals, behind = peaks(belief, states, axes), belief - belief.max(axes, keepdims=True)
            if self.several_goals:
                goals |= behind >= _NEARLY
            world = build_world(water, goals, mask, self.env)
            features = reward_features(for_each_layer(water, goals), world.terminal)
            reward = jnp.sum(features * self.rewards, axis=-1) + unfitted * world.reward
            if self.several_goals:  # Of goals that pay the same, the likeliest is the highest.
                reward += jnp.where(world.terminal, 1e-4 * behind, 0.0)
            return value_iteration(world._replace(reward=reward))

        return jax.vmap(values)(observation.water, observation.mask, states, belief)

    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        return self.predict(observation)[0]

    @also_unbatched
    def predict(self, observation: Observation) -> tuple[Array, Array]:
        belief = self.belief(observation)
        values = self.plan(observation, belief, unfitted=jnp.all(self.rewards == 0))
        mask, axes = self.goal_states(observation)
        uniform = mask / mask.sum(axes, keepdims=True)
        doubted = jax.vmap(allow_for_unknown_words)(jnp.exp(belief), observation.tokens, uniform)
        return values, doubted

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        """Returns the `intermediates` that it sows, and then what `describe` does."""
        return super().explain(agent, task) | self.describe(agent, agent.predict([task])[0])

    @nn.nowrap
    def describe(self, agent: "Agent", prediction: Prediction) -> dict[str, Any]:
        """Returns what every explanation ends with: the likeliest goals, and the plan."""
        base, water, goal = np.asarray(as_variables(agent.params)["params"]["rewards"]).tolist()
        return {
            "goals": {f"{row},{column}": p for (row, column), p in prediction.top_goals()},
            "rewards": {"any cell": base, "water": water, "the goal": goal},
            "belief": prediction.belief,
            "values": prediction.values,
        }
