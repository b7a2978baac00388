"""Dense layers that share one matrix product, and keep their weights apart."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class AffineWeights(nn.Module):
    """A dense layer's kernel, with its bias as a last row, and its outputs along one axis."""

    inputs: int
    outputs: tuple[int, ...]
    bias_init: Callable[..., Array] = nn.initializers.zeros

    @nn.compact
    def __call__(self) -> Float[Array, "inputs+1 _"]:
        def kernel_init(key: Array) -> Array:
            flat = nn.initializers.lecun_normal()(key, (self.inputs, math.prod(self.outputs)))
            return flat.reshape(self.inputs, *self.outputs)

        kernel, bias = (
            self.param("kernel", kernel_init),
            self.param("bias", self.bias_init, self.outputs),
        )
        return jnp.vstack([kernel.reshape(self.inputs, -1), bias.ravel()])


def linear_heads(inputs: Float[Array, "B F"], **shapes: tuple[int, ...]) -> dict[str, Array]:
    """Returns a dense layer of `inputs` for each name, of that shape. Use `nn.compact`."""
    weights = [AffineWeights(inputs.shape[1], each, name=name)() for name, each in shapes.items()]
    outputs = jnp.pad(inputs, ((0, 0), (0, 1)), constant_values=1) @ jnp.hstack(weights)
    parts = jax.lax.split(outputs, [each.shape[1] for each in weights], axis=1)
    return {name: x.reshape(-1, *shapes[name]) for name, x in zip(shapes, parts, strict=True)}
