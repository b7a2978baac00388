"""Notices a network that has died, as a narrow CNN can."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import TrainingSet

_TOLERANCE = 1e-4  # Far below the differences between true values, which span several units.


def has_collapsed(values: Float[Array, "N *S"], data: TrainingSet) -> Bool[Array, ""]:
    """Returns whether each of `values` is flat, or tasks with different goals all get one map.

    The second catches a dead hidden layer: the layers after it still draw the map's border.
    """
    mask = data.worlds.mask

    def spread(axis: int | tuple[int, ...]) -> Array:
        highest = values.max(axis, where=mask, initial=-jnp.inf)
        return jnp.max(highest - values.min(axis, where=mask, initial=jnp.inf))

    def varies(batch: object) -> Array:
        return jnp.stack([jnp.any(x != x[0]) for x in jax.tree.leaves(batch)]).any()

    flat = (spread(tuple(range(1, mask.ndim))) < _TOLERANCE) & (mask.sum() > len(mask))
    blind = (spread(0) < _TOLERANCE) & varies(data.observations) & varies(data.worlds.terminal)
    return flat | blind
