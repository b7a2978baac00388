"""The CNN of the paper's Eq. 5: its definition, and the faster form that the models call."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spatial.models.paper.weights import Layer

LEAK = 0.2
"""The slope of the ReLUs below 0. A plain ReLU often kills a network this narrow."""


def cnn(
    layers: Sequence[Layer], images: Float[Array, "C B H W"], mask: Bool[Array, "B H W"]
) -> list[Float[Array, "_ B H W"]]:
    """Returns the output of each 3x3 convolution. Between each two is a leaky ReLU.

    Masking each layer's input makes walls and padding look like the zeros beyond the edge.
    """
    outputs, axes = [], ("CNHW", "HWIO", "CNHW")
    for kernel, bias in layers:
        images = jax.lax.conv_general_dilated(
            images * mask, kernel, (1, 1), "SAME", None, None, axes
        )
        outputs.append(images + bias[:, None, None, None])
        images = nn.leaky_relu(outputs[-1], LEAK)
    return outputs


def fast_cnn(
    layers: Sequence[Layer], images: Float[Array, "C B H W"], mask: Bool[Array, "B H W"]
) -> list[Float[Array, "_ B H W"]]:
    """Returns `cnn(layers, images, mask)`, by matrix products.

    On a CPU the gradient of XLA's convolution takes nine times as long, which would more than
    double the time of `puddle_rl`. Here the batch is flattened, with a blank after each row and a
    blank row after each image, so that every neighbour is a fixed distance away.
    """
    _, batch, height, width = images.shape
    row, size = width + 1, batch * (height + 1) * (width + 1)
    blanks = ((0, 0), (0, 0), (0, 1), (0, 1))
    flat, keep = (jnp.pad(x, blanks).reshape(-1, size) for x in (images, mask[None]))
    outputs = []
    for kernel, bias in layers:
        margin = jnp.zeros((len(flat), row + 1), flat.dtype)
        padded = jnp.hstack([margin, flat * keep, margin])  # Unlike `pad`, this vectorizes.
        # The kernel's columns are shifts before the product, and its rows are shifts after it.
        columns = jnp.vstack([padded[:, j : j + size + 2 * row] for j in range(3)])
        rows = jnp.vsplit(kernel.transpose(0, 3, 1, 2).reshape(-1, len(columns)) @ columns, 3)
        flat = sum((rows[i][:, i * row : i * row + size] for i in range(3)), bias[:, None])
        outputs.append(flat.reshape(-1, batch, height + 1, width + 1)[..., :height, :width])
        flat = nn.leaky_relu(flat, LEAK)
    return outputs
