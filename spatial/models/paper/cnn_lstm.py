"""The paper's CNN + LSTM baseline, after Misra et al. (2017)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.errors import require, require_positive
from spatial.models.paper.convolution import LEAK, shifts
from spatial.models.paper.lstm import read_instruction
from spatial.models.paper.positional import Positional, once_per_scene, only_where_asked

_UNPADDED = 3  # The last layers, each of which takes a cell off every side.


class _Layer(NamedTuple):
    kernel: Float[Array, "3 3 C F"]
    bias: Float[Array, "F"]


class CnnLstm(Positional):
    """Convolves the map and the agent's position to a vector, which an MLP joins with the text.

    Attributes:
        cell_features: The size of a cell's embedding. One of them is the terrain's.
        word_features: The size of a word's embedding.
        lstm_features: The size of the LSTM's state.
        channels: The widths of the CNN's layers. The last three are unpadded.
        joint_features: The size of the instruction's vector, and of the MLP's hidden layer.
    """

    cell_features: int = 8
    word_features: int = 15
    lstm_features: int = 30
    channels: tuple[int, ...] = (3, 6, 12, 6, 3, 1)
    joint_features: int = 16

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "word_features", "lstm_features", "joint_features")
        features, channels = self.cell_features, self.channels
        require(features >= 2, f"cell_features is {features}. It must be 2 or more.")
        require(min(channels, default=0) > 0, f"channels is {channels}. Give widths above 0.")

    @nn.compact
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        object_planes, terrain = self.pad(observation.object_planes), self.pad(observation.terrain)
        table = self.param(
            "cells", nn.initializers.normal(1.0), (object_planes.shape[1], self.cell_features - 1)
        )
        walls = self.pad(observation.walls[:, None])[:, 0]  # They share the terrain's feature.
        water = self.param("water", nn.initializers.ones, (1,)) * (terrain[:, 0] - walls)
        cells = jnp.concatenate([jnp.einsum("kc,bkhw->cbhw", table, object_planes), water[None]])

        widths = itertools.pairwise((self.cell_features + 1, *self.channels))
        first, *later = (self._layer(index, *pair) for index, pair in enumerate(widths))
        maps, positions = _first_layer(first, cells)

        def everywhere() -> Array:
            return once_per_scene(
                lambda one: _later_layers(later, one + positions), maps, observation.scene
            )

        def at(task: Array, position: Array) -> Array:
            return _later_layers(later, maps[task, :, 0].swapaxes(0, 1) + positions[:, position])

        if observation.asked is None:
            scenes = everywhere()
        else:
            asked = self.pad(observation.asked[:, None]).reshape(len(maps), -1) > 0
            scenes = jax.lax.platform_dependent(
                cpu=lambda: only_where_asked(at, asked), default=everywhere
            )

        text = read_instruction(
            observation, self.token_count, self.word_features, self.lstm_features
        )
        text = nn.Dense(self.joint_features, name="text")(text)
        # One layer on the two vectors joined is the sum of a layer on each.
        hidden = nn.Dense(self.joint_features, name="from_scene")(scenes)
        hidden += nn.Dense(self.joint_features, use_bias=False, name="from_text")(text)[:, None]
        return self.as_maps(nn.Dense(1, name="value")(nn.leaky_relu(hidden, LEAK)), observation)

    def _layer(self, index: int, inputs: int, outputs: int) -> _Layer:
        return _Layer(
            self.param(f"kernel{index}", nn.initializers.he_normal(), (3, 3, inputs, outputs)),
            self.param(f"bias{index}", nn.initializers.zeros, (outputs,)),
        )


def _first_layer(
    layer: _Layer, cells: Float[Array, "C B H W"]
) -> tuple[Float[Array, "B H 1 W F"], Float[Array, "H P W F"]]:
    """Returns what the maps give and what each position gives. The layer's output is their sum."""
    _, _, height, width = cells.shape
    one_hot = jnp.eye(height * width).reshape(1, -1, height, width)

    def convolve(images: Array, kernel: Array) -> Array:
        return jnp.einsum("tbhw,tf->bhwf", shifts(images, 3), kernel.reshape(-1, len(layer.bias)))

    maps = convolve(cells, layer.kernel[:, :, :-1]) + layer.bias
    return maps[:, :, None], convolve(one_hot, layer.kernel[:, :, -1:]).swapaxes(0, 1)


def _later_layers(layers: Sequence[_Layer], hidden: Float[Array, "H P W F"]) -> Float[Array, "P _"]:
    """Returns a vector for each position. A map too small to lose its border keeps it."""
    for remaining, layer in zip(range(len(layers), 0, -1), layers, strict=True):
        padded = remaining > _UNPADDED or min(hidden.shape[0], hidden.shape[2]) < 3
        hidden = _convolve_rows(layer, nn.leaky_relu(hidden, LEAK), padded)
    return hidden.swapaxes(0, 1).reshape(hidden.shape[1], -1)


def _convolve_rows(
    layer: _Layer, images: Float[Array, "H P W C"], padded: bool
) -> Float[Array, "h P w F"]:
    """Convolves by multiplying whole rows with banded matrices.

    Most of such a matrix is zero. With so few channels and so many images, a few large products
    are still faster than shifting the images.
    """
    _, count, width, _ = images.shape
    columns = width - 2 * (not padded)
    band = jnp.stack([jnp.eye(width, columns, padded - tap) for tap in range(3)])
    matrices = jnp.einsum("jvw,ijcf->ivcwf", band, layer.kernel).reshape(3, images[0, 0].size, -1)
    rows = jnp.pad(images.reshape(len(images), count, -1), [(int(padded),) * 2, (0, 0), (0, 0)])
    height = len(rows) - 2
    total = sum(rows[i : i + height].reshape(height * count, -1) @ matrices[i] for i in range(3))
    return jnp.reshape(total, (height, count, columns, -1)) + layer.bias
