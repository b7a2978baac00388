"""The weights of a layer that a plain function applies."""

from typing import NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float


class Layer(NamedTuple):
    """As in `nn.Dense` and `nn.Conv`, the last axis is the outputs."""

    kernel: Float[Array, "... F"]
    bias: Float[Array, "F"]


class Weights(nn.Module):
    """Holds a `Layer` under the names that Flax's layers use."""

    shape: tuple[int, ...]
    kernel_init: nn.initializers.Initializer
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self) -> Layer:
        kernel = self.param("kernel", self.kernel_init, self.shape)
        return Layer(kernel, self.param("bias", self.bias_init, self.shape[-1:]))
