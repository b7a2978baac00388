"""The paper's model (section 4): text becomes a kernel and a plane, and a CNN makes them values."""

from typing import TYPE_CHECKING, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation, take
from spatial.data.tasks import Task
from spatial.envs.world import extent
from spatial.errors import require, require_choice, require_positive
from spatial.models.base import Model, trace
from spatial.models.linear import linear_heads
from spatial.models.paper.convolution import LEAK, Convolution, from_strip, shift_and_add, to_strip
from spatial.models.paper.lstm import read_instruction
from spatial.text.vocabulary import FIRST_WORD

if TYPE_CHECKING:
    from spatial.agent import Agent

_PROBES = (64, 6)  # Random instructions and their words. A channel that none excites is dead.


def local_map(
    planes: Float[Array, "B K H W"], table: Float[Array, "K C"], kernel: Float[Array, "B S S C"]
) -> Float[Array, "B H W"]:
    """Returns z1: each instruction's own kernel, convolved over its cell embeddings (Eq. 3).

    A cell's embedding is the sum of `table`'s rows for its planes. Applying the table to the kernel
    gives the same, and spares embedding every cell.
    """
    (batch, kinds, height, width), size = planes.shape, kernel.shape[1]
    weights = kernel.reshape(-1, table.shape[1]) @ table.T
    taps = weights.reshape(batch, -1, kinds) @ planes.reshape(batch, kinds, -1)
    return shift_and_add(taps.reshape(batch, -1, height, width), size)


def gradient_map(coefficients: Float[Array, "3"], mask: Bool[Array, "H W"]) -> Float[Array, "H W"]:
    """Returns z2, the plane `a * row + b * column + c` (Eq. 4). Rows and columns span [-1, 1]."""
    last = jnp.maximum(extent(mask) - 1, 1)
    rows, columns = 2 * jnp.indices(mask.shape) / last[:, None, None] - 1
    a, b, c = coefficients
    return a * rows + b * columns + c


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

    @nn.compact
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        mask = observation.mask
        text = read_instruction(
            observation, self.token_count, self.word_features, self.lstm_features
        )

        planes, table, maps = self._describe_cells(observation)
        shapes = {"kernel": (self.kernel_size, self.kernel_size, table.shape[1])}
        heads = linear_heads(text, **shapes, **({"gradient": (3,)} if self.has_gradient else {}))
        maps.append(local_map(planes, table, heads["kernel"]))
        self.sow("intermediates", "filter", heads["kernel"])
        self.sow("intermediates", "z1", maps[-1])
        if self.has_gradient:
            maps.append(jax.vmap(gradient_map)(heads["gradient"], mask))
            self.sow("intermediates", "z2", maps[-1])

        # Eq. 5. Masking each layer makes walls and padding look like the zeros beyond the edge.
        hidden, on_map, (_, height, width) = to_strip(jnp.stack(maps)), to_strip(mask), mask.shape
        for index, features in enumerate(self.channels):
            hidden = Convolution(features, width, name=f"conv{index}")(hidden * on_map)
            hidden = nn.leaky_relu(hidden, LEAK)
        values = Convolution(1, width, name="value")(hidden * on_map)[0]
        return from_strip(values, height, width) * mask

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        """`kernel_by_object` is what z1 at the middle cell gains from an object in each place."""
        seen, names = agent.observe_padded([task]), agent.vocabulary.objects
        values, inner = jax.device_get(trace(self, agent.params, seen, layers=True))
        words = np.random.default_rng(0).integers(FIRST_WORD, self.token_count, _PROBES)
        probes = take(seen.map_words(lambda x: x[:, [0] * _PROBES[1]]), jnp.zeros(len(words), int))
        _, probed = trace(self, agent.params, probes._replace(tokens=jnp.array(words)), layers=True)

        def dead_channels(layer: str) -> list[int]:
            maps = from_strip(probed[layer]["__call__"][0], *task.shape)
            return np.flatnonzero(maps.max(axis=(1, 2, 3)) <= 0).tolist()

        kernel = inner["filter"][0][0]
        embeddings = np.asarray(agent.params["cells"])[-seen.objects.shape[1] :]
        return {
            "dead_channels": {k: dead_channels(k) for k in inner if k.startswith("conv")},
            "kernel": kernel,
            "kernel_by_object": {name: kernel @ embeddings[i] for i, name in enumerate(names)},
            **{name: inner[name][0][0] for name in ("z1", "z2") if name in inner},
            "values": values[0],
        }

    def _describe_cells(self, observation: Observation) -> tuple[Array, Array, list[Array]]:
        """Returns the planes to convolve, their embeddings, and what goes straight to the CNN."""
        planes, features, direct = observation.object_planes, self.cell_features, []
        if self.cells == "joint":
            planes = jnp.concatenate([observation.terrain, planes], axis=1)
        else:
            features -= 1
            direct = [self.param("water", nn.initializers.ones, (1,)) * observation.water]
        table = self.param("cells", nn.initializers.normal(1.0), (planes.shape[1], features))
        return planes.astype(table.dtype), table, direct


class NoGradient(ValueMap):
    """`ValueMap` without z2: the paper's ablation of the global gradient."""

    has_gradient: ClassVar[bool] = False
