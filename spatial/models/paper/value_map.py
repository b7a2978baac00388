"""The paper's model (section 4): text becomes a kernel and a plane, and a CNN makes them values."""

import itertools
from typing import TYPE_CHECKING, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation, take
from spatial.data.tasks import Task
from spatial.envs.world import coordinates
from spatial.errors import require, require_choice, require_positive
from spatial.models.base import Model, also_unbatched, trace
from spatial.models.paper.convolution import fast_cnn
from spatial.models.paper.lstm import read_instruction
from spatial.models.paper.weights import Layer, Weights
from spatial.text.vocabulary import FIRST_WORD

if TYPE_CHECKING:
    from spatial.agent import Agent

_PROBES = (64, 6)  # Random instructions and their words. A channel that none excites is dead.


def local_map(
    kernel: Float[Array, "S S C"], embeddings: Float[Array, "K C"], planes: Bool[Array, "K H W"]
) -> Float[Array, "H W"]:
    """Returns z1, the instruction's kernel convolved over the cells' embeddings (Eq. 3).

        z1[r, c] = sum(kernel[i, j] @ phi[r + i, c + j] for each offset i, j)

    A cell's embedding `phi` is the sum of `embeddings` over the planes that hold it.
    """
    size, (_, height, width) = len(kernel), planes.shape
    products = jnp.einsum("ijc,kc,khw->ijhw", kernel, embeddings, planes)  # kernel[i, j] @ phi
    padded = jnp.pad(products, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2)
    shifted = (padded[i, j, i : i + height, j : j + width] for i, j in np.ndindex(size, size))
    return sum(shifted, jnp.zeros(()))


def gradient_map(coefficients: Float[Array, "3"], mask: Bool[Array, "H W"]) -> Float[Array, "H W"]:
    """Returns z2, the plane `a * row + b * column + c` (Eq. 4). Rows and columns span [-1, 1]."""
    (a, b, c), (rows, columns) = coefficients, coordinates(mask)
    return a * rows[:, None] + b * columns + c


class ValueMap(Model):
    """Maps a batch of observations to value maps, which are zero on padding.

    Attributes:
        cells: `joint`, as in the paper, embeds each cell with its terrain and convolves that.
            `split`, as in the released code, convolves the objects alone and hands the terrain
            to the CNN as one more channel.
        cell_features: The size of a cell's embedding. Under `split`, one of them is the terrain's.
        word_features: The size of a word's embedding.
        lstm_features: The size of the LSTM's state.
        kernel_size: The side of the kernel that the instruction gives.
        channels: The widths of the CNN's hidden layers. A last layer gives the value.
    """

    cells: str = "split"
    cell_features: int = 8
    word_features: int = 15
    lstm_features: int = 30
    kernel_size: int = 3
    channels: tuple[int, ...] = (3, 6, 12, 6, 3)

    has_gradient: ClassVar[bool] = True

    @nn.nowrap
    def validate(self) -> None:
        require_choice("cells", self.cells, ("joint", "split"))
        require_positive(self, "word_features", "lstm_features")
        features, size, channels = self.cell_features, self.kernel_size, self.channels
        require(features >= 2, f"cell_features is {features}. It must be 2 or more.")
        require(size > 0 and size % 2 == 1, f"kernel_size is {size}. It must be odd, such as 3.")
        require(all(c > 0 for c in channels), f"channels is {channels}. Each must be above 0.")

    @also_unbatched
    @nn.compact
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        mask, side = observation.mask, self.kernel_size
        planes, embeddings, cnn_inputs = self._embed_cells(observation)
        text = read_instruction(
            observation, self.token_count, self.word_features, self.lstm_features
        )

        h2 = nn.DenseGeneral((side, side, embeddings.shape[1]), name="kernel")(text)
        cnn_inputs["z1"] = jax.vmap(local_map, (0, None, 0))(h2, embeddings, planes)
        if self.has_gradient:
            h1 = nn.Dense(3, name="gradient")(text)
            cnn_inputs["z2"] = jax.vmap(gradient_map)(h1, mask)
        channels = jnp.stack([*cnn_inputs.values()])
        *hidden, (values,) = fast_cnn(self._layers(len(channels)), channels, mask)  # Eq. 5.

        for name, intermediate in {"filter": h2, **cnn_inputs, "hidden": hidden}.items():
            self.sow("intermediates", name, intermediate)
        return values * mask

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        """`kernel_by_object` is what z1 at the middle cell gains from an object in each place."""
        seen, names = agent.observe_padded([task]), agent.vocabulary.objects
        values, sown = jax.device_get(trace(self, agent.params, seen))
        words = np.random.default_rng(0).integers(FIRST_WORD, self.token_count, _PROBES)
        probes = take(seen.map_words(lambda x: x[:, [0] * _PROBES[1]]), jnp.zeros(len(words), int))
        _, probed = jax.device_get(
            trace(self, agent.params, probes._replace(tokens=jnp.array(words)))
        )
        peaks = [layer.max(axis=(1, 2, 3)) for layer in probed["hidden"][0]]

        kernel = sown["filter"][0][0]
        embeddings = np.asarray(agent.params["cells"])[-seen.objects.shape[1] :]
        return {
            "dead_channels": {
                f"conv{i}": np.flatnonzero(peak <= 0).tolist() for i, peak in enumerate(peaks)
            },
            "kernel": kernel,
            "kernel_by_object": {name: kernel @ embeddings[i] for i, name in enumerate(names)},
            **{name: sown[name][0][0] for name in ("z1", "z2") if name in sown},
            "values": values[0],
        }

    @nn.nowrap
    def _embed_cells(self, observation: Observation) -> tuple[Array, Array, dict[str, Array]]:
        """Returns the planes to convolve, their embeddings, and what goes straight to the CNN."""
        planes, features, direct = observation.object_planes, self.cell_features, {}
        if self.cells == "joint":
            planes = jnp.concatenate([observation.terrain, planes], axis=1)
        else:
            features -= 1
            direct["terrain"] = self.param("water", nn.initializers.ones, (1,)) * observation.water
        embeddings = self.param("cells", nn.initializers.normal(1.0), (planes.shape[1], features))
        return planes, embeddings, direct

    @nn.nowrap
    def _layers(self, inputs: int) -> list[Layer]:
        """Returns the weights of the CNN (Eq. 5)."""
        names = [*(f"conv{i}" for i in range(len(self.channels))), "value"]
        widths = itertools.pairwise((inputs, *self.channels, 1))
        return [
            Weights((3, 3, *pair), nn.initializers.he_normal(), name=name)()
            for name, pair in zip(names, widths, strict=True)
        ]


class NoGradient(ValueMap):
    """`ValueMap` without z2: the paper's ablation of the global gradient."""

    has_gradient: ClassVar[bool] = False
