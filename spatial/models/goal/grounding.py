"""From what an instruction says to where its goal is, on one map. Nothing here has weights.

The goal and each mention of a landmark are nodes with a belief over the cells. A node has
preferences of its own, and is moved by messages from the mentions that describe it: in "above the
rock left of the star", the star votes for a rock and that rock for the goal. The equations are
those of docs/planner.md.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from spatial.envs.world import can_move
from spatial.models.goal.walking import Steps, walk

RELATIONS = ("offset", "nearest", "distance", "squared distance", "elsewhere")

VOTE_FLOOR = 1e-3  # So that no one mention can rule a cell out.
_BETWEEN_FLOOR = 0.01
_FLANK_WIDTH = 3.0  # Of a Gaussian, in cells.
_SHARPNESS = 1.5  # Of the soft minimum over a landmark's instances, for each cell of distance.

Lines = tuple[Float[Array, "F H"], Float[Array, "F W"]]
"""Features of each row, and of each column."""


class Legs(NamedTuple):
    """K legs of a route, which lead on from the cell that the rest of a parse describes."""

    ways: Float[Array, "K 4"]  # The probability of going in each direction.
    distances: Float[Array, "K 1+D"]  # That of going 0, 1, ... D cells.
    stops: Float[Array, "K 1+C"]  # The weight of ending at a wall, and of each feature of a cell.
    level: Float[Array, "M 2"]  # That of the last one's ending in a landmark's row, and column.


class GoalParse(NamedTuple):
    """What an instruction says, as the goal and M mentions. An axis is the rows or the columns."""

    kinds: Float[Array, "M K"]  # The probability that a mention names each kind of landmark.
    cells: Float[Array, "1+M C"]  # What kind of cell each node is.
    lines: Float[Array, "1+M 2 L"]  # Where on the map it is, along each axis.
    ranks: Float[Array, "M 2 N"]  # Which instance it is, along each axis.
    offsets: Float[Array, "M S 2 D"]  # For each shape and axis, a distribution over offsets.
    shapes: Float[Array, "M S"]  # The mixture weight of each shape. "Next to" takes two.
    relations: Float[Array, "M R"]  # Weights of the first R `RELATIONS`. Below 0, one is denied.
    votes: Float[Array, "M 1+M"]  # The weight of its message to the goal, and to each mention.
    flanks: Float[Array, "M"]  # How far it is one of the things that the goal is between.
    between: Float[Array, ""]  # The weight of being between them.
    legs: Legs | None = None


class MapFeatures(NamedTuple):
    """What the first four fields of a `GoalParse` weigh, on one map. A reader chooses these."""

    kinds: Bool[Array, "K H W"]
    cells: Float[Array, "C H W"]
    lines: Lines
    ranks: Callable[[Array, Array], Lines]  # From where a mention's kind is, and its Eq. 1.
    sites: Bool[Array, "H W"]  # Where a landmark can be.
    mask: Bool[Array, "H W"]  # Where the goal can be.


class Grounding(NamedTuple):
    """Where the goal and the landmarks are."""

    goal: Float[Array, "H W"]  # Log probabilities, which are -inf off the mask.
    landmarks: Float[Array, "M H W"]  # Probabilities.


def ground(parse: GoalParse, features: MapFeatures, depth: int) -> Grounding:
    """Grounds one instruction (Eqs. 1 to 4). A chain of `depth` landmarks can lead to the goal."""
    named = jnp.einsum("mk,khw->mhw", parse.kinds, features.kinds)
    by_cell = jnp.einsum("nc,chw->nhw", parse.cells, features.cells)
    by_line = jax.vmap(score_lines, (0, None))(parse.lines, features.lines)

    support = jnp.zeros_like(by_cell)
    for _ in range(depth):
        fit = jnp.where(features.sites, jnp.log(named + 1e-9) + by_cell[1:] + support[1:], -1e9)
        by_rank = jax.vmap(score_lines)(parse.ranks, jax.vmap(features.ranks)(named, fit))
        landmarks = jax.nn.softmax(fit + by_line[1:] + by_rank, axis=(1, 2), where=features.sites)
        messages = jax.vmap(message)(landmarks, parse.offsets, parse.shapes, parse.relations)
        support = jnp.einsum("mp,mhw->phw", parse.votes, messages)

    flanked = between(jnp.einsum("m,mhw->hw", parse.flanks, landmarks))
    scores = support[0] + by_cell[0] + by_line[0]
    scores += parse.between * jnp.log(flanked + _BETWEEN_FLOOR)
    goal = jax.nn.log_softmax(scores, axis=(0, 1), where=features.mask)
    if parse.legs is not None:
        goal = walk_on(goal, parse.legs, landmarks, features)
    return Grounding(goal, landmarks)


def walk_on(
    start: Float[Array, "H W"], legs: Legs, landmarks: Float[Array, "M H W"], features: MapFeatures
) -> Float[Array, "H W"]:
    """Returns the log probability of where `legs` end, from that of where they start."""
    exits = can_move(features.mask)
    tests = jnp.einsum("kc,chw->khw", legs.stops[:, 1:], features.cells)[:, None]
    tests += legs.stops[:, 0, None, None, None] * ~exits
    turns = jnp.stack([legs.ways] * len(exits), axis=1)  # Whatever the heading was.
    facing = jnp.broadcast_to(jnp.exp(start), exits.shape)
    end = walk(facing, Steps(turns, legs.distances, tests), exits)[-1]
    rows, columns = (jnp.log(landmarks.sum(axis) + VOTE_FLOOR) for axis in (2, 1))
    scores = jnp.log(end.sum(axis=0) + 1e-12) + score_lines(legs.level.T, (rows, columns))
    return jax.nn.log_softmax(scores, axis=(0, 1), where=features.mask)


def score_lines(weights: Float[Array, "2 F"], lines: Lines) -> Float[Array, "H W"]:
    """Scores each cell by the features of its row and of its column."""
    rows, columns = lines
    return (weights[0] @ rows)[:, None] + weights[1] @ columns


def message(
    landmark: Float[Array, "H W"],
    offsets: Float[Array, "S 2 D"],
    shapes: Float[Array, "S"],
    weights: Float[Array, "R"],
) -> Float[Array, "H W"]:
    """Scores each cell by the first R of its `RELATIONS` to a landmark."""
    down, across = (np.abs(_differences(size)) for size in landmark.shape)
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


def spread(
    landmark: Float[Array, "H W"], offsets: Float[Array, "S 2 D"], shapes: Float[Array, "S"]
) -> Float[Array, "H W"]:
    """Convolves a belief with its offsets. The outermost offset stands for all beyond it too."""

    def moves(probabilities: Array, size: int) -> Array:
        reach = probabilities.shape[-1] // 2
        offset = np.clip(_differences(size), -reach, reach)
        return jnp.einsum("sd,ijd->sij", probabilities, np.eye(2 * reach + 1)[offset + reach])

    down, across = moves(offsets[:, 0], len(landmark)), moves(offsets[:, 1], len(landmark.T))
    return jnp.einsum("s,sih,hw,sjw->ij", shapes, down, landmark, across)


def between(flanks: Float[Array, "H W"]) -> Float[Array, "H W"]:
    """Returns how much of `flanks` is near each cell on both sides, in its row or its column."""
    (up, down), (left, right) = (side_sums(size, _FLANK_WIDTH) for size in flanks.shape)
    return (up @ flanks) * (down @ flanks) + (flanks @ left.T) * (flanks @ right.T)


def side_sums(size: int, width: float = np.inf) -> Float[Array, "2 size size"]:
    """Returns matrices that sum what is before and after each place, fading with `width`."""
    offset = _differences(size)
    return jnp.asarray(np.stack([offset > 0, offset < 0]) * np.exp(-np.square(offset / width)))


def _differences(size: int) -> np.ndarray:
    return np.subtract.outer(np.arange(size), np.arange(size))
