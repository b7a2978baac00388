"""Fits value maps to targets. The paper's two learners differ only in where those come from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.data.encoding import Observation, take
from spatial.errors import require_choice
from spatial.learning.gradient import GradientLearner, TrainState, apply_training, static
from spatial.models.base import Model, checked_maps

LOSSES: dict[str, Callable[..., chex.Array]] = {
    "squared": optax.squared_error,
    "huber": optax.huber_loss,
}


class Targets(NamedTuple):
    """The values that the maps of some training tasks should take, on the cells in `mask`."""

    task: Int[Array, "..."]
    values: Float[Array, "..."]
    mask: Bool[Array, "..."]


@struct.dataclass
class Regression(GradientLearner):
    """Gradient descent on the error of value maps.

    Attributes:
        loss: `squared` (the paper) or `huber` (the released code).
    """

    loss: str = static("squared")

    def validate(self) -> None:
        super().validate()
        require_choice("loss", self.loss, LOSSES)

    def regress(
        self,
        model: Model,
        key: PRNGKeyArray,
        network: TrainState,
        observations: Observation,
        batches: Targets,
    ) -> tuple[TrainState, Float[Array, ""]]:
        """Takes an update for each of `batches`, shaped `[updates, batch]`, and gives the loss.

        The loss (Eqs. 6 and 7) sums over the cells in the mask and divides by all the batch's
        cells, so that a cell weighs the same in a short trajectory as in a long one.
        """

        def loss_of(params: optax.Params, batch: Any, **collections: Any) -> tuple[Array, Any]:
            seen, targets, cells, dropout_key = batch
            variables = {"params": params, **collections}
            values, collections = apply_training(model, variables, dropout_key, seen)
            errors = LOSSES[self.loss](checked_maps(model, values, seen), targets.values)
            return jnp.sum(errors, where=targets.mask) / cells, collections

        inputs = self.drop_words(key, take(observations, batches.task))
        inputs = inputs._replace(asked=batches.mask.any(axis=tuple(range(4, batches.mask.ndim))))
        cells = inputs.mask.sum(axis=(1, 2, 3), dtype=jnp.float32)
        dropout_keys = jax.random.split(jax.random.fold_in(key, 1), len(cells))
        loss_and_gradient = jax.value_and_grad(loss_of, has_aux=True)
        return self.descend(network, loss_and_gradient, (inputs, batches, cells, dropout_keys))
