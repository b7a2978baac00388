"""Convolutions, written as shifts and matrix products.

On CPU, the gradient of `lax.conv` inside a compiled loop is several times slower. And under a
sweep's `vmap` it becomes a grouped convolution.
"""

import functools
import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

LEAK = 0.2
"""The slope of the CNNs' ReLUs below 0. A plain ReLU often kills a network this narrow."""


def to_strip(images: Shaped[Array, "... B H W"]) -> Shaped[Array, "... B*(H+1)*(W+1)"]:
    """Lays images out row after row, with a zero after each row and a blank row after each image.

    Every neighbour is then a fixed distance away, so a shift is one contiguous copy.
    """
    padded = jnp.pad(images, [(0, 0)] * (images.ndim - 2) + [(0, 1), (0, 1)])
    return padded.reshape(*images.shape[:-3], -1)


def from_strip(strip: Array, height: int, width: int) -> Float[Array, "... B H W"]:
    """Undoes `to_strip`."""
    return strip.reshape(*strip.shape[:-1], -1, height + 1, width + 1)[..., :height, :width]


class Convolution(nn.Module):
    """A 3x3 convolution of a strip of images that are `width` wide, with a kernel like `nn.Conv`'s.

    It writes into the gaps between the images too, so blank them before the next one.
    """

    features: int
    width: int

    @nn.compact
    def __call__(self, strip: Float[Array, "C N"]) -> Float[Array, "F N"]:
        shape = (3, 3, len(strip), self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        cpu, default = (functools.partial(form, self.width + 1) for form in (_by_product, _fused))
        return jax.lax.platform_dependent(strip, kernel, bias, cpu=cpu, default=default)


def _by_product(row: int, strip: Array, kernel: Array, bias: Array) -> Float[Array, "F N"]:
    """Copying costs a CPU more than multiplying.

    Shifting sideways before the product, and up and down after it, takes three copies on each
    side in place of nine on one.
    """
    channels, size = strip.shape
    margin = jnp.zeros((channels, row + 1), strip.dtype)
    padded = jnp.hstack([margin, strip, margin])  # Unlike `pad`, this vectorizes.
    sideways = jnp.vstack([padded[:, j : j + size + 2 * row] for j in range(3)])
    weights = kernel.reshape(3, 3 * channels, -1).mT.reshape(-1, 3 * channels)
    parts = enumerate(jnp.vsplit(weights @ sideways, 3))
    return sum((part[:, i * row : i * row + size] for i, part in parts), bias[:, None])


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _fused(row: int, strip: Array, kernel: Array, bias: Array) -> Float[Array, "F N"]:
    """One kernel on a GPU, and three for its gradient. So small a product would take nine."""
    pairs = zip(kernel.reshape(9, *kernel.shape[2:], 1), _neighbors(row, strip), strict=True)
    return jnp.sum(sum(weights * tap[:, None] for weights, tap in pairs), axis=0) + bias[:, None]


def _fused_backward(row: int, saved: tuple[Array, Array], d_out: Array) -> tuple[Array, ...]:
    strip, kernel = saved
    d_strip = _fused(row, d_out, kernel[::-1, ::-1].mT, jnp.zeros(len(strip), strip.dtype))
    d_weights = jnp.vstack([*_neighbors(row, strip), jnp.ones_like(strip[:1])]) @ d_out.T
    return d_strip, d_weights[:-1].reshape(kernel.shape), d_weights[-1]


_fused.defvjp(lambda row, *inputs: (_fused(row, *inputs), inputs[:2]), _fused_backward)


def _neighbors(row: int, strip: Array) -> list[Array]:
    padded = jnp.pad(strip, ((0, 0), (row + 1, row + 1)))
    return [padded[:, i * row + j :][:, : strip.shape[1]] for i, j in _taps(3)]


def shifts(images: Float[Array, "C B H W"], size: int) -> Float[Array, "size*size*C B H W"]:
    """Returns `images` as each tap of a `size` x `size` kernel sees them, padded with zeros."""
    return jnp.concatenate([_shift(images, size, tap) for tap in _taps(size)])


def shift_and_add(taps: Float[Array, "B size*size H W"], size: int) -> Float[Array, "B H W"]:
    """Finishes a convolution, given the product of each of the kernel's taps with the image."""
    pairs = zip(jnp.unstack(taps, axis=1), _taps(size), strict=True)
    return functools.reduce(jnp.add, [_shift(images, size, tap) for images, tap in pairs])


def _taps(size: int) -> list[tuple[int, ...]]:
    return list(itertools.product(range(size), repeat=2))


def _shift(images: Array, size: int, tap: tuple[int, ...]) -> Array:
    edges = [(size // 2 - offset, offset - size // 2, 0) for offset in tap]
    return jax.lax.pad(images, 0.0, [(0, 0, 0)] * (images.ndim - 2) + edges)
