"""The sizes of an epoch's gradients, updates and weights: overall, and by top-level module."""

from collections.abc import Mapping
from typing import NamedTuple, Self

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
        size = optax.tree.size(params)
        return cls(jnp.zeros(size), jnp.zeros(size), jnp.int32(0))

    def add(self, gradient: Float[Array, "P"], update: Float[Array, "P"]) -> "Squares":
        """Counts one update. Its arrays are raveled as by `ravel_pytree`."""
        return Squares(self.gradients + gradient**2, self.updates + update**2, self.steps + 1)


def norms(params: optax.Params, squares: Squares | None) -> dict[str, Float[Array, ""]]:
    """Returns each of `NORMS`, and as `NORM.MODULE` that of each top-level module.

    Those of gradients, before clipping, and of updates are root mean squares over the updates.
    """
    by_weight = {"param_norm": ravel_pytree(params)[0].astype(jnp.float32) ** 2}
    if squares is not None:
        steps = jnp.maximum(squares.steps, 1)
        by_weight |= {
            "grad_norm": squares.gradients / steps,
            "update_norm": squares.updates / steps,
        }
    squared, found = jnp.stack([*by_weight.values()]), dict[str, Array]()
    for suffix, weights in {"": slice(None), **_module_slices(params)}.items():
        sizes = jnp.sqrt(squared[:, weights].sum(axis=1))
        found |= {name + suffix: size for name, size in zip(by_weight, sizes, strict=True)}
    return found


def _module_slices(params: optax.Params) -> dict[str, slice]:
    """Returns where each `.MODULE` lies in the raveled parameters, whose keys are sorted."""
    slices, start = {}, 0
    for module in sorted(params) if isinstance(params, Mapping) else ():
        end = start + optax.tree.size(params[module])
        slices[f".{module}"], start = slice(start, end), end
    return slices


def is_norm(metric: str) -> bool:
    """Returns whether a metric's name is one that `norms` gives."""
    return metric.partition(".")[0] in NORMS
