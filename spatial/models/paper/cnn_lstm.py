"""The paper's CNN + LSTM baseline, after Misra et al. (2017)."""

import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from spatial.data.encoding import Observation
from spatial.errors import require, require_positive
from spatial.models.base import also_unbatched
from spatial.models.paper.convolution import LEAK, fast_cnn
from spatial.models.paper.lstm import read_instruction
from spatial.models.paper.positional import Positional
from spatial.models.paper.weights import Layer
from spatial.platforms import batch_size

_UNPADDED = 3  # The last layers, each of which takes a cell off every side.
_AT_ONCE = 32  # Positions. Their activations fit a CPU's cache.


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

    cells_at_once: ClassVar[int] = 50_000  # A wide batch repeats more scenes.

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "word_features", "lstm_features", "joint_features")
        features, channels = self.cell_features, self.channels
        require(features >= 2, f"cell_features is {features}. It must be 2 or more.")
        require(min(channels, default=0) > 0, f"channels is {channels}. Give widths above 0.")

    @also_unbatched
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
        layers = [self._layer(index, *pair) for index, pair in enumerate(widths)]

        def encode(task: Int[Array, "N"], position: Int[Array, "N"]) -> Float[Array, "N F"]:
            agent = jax.nn.one_hot(position, cells[0, 0].size).reshape(1, -1, *self.map_shape)
            return encode_images(layers, jnp.concatenate([cells[:, task], agent]))

        asked = observation.mask if observation.asked is None else observation.asked
        asked = self.pad(asked[:, None]).reshape(len(asked), -1) > 0
        scenes = encode_once(encode, observation.scene, asked)

        text = read_instruction(
            observation, self.token_count, self.word_features, self.lstm_features
        )
        text = nn.Dense(self.joint_features, name="text")(text)
        # One layer on the two vectors joined is the sum of a layer on each.
        hidden = nn.Dense(self.joint_features, name="from_scene")(scenes)
        hidden += nn.Dense(self.joint_features, use_bias=False, name="from_text")(text)[:, None]
        return self.as_maps(nn.Dense(1, name="value")(nn.leaky_relu(hidden, LEAK)), observation)

    def _layer(self, index: int, inputs: int, outputs: int) -> Layer:
        return Layer(
            self.param(f"kernel{index}", nn.initializers.he_normal(), (3, 3, inputs, outputs)),
            self.param(f"bias{index}", nn.initializers.zeros, (outputs,)),
        )


def encode_images(layers: Sequence[Layer], images: Float[Array, "C N H W"]) -> Float[Array, "N F"]:
    """Returns the CNN's output as a vector. An image too small to lose its border keeps it."""

    def padded(layers: Sequence[Layer], images: Array) -> Array:
        return fast_cnn(layers, images, jnp.ones(images.shape[1:], bool))[-1]

    # A layer without padding gives the middle of what it gives with it.
    unpadded, (height, width) = min(_UNPADDED, len(layers) - 1), images.shape[2:]
    border = min(unpadded, (min(height, width) - 1) // 2)
    cut = len(layers) - unpadded + border
    hidden = padded(layers[:cut], images)[..., border : height - border, border : width - border]
    if layers[cut:]:
        hidden = padded(layers[cut:], nn.leaky_relu(hidden, LEAK))
    return jnp.moveaxis(hidden, 0, -1).reshape(hidden.shape[1], -1)


def encode_once(
    encode: Callable[[Array, Array], Array], scene: Int[Array, "B"], asked: Bool[Array, "B P"]
) -> Float[Array, "B P F"]:
    """Returns `encode(tasks, positions)` where `asked`. Elsewhere it is that, or zero.

    Tasks with the same `scene` share the work, and a walk asks only for the cells that it visited.
    Encoding every pair would make learning from reward several times as slow.
    """
    first = jnp.argmax(scene[:, None] == scene, axis=1)
    needed = jnp.zeros_like(asked).at[first].max(asked).ravel()
    order, size = jnp.argsort(~needed), min(batch_size(_AT_ONCE), needed.size)
    groups = jnp.resize(order, (-(-needed.size // size), size))
    blank = jnp.zeros_like(jax.eval_shape(encode, groups[0], groups[0]))

    @jax.checkpoint  # Recomputing takes no longer than keeping each group's activations.
    def encode_if_needed(group: Array) -> Array:
        pairs = jnp.divmod(group, asked.shape[1])
        return jax.lax.cond(needed[group[0]], encode, lambda *_: blank, *pairs)

    encoded = jax.lax.map(encode_if_needed, groups).reshape(groups.size, -1)
    return encoded[jnp.argsort(order)].reshape(*asked.shape, -1)[first]
