"""The features of a map that each reader can ask for. Its weights are tied to their order."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from spatial.data.encoding import Observation
from spatial.envs.world import coordinates, extent, neighbors
from spatial.models.goal.grounding import Lines, MapFeatures, side_sums

BANDS = 7
BASIC_CELLS, BASIC_RANKS = 5, 7

OTHER_KINDS = ("water", "any cell")
_LINES, ORDINALS = 10, 5  # How many lines and instances are told apart, from either end.
OPEN_CELLS, OPEN_LINES, OPEN_RANKS = 8, 2 * _LINES + BANDS + 1, 2 * ORDINALS + 3


def basic_features(observation: Observation) -> MapFeatures:
    """Returns those of `Planner`, whose landmarks are objects."""
    mask, planes = observation.mask, observation.object_planes
    occupied, (rows, columns) = planes.any(axis=0), coordinates(mask)
    sides, corners = _count_around(occupied)
    cells = [observation.water, occupied, sides, corners, sides + corners == 0]
    ranks = functools.partial(superlatives, mask)
    return MapFeatures(
        planes, jnp.stack(cells), (bands(rows), bands(columns)), ranks, occupied, mask
    )


def open_features(observation: Observation) -> MapFeatures:
    """Returns those of `OpenPlanner`, for which any cell can be a landmark."""
    mask, water, occupied = observation.mask, observation.water, observation.object_planes.any(0)
    sides, corners = _count_around(occupied)
    shore, ways = (sum(neighbors(water)) > 0) & ~water, sum(neighbors(mask))
    touches = [sides > 0, corners > 0, sides + corners == 0]
    cells = jnp.stack([water, occupied, *touches, shore, ways < 4, ways < 3])

    def numbered(place: Array, size: Array) -> Array:
        index, numbers = jnp.arange(len(place)), np.arange(_LINES)[:, None]
        return jnp.vstack([index == numbers, size - 1 - index == numbers, bands(place), 3 * place])

    rows, columns = map(numbered, coordinates(mask), extent(mask))
    return MapFeatures(open_kinds(observation), cells, (rows, columns), ordinals, mask, mask)


def open_kinds(observation: Observation) -> Bool[Array, "*B K H W"]:
    """Returns where each kind of landmark is: the objects, any agent, and the `OTHER_KINDS`."""
    others = [observation.agent, observation.water, observation.mask]
    return jnp.append(observation.objects, jnp.stack([x for x in others if x is not None], -3), -3)


def superlatives(
    mask: Bool[Array, "H W"], named: Float[Array, "H W"], fit: Float[Array, "H W"]
) -> Lines:
    """Returns how many of the `named` objects lie before and after each line, and its place.

    "Topmost" dislikes some in earlier rows, and "middle" likes some on both sides. Counts mean the
    same on a map of any size.
    """

    def along(counts: Array, place: Array) -> Array:
        before, after = side_sums(len(counts)) @ counts
        some_before, some_after = jnp.minimum(before, 1), jnp.minimum(after, 1)
        both = some_before * some_after
        return jnp.stack([before, after, some_before, some_after, both, place, place**2])

    rows, columns = map(along, _count_by_line(named), coordinates(mask))
    return rows, columns


def ordinals(named: Float[Array, "H W"], fit: Float[Array, "H W"]) -> Lines:
    """Returns how many of the cells that `fit` nearly best lie before, after and in each line."""

    def along(counts: Array) -> Array:
        sides = jnp.minimum(side_sums(len(counts)) @ counts, ORDINALS - 1)
        exactly = jax.nn.relu(1 - jnp.abs(sides[:, None] - np.arange(ORDINALS)[:, None]))
        return jnp.vstack([*exactly, sides, jnp.minimum(counts, 2)])

    rows, columns = map(along, _count_by_line(jax.nn.sigmoid(3 * (fit - fit.max()) + 7)))
    return rows, columns


def bands(place: Float[ArrayLike, "N"]) -> Float[Array, "BANDS N"]:
    """Returns the basis of a piecewise linear function of places from -1 to 1."""
    return jax.nn.relu(1 - jnp.abs(place - np.linspace(-1, 1, BANDS)[:, None]) * (BANDS - 1) / 2)


def _count_by_line(instances: Float[Array, "H W"]) -> tuple[Array, Array]:
    instances = jax.lax.stop_gradient(
        instances
    )  # Or a word would name other kinds to shift counts.
    return instances.sum(axis=1), instances.sum(axis=0)


def _count_around(occupied: Bool[Array, "H W"]) -> tuple[Array, Array]:
    """Returns how many objects touch each cell's sides, and how many its corners."""
    up, down, left, right = neighbors(occupied.astype(jnp.float32))
    _, _, corners_left, corners_right = neighbors(up + down)
    return up + down + left + right, corners_left + corners_right
