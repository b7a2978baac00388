"""What the paper's baselines share. Each gives one value for one position of the agent.

A value map is then a network evaluated at every position. Exact savings keep that affordable. A
first layer is linear, so it sees the map once and the position is added to its output. The later
layers do not depend on the instruction, so they run once for each scene of a batch. And an update
from a walk needs only the positions that were visited.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.errors import require
from spatial.models.base import Model
from spatial.text.vocabulary import Vocabulary

_AT_ONCE = 32  # Positions. Their activations fit a CPU's cache.


class Positional(Model):
    """A model whose weights are tied to a map size. A smaller map is padded to it.

    Attributes:
        map_shape: `Vocabulary.map_shape`.
    """

    map_shape: tuple[int, int]

    cells_at_once: ClassVar[int] = 50_000  # A wide batch repeats more scenes.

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


def once_per_scene(
    encode: Callable[[Array], Array], inputs: Float[Array, "B ..."], scene: Int[Array, "B"]
) -> Float[Array, "B ..."]:
    """Returns `vmap(encode)(inputs)`, given that inputs with the same `scene` are equal."""
    first = jnp.argmax(scene[:, None] == scene, axis=1)
    blank = jnp.zeros_like(jax.eval_shape(encode, inputs[0]))

    # Recomputing in the backward pass takes no longer than keeping each scene's activations.
    @jax.checkpoint
    def encode_if_new(pair: tuple[Array, Array]) -> Array:
        is_new, one = pair
        return jax.lax.cond(is_new, encode, lambda _: blank, one)

    return jax.lax.map(encode_if_new, (first == jnp.arange(len(scene)), inputs))[first]


def only_where_asked(
    encode: Callable[[Array, Array], Array], asked: Bool[Array, "B P"]
) -> Float[Array, "B P F"]:
    """Returns `encode(tasks, positions)` where `asked`. Elsewhere it is that, or zero."""
    order = jnp.argsort(~asked.ravel())
    groups = jnp.resize(order, (-(-asked.size // _AT_ONCE), _AT_ONCE))
    blank = jnp.zeros_like(jax.eval_shape(encode, groups[0], groups[0]))

    @jax.checkpoint
    def encode_if_asked(group: Array) -> Array:
        pairs = jnp.divmod(group, asked.shape[1])
        return jax.lax.cond(asked.ravel()[group[0]], encode, lambda *_: blank, *pairs)

    encoded = jax.lax.map(encode_if_asked, groups).reshape(groups.size, -1)
    return encoded[jnp.argsort(order)].reshape(*asked.shape, -1)
