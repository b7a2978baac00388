"""A trained model with its vocabulary: tasks in, value maps and scores out."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from spatial.encoding import Vocabulary, encode_observations, encode_worlds
from spatial.metrics import score
from spatial.models import predict_values
from spatial.tasks import Cell, Task
from spatial.world import World


class Prediction(NamedTuple):
    """A task's value map, and the cell where it is highest."""

    goal: Cell
    values: Float[np.ndarray, "H W"]


@dataclasses.dataclass(frozen=True)
class Agent:
    """Reads instructions on maps of any size."""

    model: nn.Module
    params: optax.Params
    vocabulary: Vocabulary

    def predict(self, tasks: Sequence[Task]) -> list[Prediction]:
        """Returns a prediction for each task, in order. The tasks need no goals."""
        predictions = []
        for task, padded in zip(tasks, np.asarray(self._values(tasks)), strict=True):
            height, width = task.shape
            values = padded[:height, :width]
            predictions.append(Prediction(divmod(int(values.argmax()), width), values))
        return predictions

    def score(self, tasks: Sequence[Task]) -> dict[str, Float[np.ndarray, "N"]]:
        """Returns each metric, by name, with an entry for each task."""
        return dict(jax.device_get(_score_each(encode_worlds(tasks), self._values(tasks))))

    def _values(self, tasks: Sequence[Task]) -> Float[Array, "N H W"]:
        return _predict_values(self.model, self.params, encode_observations(tasks, self.vocabulary))


_predict_values = jax.jit(predict_values, static_argnames="model")


@jax.jit
def _score_each(worlds: World, values: Float[Array, "N H W"]) -> dict[str, Float[Array, "N"]]:
    return jax.lax.map(lambda pair: score(*pair), (worlds, values))
