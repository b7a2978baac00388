"""The one convolution that every model uses, on `[channels, batch, height, width]` images.

It is written as shifts and a matrix product, because on CPU the gradient of `lax.conv` inside a
compiled loop is several times slower. Channels come first so that a shift copies whole rows,
which halves the time again. No other backend has been measured.
"""

import functools
import itertools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

LEAK = 0.2
"""The slope of the CNNs' ReLUs below 0. A plain ReLU often kills a network this narrow."""


def shifts(images: Float[Array, "C B H W"], size: int) -> Float[Array, "size*size*C B H W"]:
    """Returns `images` as each tap of a `size` x `size` kernel sees them, padded with zeros."""
    padded = _pad(images, size)
    return jnp.concatenate([padded[window] for window in _windows(images, size)])


def shift_and_add(taps: Float[Array, "size*size ... H W"], size: int) -> Float[Array, "... H W"]:
    """Finishes a convolution, given the product of each of the kernel's taps with the image."""
    pairs = zip(jnp.unstack(taps), _windows(taps, size), strict=True)
    return functools.reduce(jnp.add, [_pad(tap, size)[window] for tap, window in pairs])


class Convolution(nn.Module):
    """A 3x3 convolution that keeps the map's size. Its kernel is laid out as `nn.Conv`'s is."""

    features: int

    @nn.compact
    def __call__(self, images: Float[Array, "C B H W"]) -> Float[Array, "F B H W"]:
        shape = (3, 3, len(images), self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape).reshape(9, *shape[2:])
        bias = self.param("bias", nn.initializers.zeros, (self.features,))[:, None, None, None]
        # Shifting costs more than multiplying, so shift the side that has fewer channels.
        if len(images) <= self.features:
            return _mix(kernel.reshape(-1, self.features).T, shifts(images, 3)) + bias
        return shift_and_add(_mix(kernel.mT, images), 3) + bias


def _mix(weights: Float[Array, "... C"], images: Float[Array, "C B H W"]) -> Array:
    """Combines channels. The product is of two matrices, or XLA transposes the images for it."""
    product = weights.reshape(-1, len(images)) @ images.reshape(len(images), -1)
    return product.reshape(*weights.shape[:-1], *images.shape[1:])


def _pad(images: Array, size: int) -> Array:
    return jnp.pad(images, [(0, 0)] * (images.ndim - 2) + [(size // 2, size // 2)] * 2)


def _windows(images: Array, size: int) -> list[tuple[Any, slice, slice]]:
    height, width = images.shape[-2:]
    offsets = itertools.product(range(size), repeat=2)
    return [(..., slice(i, i + height), slice(j, j + width)) for i, j in offsets]
