"""From what an instruction says to where its goal is, on one map. Nothing here has weights.

The goal and each mention are nodes with a belief over the cells. A node has preferences of its
own, and is moved by messages from the mentions that describe it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.envs.world import extent
from spatial.models.goal.grounding import (
    BANDS,
    BETWEEN_FLOOR,
    VOTE_FLOOR,
    Grounding,
    between,
    map_places,
    side_sums,
    spread,
)

OTHER_KINDS = ("water", "any cell")
RELATIONS = ("offset", "nearest", "distance", "squared distance", "elsewhere")
CELL_FEATURES = 8

_LINES, RANKS = 10, 5  # How many are told apart, from either end.
LINE_FEATURES, RANK_FEATURES = 2 * _LINES + BANDS + 1, 2 * RANKS + 3
_SHARPNESS = 1.5  # Of the soft minimum over a landmark's instances, for each cell of distance.


class OpenParse(NamedTuple):
    """What an instruction says, as the goal and M mentions. The rows are the first axis."""

    kinds: Float[Array, "M K"]  # The probability that it names each of the `kind_planes`.
    cells: Float[Array, "1+M CELL_FEATURES"]  # What kind of cell each node is.
    lines: Float[Array, "1+M 2 LINE_FEATURES"]  # Where on the map it is, along each axis.
    ranks: Float[Array, "M 2 RANK_FEATURES"]  # Which instance it is, along each axis.
    offsets: Float[Array, "M S 2 D"]  # For each shape and axis, a distribution over offsets.
    shapes: Float[Array, "M S"]  # The mixture weight of each shape.
    relations: Float[Array, "M R"]  # The weight of each of `RELATIONS`. Below 0, it is denied.
    votes: Float[Array, "M 1+M"]  # The weight of its message to the goal, and to each mention.
    flanks: Float[Array, "M"]  # How far it is one of the things that the goal is between.
    between: Float[Array, ""]  # The weight of being between them.


def kind_planes(observation: Observation) -> Bool[Array, "*B K H W"]:
    """Returns where each kind of landmark is: the objects, any agent, and the `OTHER_KINDS`."""
    others = [observation.agent, observation.water, observation.mask]
    return jnp.append(observation.objects, jnp.stack([x for x in others if x is not None], -3), -3)


def ground(parse: OpenParse, observation: Observation, depth: int) -> Grounding:
    """Grounds one instruction. A chain of up to `depth` landmarks can lead to the goal."""
    mask, planes = observation.mask, kind_planes(observation).astype(jnp.float32)
    named = jnp.log(jnp.einsum("mk,khw->mhw", parse.kinds, planes) + 1e-9)
    by_cell = jnp.einsum("nf,fhw->nhw", parse.cells, cell_features(observation))
    rows, columns = map(jnp.matmul, parse.lines.swapaxes(0, 1), line_features(mask))
    by_place = rows[:, :, None] + columns[:, None]

    def pass_messages(beliefs: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        fit = jnp.where(mask, named + by_cell[1:] + beliefs[0][1:], -1e9)
        scores = fit + by_place[1:] + jax.vmap(prefer_ranks)(fit, parse.ranks)
        landmarks = jax.nn.softmax(scores, axis=(1, 2))
        messages = jax.vmap(message)(landmarks, parse.offsets, parse.shapes, parse.relations)
        return (jnp.einsum("mp,mhw->phw", parse.votes, messages), landmarks), None

    start = (jnp.zeros_like(by_cell), jnp.zeros_like(named))
    (support, landmarks), _ = jax.lax.scan(pass_messages, start, length=depth)
    flanked = between(jnp.einsum("m,mhw->hw", parse.flanks, landmarks))
    scores = (
        support[0] + by_cell[0] + by_place[0] + parse.between * jnp.log(flanked + BETWEEN_FLOOR)
    )
    return Grounding(jax.nn.log_softmax(scores, axis=(0, 1), where=mask), landmarks)


def message(
    landmark: Float[Array, "H W"],
    offsets: Float[Array, "S 2 D"],
    shapes: Float[Array, "S"],
    weights: Float[Array, "R"],
) -> Float[Array, "H W"]:
    """Scores each cell by its `RELATIONS` to a landmark."""
    down, across = (np.abs(np.subtract.outer(np.arange(n), np.arange(n))) for n in landmark.shape)
    near = np.exp(-_SHARPNESS * down) @ landmark @ np.exp(-_SHARPNESS * across)
    squared = (down**2 @ landmark.sum(axis=1))[:, None] + across**2 @ landmark.sum(axis=0)
    relations = (
        jnp.log(spread(landmark, offsets, shapes) + VOTE_FLOOR),
        jnp.log(near + 1e-15) / _SHARPNESS,
        -jnp.sqrt(squared + 0.1),
        -squared / 20,
        jnp.log(1 + VOTE_FLOOR - landmark),
    )
    return sum(map(jnp.multiply, weights, relations), jnp.zeros_like(landmark))


def prefer_ranks(fit: Float[Array, "H W"], ranks: Float[Array, "2 RANK_FEATURES"]) -> Array:
    """Scores each cell by how many of the cells that `fit` nearly best lie before and after it."""
    # Without stopping the gradient, a word would name other kinds in order to shift the counts.
    instances = jax.lax.stop_gradient(jax.nn.sigmoid(3 * (fit - fit.max()) + 7))

    def along(counts: Array, weights: Array) -> Array:
        sides = jnp.minimum(side_sums(len(counts)) @ counts, RANKS - 1)
        exactly = jnp.maximum(1 - jnp.abs(sides[:, None] - np.arange(RANKS)[:, None]), 0)
        more = jnp.stack([*sides, jnp.minimum(counts, 2)])
        return weights @ jnp.append(exactly.reshape(-1, len(counts)), more, axis=0)

    return along(instances.sum(1), ranks[0])[:, None] + along(instances.sum(0), ranks[1])


def cell_features(observation: Observation) -> Float[Array, "CELL_FEATURES H W"]:
    """Returns what each cell holds and touches."""
    occupied, water = observation.object_planes.any(axis=0), observation.water
    height, width = water.shape

    def count(plane: Array, *shifts: tuple[int, int]) -> Array:
        padded = jnp.pad(plane.astype(jnp.float32), 1)
        return jnp.stack([padded[i : i + height, j : j + width] for i, j in shifts]).sum(axis=0)

    sides = (0, 1), (1, 0), (1, 2), (2, 1)
    beside, diagonal = count(occupied, *sides), count(occupied, (0, 0), (0, 2), (2, 0), (2, 2))
    ways = count(observation.mask, *sides)
    shore = (count(water, *sides) > 0) & ~water
    return jnp.stack(
        [
            water,
            occupied,
            beside > 0,
            diagonal > 0,
            beside + diagonal == 0,
            shore,
            ways < 4,
            ways < 3,
        ]
    ).astype(jnp.float32)


def line_features(mask: Bool[Array, "H W"]) -> list[Float[Array, "LINE_FEATURES _"]]:
    """Returns for the rows and the columns each one's number from both ends, and its place."""

    def along(place: Array, size: Array) -> Array:
        index, numbers = jnp.arange(len(place)), np.arange(_LINES)[:, None]
        bands = 1 - jnp.abs(place - np.linspace(-1, 1, BANDS)[:, None]) * (BANDS - 1) / 2
        return jnp.vstack(
            [index == numbers, size - 1 - index == numbers, jax.nn.relu(bands), 3 * place]
        )

    return [*map(along, map_places(mask), extent(mask))]
