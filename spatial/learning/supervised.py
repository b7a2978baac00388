"""Learning from the true value maps (Eq. 7)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from spatial.data.encoding import TrainingSet
from spatial.envs.planning import value_iteration
from spatial.learning.gradient import TrainState
from spatial.learning.regression import Regression, Targets
from spatial.models.base import Model


class SupervisedState(NamedTuple):
    """All that supervised learning needs in order to go on."""

    epoch: Int[Array, ""]
    network: TrainState
    true_values: Float[Array, "N *S"]


@struct.dataclass
class SupervisedLearner(Regression):
    """Fits the value maps to those of value iteration. The defaults are the paper's recipe."""

    def init(
        self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: Any = None
    ) -> SupervisedState:
        """Returns the first weights, and the maps to learn."""
        network = self.init_network(model, key, data.observations, start)
        return SupervisedState(jnp.int32(0), network, jax.vmap(value_iteration)(data.worlds))

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: SupervisedState, data: TrainingSet
    ) -> tuple[SupervisedState, dict[str, Array]]:
        """Goes through the tasks in random order. The last batch is filled up from the first."""
        order_key, update_key = jax.random.split(key)
        count = len(state.true_values)
        shape = (math.ceil(count / self.batch_size), min(self.batch_size, count))
        task = jnp.resize(jax.random.permutation(order_key, count), shape)
        targets = Targets(task, state.true_values[task], data.worlds.mask[task])
        network, loss = self.regress(model, update_key, state.network, data.observations, targets)
        return state._replace(epoch=state.epoch + 1, network=network), {"loss": loss}
