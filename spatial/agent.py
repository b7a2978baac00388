"""A trained model with its vocabulary: tasks in, value maps and scores out."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from spatial.encoding import Observation, encode_observations, encode_worlds
from spatial.metrics import score
from spatial.models import Model, Planner, apply_model, predict_values
from spatial.tasks import Cell, Task
from spatial.vocabulary import Vocabulary
from spatial.world import World


class Prediction(NamedTuple):
    """A task's value map, the cell where it is highest, and a planner's belief about the goal."""

    goal: Cell
    values: Float[np.ndarray, "H W"]
    belief: Float[np.ndarray, "H W"] | None = None

    def top_goals(self, count: int = 5) -> list[tuple[Cell, float]]:
        """Returns the likeliest goals with their probabilities, or none if there is no belief."""
        if self.belief is None:
            return []
        order = np.argsort(-self.belief, axis=None, kind="stable")[:count].tolist()
        return [(divmod(i, self.belief.shape[1]), float(self.belief.flat[i])) for i in order]


@dataclasses.dataclass(frozen=True)
class Agent:
    """Reads instructions. Only a baseline is limited to the map size that it trained on."""

    model: Model
    params: optax.Params
    vocabulary: Vocabulary

    def predict(self, tasks: Sequence[Task]) -> list[Prediction]:
        """Returns a prediction for each task, in order. The tasks need no goals."""
        predictions = []
        for task, *padded in zip(tasks, *jax.device_get(self._maps(tasks)), strict=True):
            height, width = task.shape
            values, *belief = (each[:height, :width] for each in padded)
            predictions.append(Prediction(divmod(int(values.argmax()), width), values, *belief))
        return predictions

    def score(self, tasks: Sequence[Task]) -> dict[str, Float[np.ndarray, "N"]]:
        """Returns each metric, by name, with an entry for each task."""
        return dict(jax.device_get(_score_each(encode_worlds(tasks), self._maps(tasks)[0])))

    def observe(self, tasks: Sequence[Task]) -> Observation:
        """Returns what the model sees of `tasks`."""
        self.model.check(tasks)
        return encode_observations(tasks, self.vocabulary, reveal_goals=self.model.sees_goal)

    def _maps(self, tasks: Sequence[Task]) -> tuple[Float[Array, "N H W"], ...]:
        """Returns the values, and then a planner's belief."""
        predict = _plan if isinstance(self.model, Planner) else _predict
        return predict(self.model, self.params, self.observe(tasks))


@functools.partial(jax.jit, static_argnames="model")
def _predict(model: Model, params: optax.Params, observations: Observation) -> tuple[Array, ...]:
    return (predict_values(model, params, observations),)


@functools.partial(jax.jit, static_argnames="model")
def _plan(model: Model, params: optax.Params, observations: Observation) -> tuple[Array, ...]:
    belief = predict_values(model, params, observations, "belief")
    return apply_model(model, params, observations, method="plan", belief=belief), jnp.exp(belief)


@jax.jit
def _score_each(worlds: World, values: Float[Array, "N H W"]) -> dict[str, Float[Array, "N"]]:
    return jax.lax.map(lambda pair: score(*pair), (worlds, values))
