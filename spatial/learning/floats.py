"""Lets the float fields of a model or an env be traced, though to JAX both are static.

Without this, a sweep of `model.dropout` or `env.slip` would compile a program for each value.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from spatial.envs.world import Env

Settings = TypeVar("Settings", bound=Any)


def float_fields(settings: Any) -> dict[str, float]:
    """Returns a dataclass's floats by name, but for any `struct.field(pytree_node=False)`."""
    fields = dataclasses.fields(settings) if dataclasses.is_dataclass(settings) else ()
    names = [f.name for f in fields if f.init and f.metadata.get("pytree_node", True)]
    return {name: value for name in names if isinstance(value := getattr(settings, name), float)}


def with_floats(settings: Settings, floats: Mapping[str, Any]) -> Settings:
    """Returns `settings` with other values in these fields."""
    return dataclasses.replace(settings, **floats) if floats else settings


class TracedEnv:
    """Stands for an env with traced fields. JAX compares worlds' envs, and tracers cannot be."""

    def __init__(self, env: Env, floats: Mapping[str, Array]) -> None:
        self._env = with_floats(env, floats)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)


def tracing_dropout() -> contextlib.AbstractContextManager[None]:
    """Within this, `nn.Dropout` takes a traced rate, and draws the mask that it would otherwise."""
    return nn.intercept_methods(_drop_at_traced_rate)


def _drop_at_traced_rate(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Flax's own method branches on the rate in Python."""
    layer = context.module
    is_dropout = type(layer) is nn.Dropout and context.method_name == "__call__"
    if not (is_dropout and isinstance(layer.rate, jax.core.Tracer)):
        return method(*args, **kwargs)

    def drop(inputs: Array, deterministic: bool | None = None, rng: Array | None = None) -> Array:
        if nn.merge_param("deterministic", layer.deterministic, deterministic):
            return inputs
        shared = [axis % inputs.ndim for axis in layer.broadcast_dims]
        shape = [1 if axis in shared else size for axis, size in enumerate(inputs.shape)]
        key, keep = layer.make_rng(layer.rng_collection) if rng is None else rng, 1 - layer.rate
        scaled = inputs / jnp.where(keep > 0, keep, 1).astype(inputs.dtype)
        return jnp.where(jax.random.bernoulli(key, keep, shape), scaled, 0)

    return drop(*args, **kwargs)
