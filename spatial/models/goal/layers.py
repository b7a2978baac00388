"""What the readers share: picking mentions, and turning states into the fields of a parse."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

GAIN = 8.0  # Tables of logits have far to go, and Adam moves every weight at the same pace.

Shapes = dict[str, tuple[int, ...]]


def pick_mentions(
    scores: Float[Array, "B T"], present: Bool[Array, "B T"], count: int, key: PRNGKeyArray | None
) -> tuple[Int[Array, "B M"], Float[Array, "B M"]]:
    """Returns the places of the words that score highest, in order, and their salience from 0 to 1.

    With a `key`, as in training, Gumbel noise gives other words a turn.
    """
    scores = jnp.where(present, scores, -jnp.inf)
    noise = 0 if key is None else jax.random.gumbel(key, scores.shape)
    _, places = jax.lax.top_k(scores + noise, min(count, scores.shape[1]))
    places = jnp.sort(places)
    return places, nn.sigmoid(jnp.take_along_axis(scores, places, axis=1))


def relative_positions(places: Int[Array, "B M"], words: int, reach: int) -> Array:
    """Returns how far each word is from each mention, one-hot from `-reach` to `reach`."""
    distance = jnp.clip(jnp.arange(words) - places[..., None], -reach, reach)
    return jax.nn.one_hot(distance + reach, 2 * reach + 1)


def join_offsets(
    sides: Float[Array, "... 3"], far: Float[Array, "... R"]
) -> Float[Array, "... 1+2*R"]:
    """Joins the logits of a side and of a distance. Unless the words say otherwise, it is short."""
    before, level, after = jnp.split(nn.softmax(sides), 3, axis=-1)
    far = nn.softmax(far - 2 * np.log1p(np.arange(far.shape[-1])))
    return jnp.concatenate([before * far[..., ::-1], level, after * far], axis=-1)


def heads(name: str, inputs: Array, **shapes: tuple[int, ...]) -> dict[str, Array]:
    """Returns one dense layer of `inputs`, cut into parts of these shapes. Use `nn.compact`."""
    dense = nn.Dense(packed_size(shapes), kernel_init=nn.initializers.normal(0.02), name=name)
    return unpack(dense(inputs), shapes)


def packed_size(shapes: Shapes) -> int:
    """Returns the length of an axis that holds all of `shapes`."""
    return sum(map(math.prod, shapes.values()))


def unpack(packed: Array, shapes: Shapes) -> dict[str, Array]:
    """Cuts the last axis into `shapes`."""
    parts = jax.lax.split(packed, [*map(math.prod, shapes.values())], axis=packed.ndim - 1)
    return {
        name: part.reshape(*packed.shape[:-1], *shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
