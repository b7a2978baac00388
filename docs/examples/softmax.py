"""A learner: cross-entropy between the goal and a softmax over the value map."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

import spatial


@struct.dataclass
class GoalSoftmax(spatial.GradientLearner):
    """A sweep vmaps over the floats. A field that sets a shape is no pytree node."""

    temperature: float = 1.0
    updates_per_epoch: int = struct.field(pytree_node=False, default=50)

    def train_epoch(
        self, model: spatial.Model, key: Array, state: Any, data: spatial.TrainingSet
    ) -> tuple[Any, dict[str, Array]]:
        def loss_of(params: Any, key: Array, **collections: Any) -> tuple[Array, Any]:
            task_key, dropout_key = jax.random.split(key)
            tasks = jax.random.choice(task_key, len(data.worlds.mask), (self.batch_size,))
            seen, worlds = jax.tree.map(lambda x: x[tasks], data)
            variables = {"params": params, **collections}
            values, collections = spatial.apply_training(model, variables, dropout_key, seen)
            log_goal = jax.nn.log_softmax(values / self.temperature, axis=(1, 2), where=seen.mask)
            return -jnp.mean(log_goal, where=worlds.terminal), collections

        keys = jax.random.split(key, self.updates_per_epoch)
        network, loss = self.descend(state.network, jax.value_and_grad(loss_of, has_aux=True), keys)
        return state._replace(epoch=state.epoch + 1, network=network), {"loss": loss}
