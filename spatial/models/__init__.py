"""Models: Flax modules from a batch of observations to value maps that are zero on padding."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.models.base import Model
from spatial.models.cnn_lstm import CnnLstm
from spatial.models.planner.model import Planner
from spatial.models.uvfa import UvfaPos, UvfaText
from spatial.models.value_map import NoGradient, ValueMap

MODELS: dict[str, type[Model]] = {
    "value_map": ValueMap,
    "no_gradient": NoGradient,
    "cnn_lstm": CnnLstm,
    "uvfa_text": UvfaText,
    "uvfa_pos": UvfaPos,
    "planner": Planner,
}
"""Each one's fields that have defaults are a config's `model` section."""

BATCH_AXIS = "batch"
"""Under `jax.set_mesh` of a mesh with this axis, every batch of maps is split along it."""


def apply_model(model: Model, params: optax.Params, observations: Observation, **more: Any) -> Any:
    """Returns the value maps of one batch, or with `method=` what that method gives."""
    if BATCH_AXIS in jax.sharding.get_abstract_mesh().auto_axes:
        observations = jax.lax.with_sharding_constraint(observations, jax.P(BATCH_AXIS))
    return model.apply({"params": params}, observations, **more)


def predict_values(
    model: Model, params: optax.Params, observations: Observation, method: str = "__call__"
) -> Float[Array, "N H W"]:
    """Returns the value maps of any number of observations, in batches of bounded memory.

    `method` may name another of the model's methods that gives maps.
    """
    count, height, width = observations.inside.shape
    batches = min(count, -(-count * height * width // model.cells_at_once))
    size = -(-count // batches)
    batched = jax.tree.map(lambda x: jnp.resize(x, (batches, size, *x.shape[1:])), observations)
    values = jax.lax.map(lambda batch: apply_model(model, params, batch, method=method), batched)
    return values.reshape(-1, height, width)[:count]
