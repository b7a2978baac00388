"""The sizes of an epoch's gradients, updates and weights: overall, and by top-level module."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

NORMS = ("grad_norm", "update_norm", "param_norm")


class Squares(NamedTuple):
    """Each weight's squared gradients and updates, summed over the `steps` so far.

    Summing them over a module is left until the epoch ends, so an update gets no reduction to do.
    """

    gradients: Float[Array, "P"]
    updates: Float[Array, "P"]
    steps: Int[Array, ""]

    @classmethod
    def zeros(cls, params: optax.Params) -> Self:
        size = sum(leaf.size for leaf in jax.tree.leaves(params))
        return cls(jnp.zeros(size), jnp.zeros(size), jnp.int32(0))

    def add(self, gradient: Float[Array, "P"], update: Float[Array, "P"]) -> "Squares":
        """Counts one update. Its arrays are raveled as by `ravel_pytree`."""
        return Squares(self.gradients + gradient**2, self.updates + update**2, self.steps + 1)


def norms(params: optax.Params, squares: Squares | None) -> dict[str, Float[Array, ""]]:
    """Returns each of `NORMS`, and as `NORM.MODULE` that of each top-level module.

    Those of gradients, before clipping, and of updates are root mean squares over the updates.
    """
    flat, unravel = ravel_pytree(params)
    by_weight = {"param_norm": flat**2}
    if squares is not None:
        count = jnp.maximum(squares.steps, 1)
        means = {"grad_norm": squares.gradients / count, "update_norm": squares.updates / count}
        by_weight = means | by_weight
    found = {}
    for name, squared in by_weight.items():
        found[name] = jnp.sqrt(squared.sum())
        modules = unravel(squared.astype(flat.dtype))
        for module, arrays in modules.items() if isinstance(modules, Mapping) else ():
            found[f"{name}.{module}"] = jnp.sqrt(optax.tree.sum(arrays))
    return found


def is_norm(metric: str) -> bool:
    """Returns whether a metric's name is one that `norms` gives."""
    return metric.partition(".")[0] in NORMS
