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
        def loss_of(params: Any, tasks: Array) -> Array:
            seen, worlds = jax.tree.map(lambda x: x[tasks], data)
            logits = model.apply({"params": params}, seen) / self.temperature
            log_goal = jax.nn.log_softmax(logits, axis=(1, 2), where=seen.mask)
            return -jnp.mean(log_goal, where=worlds.terminal)

        shape = (self.updates_per_epoch, self.batch_size)
        batches = jax.random.randint(key, shape, 0, len(data.observations.tokens))
        network, loss = self.descend(state.network, jax.value_and_grad(loss_of), batches)
        return state._replace(epoch=state.epoch + 1, network=network), {"loss": loss}
