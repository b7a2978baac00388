"""The paper's model (section 4): text becomes a kernel and a plane, and a CNN makes them values."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spatial.encoding import PADDING, Observation
from spatial.errors import require, require_choice, require_positive
from spatial.models.convolution import Convolution, shift_and_add
from spatial.models.lstm import LSTM
from spatial.world import extent

_LEAK = 0.2  # A plain ReLU often kills a CNN this narrow.
_WORD_SCALE = 0.3  # Small, so that a rare word, which training hardly moves, adds little noise.


def local_map(
    cells: Float[Array, "C B H W"], kernel: Float[Array, "B size size C"]
) -> Float[Array, "B H W"]:
    """Returns z1: each instruction's own kernel, convolved over its cell embeddings (Eq. 3)."""
    batch, size, _, features = kernel.shape
    taps = jnp.einsum("btc,cbhw->tbhw", kernel.reshape(batch, size * size, features), cells)
    return shift_and_add(taps, size)


def gradient_map(
    coefficients: Float[Array, "3"], inside: Bool[Array, "H W"]
) -> Float[Array, "H W"]:
    """Returns z2, the plane `a * row + b * column + c` (Eq. 4). Rows and columns span [-1, 1]."""
    last = jnp.maximum(extent(inside) - 1, 1)
    rows, columns = 2 * jnp.indices(inside.shape) / last[:, None, None] - 1
    a, b, c = coefficients
    return a * rows + b * columns + c


class ValueMap(nn.Module):
    """Maps a batch of observations to value maps, which are zero on padding.

    Attributes:
        token_count: `Vocabulary.token_count`.
        cells: `joint`, as in the paper, embeds each cell with its terrain and convolves that.
            `split`, as in the released code, convolves the objects alone and hands the terrain
            to the CNN as one more channel.
        cell_features: The size of a cell's embedding. Under `split`, one of them is the terrain's.
        word_features: The size of a word's embedding.
        lstm_features: The size of the LSTM's state.
        kernel_size: The side of the kernel that the instruction gives.
        channels: The widths of the CNN's hidden layers. A last layer gives the value.
    """

    token_count: int
    cells: str = "split"
    cell_features: int = 8
    word_features: int = 15
    lstm_features: int = 30
    kernel_size: int = 3
    channels: tuple[int, ...] = (3, 6, 12, 6, 3)

    has_gradient: ClassVar[bool] = True

    @nn.nowrap
    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""
        require_choice("cells", self.cells, ("joint", "split"))
        require_positive(self, "word_features", "lstm_features")
        features, size, channels = self.cell_features, self.kernel_size, self.channels
        require(features >= 2, f"cell_features is {features}. It must be 2 or more.")
        require(size > 0 and size % 2 == 1, f"kernel_size is {size}. It must be odd, such as 3.")
        require(all(c > 0 for c in channels), f"channels is {channels}. Each must be above 0.")

    @nn.compact
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        inside, tokens = observation.inside, observation.tokens.T
        word_init = nn.initializers.normal(_WORD_SCALE)
        words = nn.Embed(
            self.token_count, self.word_features, embedding_init=word_init, name="words"
        )
        text = LSTM(self.lstm_features, name="lstm")(words(tokens), tokens != PADDING)

        cells, maps = self._embed_cells(observation)
        kernel = nn.DenseGeneral((self.kernel_size, self.kernel_size, len(cells)), name="kernel")
        maps.append(local_map(cells, kernel(text)))
        self.sow("intermediates", "z1", maps[-1])
        if self.has_gradient:
            maps.append(jax.vmap(gradient_map)(nn.Dense(3, name="gradient")(text), inside))
            self.sow("intermediates", "z2", maps[-1])

        # Eq. 5. Masking each layer makes padding look like the zeros beyond the map's edge.
        hidden = jnp.stack(maps)
        for index, features in enumerate(self.channels):
            hidden = Convolution(features, name=f"conv{index}")(hidden * inside)
            hidden = nn.leaky_relu(hidden, _LEAK)
        return Convolution(1, name="value")(hidden * inside)[0] * inside

    def _embed_cells(self, observation: Observation) -> tuple[Array, list[Array]]:
        """Returns the embeddings to convolve, and the maps that go straight to the CNN."""
        inside, water, planes, _ = observation
        features, direct = self.cell_features, []
        if self.cells == "joint":
            planes = jnp.concatenate([jnp.stack([water, inside & ~water], axis=1), planes], axis=1)
        else:
            features -= 1
            direct = [self.param("water", nn.initializers.ones, (1,)) * water]
        table = self.param("cells", nn.initializers.normal(1.0), (planes.shape[1], features))
        return jnp.einsum("kc,bkhw->cbhw", table, planes.astype(table.dtype)), direct


class NoGradient(ValueMap):
    """`ValueMap` without z2: the paper's ablation of the global gradient."""

    has_gradient: ClassVar[bool] = False
