"""What the paper's baselines share. Each gives one value for one position of the agent.

A value map is then a network evaluated at every position.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.errors import require
from spatial.models.base import Model
from spatial.text.vocabulary import Vocabulary


class Positional(Model):
    """A model whose weights are tied to a map size. A smaller map is padded to it.

    Attributes:
        map_shape: `Vocabulary.map_shape`.
    """

    map_shape: tuple[int, int]

    @classmethod
    def sizes(cls, vocabulary: Vocabulary) -> dict[str, Any]:
        return super().sizes(vocabulary) | {"map_shape": vocabulary.map_shape}

    @nn.nowrap
    def check(self, tasks: Sequence[Task]) -> None:
        """Refuses a map that is larger than those of training."""
        for task in tasks:
            (height, width), (most_rows, most_columns) = task.shape, self.map_shape
            require(
                height <= most_rows and width <= most_columns,
                f"{task.label}: the map is {height}x{width}, and this baseline's weights are for "
                f"at most {most_rows}x{most_columns}. Use value_map or planner for other sizes.",
            )

    @nn.nowrap
    def pad(self, planes: Shaped[Array, "B C h w"]) -> Float[Array, "B C H W"]:
        """Returns `planes` at the size of the weights."""
        missing = [(0, n - m) for n, m in zip(self.map_shape, planes.shape[2:], strict=True)]
        return jnp.pad(planes, [(0, 0), (0, 0), *missing]).astype(jnp.float32)

    @nn.nowrap
    def as_maps(self, values: Float[Array, "B H*W"], like: Observation) -> Float[Array, "B h w"]:
        """Returns the values of all positions as maps of the observations' size."""
        _, height, width = like.mask.shape
        return values.reshape(-1, *self.map_shape)[:, :height, :width] * like.mask
