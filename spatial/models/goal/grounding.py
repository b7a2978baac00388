"""From what an instruction says to where its goal is, on one map. Nothing here has weights.

An instruction is a few mentions of landmarks. Each mention is a belief about where its landmark
stands, which an offset spreads into a vote. A vote goes to the goal, or to an earlier mention:
in "above the rock left of the star", the star votes for a rock and that rock for the goal.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.envs.world import extent

RANK_FEATURES = 7
CELL_FEATURES = 5
BANDS = 7

VOTE_FLOOR = 1e-3  # A vote's floor, so that no one mention can rule a cell out.
BETWEEN_FLOOR = 0.01
_FLANK_WIDTH = 3.0  # Of a Gaussian, in cells.


class Parse(NamedTuple):
    """What an instruction says, as M mentions. An axis is the rows and then the columns."""

    kinds: Float[Array, "M K"]  # The probability that it names each of the `object_planes`.
    ranks: Float[Array, "M 2 RANK_FEATURES"]  # Which copy it prefers, along each axis.
    offsets: Float[Array, "M S 2 D"]  # For each shape and axis, a distribution over offsets.
    shapes: Float[Array, "M S"]  # The mixture weight of each shape. "Next to" takes two.
    votes: Float[Array, "M 1+M"]  # The weight of its vote for the goal, and for each mention.
    flanks: Float[Array, "M"]  # How far it is one of the things that the goal is between.
    between: Float[Array, ""]  # The weight of being between them.
    cells: Float[Array, "CELL_FEATURES"]  # What kind of cell the goal is.
    bands: Float[Array, "2 BANDS"]  # Where on the map it is, along each axis.


class Grounding(NamedTuple):
    """Where the goal and the landmarks are."""

    goal: Float[Array, "H W"]  # Log-probabilities, which are -inf on padding.
    landmarks: Float[Array, "M H W"]  # Probabilities.


def ground(parse: Parse, observation: Observation, depth: int) -> Grounding:
    """Grounds one instruction. A chain of up to `depth` landmarks can lead to the goal."""
    mask, planes = observation.mask, observation.object_planes
    occupied = planes.any(axis=0)
    named = jnp.einsum("mk,khw->mhw", parse.kinds, planes.astype(parse.kinds.dtype))
    unary = jnp.log(named + 1e-9) + jax.vmap(prefer_copies, (0, 0, None))(named, parse.ranks, mask)

    support = jnp.zeros((1 + len(named), *mask.shape))
    for _ in range(depth):
        landmarks = jax.nn.softmax(unary + support[1:], axis=(1, 2), where=occupied)
        targets = jax.vmap(spread)(landmarks, parse.offsets, parse.shapes)
        support = jnp.einsum("mp,mhw->phw", parse.votes, jnp.log(targets + VOTE_FLOOR))

    flanks = jnp.einsum("m,mhw->hw", parse.flanks, landmarks)
    scores = support[0] + parse.between * jnp.log(between(flanks) + BETWEEN_FLOOR)
    scores += _prefer_cells(parse, observation, occupied)
    return Grounding(jax.nn.log_softmax(scores, axis=(0, 1), where=mask), landmarks)


def prefer_copies(
    copies: Float[Array, "H W"], ranks: Float[Array, "2 RANK_FEATURES"], mask: Bool[Array, "H W"]
) -> Float[Array, "H W"]:
    """Scores each cell by how many copies lie before and after it, which gives superlatives.

    "Topmost" dislikes copies in earlier rows, and "middle" likes some on both sides. Counts mean
    the same on a map of any size.
    """

    def along(counts: Array, weights: Array, place: Array) -> Array:
        before, after = side_sums(len(counts)) @ counts
        some_before, some_after = jnp.minimum(before, 1), jnp.minimum(after, 1)
        both = some_before * some_after
        return weights @ jnp.stack([before, after, some_before, some_after, both, place, place**2])

    copies = jax.lax.stop_gradient(copies)  # Or a word would name other kinds to shift the counts.
    rows, columns = map_places(mask)
    return along(copies.sum(1), ranks[0], rows)[:, None] + along(copies.sum(0), ranks[1], columns)


def spread(
    landmark: Float[Array, "H W"], offsets: Float[Array, "S 2 D"], shapes: Float[Array, "S"]
) -> Float[Array, "H W"]:
    """Convolves a belief with its offsets. The outermost offset stands for all beyond it too."""

    def moves(probabilities: Array, size: int) -> Array:
        reach = probabilities.shape[-1] // 2
        offset = np.clip(np.subtract.outer(np.arange(size), np.arange(size)), -reach, reach)
        return jnp.einsum("sd,ijd->sij", probabilities, np.eye(2 * reach + 1)[offset + reach])

    down, across = moves(offsets[:, 0], len(landmark)), moves(offsets[:, 1], len(landmark.T))
    return jnp.einsum("s,sih,hw,sjw->ij", shapes, down, landmark, across)


def between(flanks: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """Returns how much of `flanks` is near each cell on both sides, in its row or its column."""
    (up, down), (left, right) = (side_sums(size, _FLANK_WIDTH) for size in flanks.shape)
    return (up @ flanks) * (down @ flanks) + (flanks @ left.T) * (flanks @ right.T)


def _prefer_cells(parse: Parse, observation: Observation, occupied: Array) -> Array:
    """Scores what needs no landmark: what a cell holds and touches, and where on the map it is."""
    height, width = occupied.shape
    padded = jnp.pad(occupied.astype(parse.cells.dtype), 1)

    def count(*shifts: tuple[int, int]) -> Array:
        return jnp.stack([padded[i : i + height, j : j + width] for i, j in shifts]).sum(axis=0)

    sides, corners = count((0, 1), (1, 0), (1, 2), (2, 1)), count((0, 0), (0, 2), (2, 0), (2, 2))
    features = jnp.stack([observation.water, occupied, sides, corners, sides + corners == 0])

    def bands(place: Array, weights: Array) -> Array:
        distance = (place[:, None] - jnp.linspace(-1, 1, BANDS)) * (BANDS - 1) / 2
        return jnp.maximum(1 - jnp.abs(distance), 0) @ weights

    rows, columns = map(bands, map_places(observation.mask), parse.bands)
    return jnp.einsum("f,fhw->hw", parse.cells, features) + rows[:, None] + columns


def side_sums(size: int, width: float = np.inf) -> Float[Array, "2 size size"]:
    """Returns matrices that sum what is before and after each place, fading with `width`."""
    offset = np.subtract.outer(np.arange(size), np.arange(size))
    return jnp.asarray(np.stack([offset > 0, offset < 0]) * np.exp(-np.square(offset / width)))


def map_places(mask: Bool[Array, "H W"]) -> tuple[Float[Array, "H"], Float[Array, "W"]]:
    """Returns each row's and each column's place, from -1 to 1 across the map."""
    last = jnp.maximum(extent(mask) - 1, 1)
    return 2 * jnp.arange(len(mask)) / last[0] - 1, 2 * jnp.arange(len(mask.T)) / last[1] - 1
