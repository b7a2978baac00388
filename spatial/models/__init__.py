"""Models: Flax modules from a batch of observations to value maps that are zero on padding."""

from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from spatial.encoding import Observation
from spatial.models.value_map import NoGradient, ValueMap

MODELS: dict[str, type[nn.Module]] = {
    "value_map": ValueMap,
    "no_gradient": NoGradient,
}
"""Each is built from `token_count` and its own fields, which are a config's `model` section."""

BATCH_AXIS = "batch"
"""Under `jax.set_mesh` of a mesh with this axis, every batch of maps is split along it."""

_CELLS_AT_ONCE = 5_000


def apply_model(
    model: nn.Module, params: optax.Params, observations: Observation
) -> Float[Array, "B H W"]:
    """Returns the value maps of one batch."""
    if BATCH_AXIS in jax.sharding.get_abstract_mesh().auto_axes:
        observations = jax.lax.with_sharding_constraint(observations, jax.P(BATCH_AXIS))
    return cast(Array, model.apply({"params": params}, observations))


def predict_values(
    model: nn.Module, params: optax.Params, observations: Observation
) -> Float[Array, "N H W"]:
    """Returns the value maps of any number of observations, in batches of bounded memory."""
    count, height, width = observations.inside.shape
    batches = min(count, -(-count * height * width // _CELLS_AT_ONCE))
    size = -(-count // batches)
    batched = jax.tree.map(lambda x: jnp.resize(x, (batches, size, *x.shape[1:])), observations)
    values = jax.lax.map(lambda batch: apply_model(model, params, batch), batched)
    return values.reshape(-1, height, width)[:count]
