"""From what an instruction says to which block moves and where, on one table. It has no weights.

The source is a distribution over the blocks, and the target one over a grid of points. The last
axis of a place on the table is (x, z).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from spatial.data.tables import Table
from spatial.models.goal.features import bands
from spatial.models.goal.grounding import VOTE_FLOOR

GRID, REACH = 25, 7
BLOCK_FEATURES, PLACE_FEATURES = 49, 6

_STEP = 1.09  # From the centre of a block to that of one which is put beside it.
_WAYS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])


class MoveParse(NamedTuple):
    """What an instruction says. Node 0 is the block that moves, and the rest are M mentions."""

    kinds: Float[Array, "M K"]  # The probability that a mention names each kind, or else any block.
    blocks: Float[Array, "1+M BLOCK_FEATURES"]  # Which blocks each node prefers.
    offsets: Float[Array, "1+M S 2 D"]  # For each shape and axis, a distribution over whole steps.
    shapes: Float[Array, "1+M S"]  # The mixture weight of each shape.
    is_source: Float[Array, "M"]  # The weight with which a mention is the block that moves.
    to_source: Float[Array, "M"]  # The weight with which its offset leads to that block.
    to_target: Float[Array, "1+M"]  # The weight with which a node's offset leads to the target.
    pull: Float[Array, "1+M"]  # The weight of the squared distance to it, which gives "between".
    places: Float[Array, "PLACE_FEATURES"]  # What the target touches.
    bands: Float[Array, "2 BANDS"]  # Where on the table it is, along each axis.
    prior: Float[Array, "2 GRID"]  # Where targets are, whatever is said.


def find_landmarks(parse: MoveParse, table: Table) -> tuple[Float[Array, "J"], Float[Array, "M J"]]:
    """Returns the log probability that each block is the source, and the mentions' logits."""
    present, flat = table.present, table.centres[:, ::2]
    named = parse.kinds[:, :-1] @ jax.nn.one_hot(table.kinds, parse.kinds.shape[1] - 1).T
    preferred = parse.blocks @ block_features(table)
    logits = jnp.log(named + parse.kinds[:, -1:] + 1e-9) + preferred[1:]
    landmarks = jax.nn.softmax(logits, where=present)

    x, z = jnp.einsum("msad,ijad->amsij", parse.offsets[1:], _knots(flat[:, None] - flat))
    related = jnp.einsum("ms,mj,msij->mi", parse.shapes[1:], landmarks, x * z)
    source = preferred[0] + parse.is_source @ jnp.log(landmarks + VOTE_FLOOR)
    source += parse.to_source @ jnp.log(related + 10 * VOTE_FLOOR)
    return jax.nn.log_softmax(source, where=present), logits


def find_target(
    parse: MoveParse, table: Table, logits: Float[Array, "M J"], source: Int[Array, ""]
) -> Float[Array, "GRID GRID"]:
    """Returns the log probability of each point of the grid, if it is `source` that moves."""
    moved = jax.nn.one_hot(source, len(table.present))
    again = 8 * parse.is_source[:, None] - 3  # Any other mention is unlikely to be of that block.
    landmarks = jnp.vstack([moved, jax.nn.softmax(logits + again * moved, where=table.present)])
    apart = grid_lines(table)[:, None, None] - table.centres[:, ::2]
    knots = _knots(apart)
    x, z = jnp.einsum("nsad,gjad->ansgj", parse.offsets, knots)
    weighted = x * parse.shapes[..., None, None] * landmarks[:, None, None]
    votes = jnp.log(jnp.einsum("nsgj,nshj->ngh", weighted, z) + VOTE_FLOOR)

    pulled = jnp.einsum("n,nj,gja->ag", parse.pull, landmarks, apart**2) / 20
    across, away = parse.bands @ bands(np.linspace(-1, 1, GRID)) + parse.prior - pulled
    touched = _place_features(knots, table.present * (1 - moved), table.centres[:, 1])
    scores = jnp.tensordot(parse.to_target, votes, 1) + jnp.tensordot(parse.places, touched, 1)
    return jax.nn.log_softmax(scores + across[:, None] + away, axis=(0, 1))


def grid_lines(table: Table) -> Float[Array, "GRID"]:
    """Returns the grid's coordinates along either axis."""
    return jnp.linspace(-1, 1, GRID) * table.half_width


def resting_points(table: Table, source: Int[Array, ""]) -> Float[Array, "GRID GRID 3"]:
    """Returns where the centre of `source` would be at each point: on the table, or on a block."""
    x, z = jnp.meshgrid(*[grid_lines(table)] * 2, indexing="ij")
    xs, heights, zs = table.centres.T
    under = (jnp.abs(x[..., None] - xs) < 0.5) & (jnp.abs(z[..., None] - zs) < 0.5)
    under &= table.present & (jnp.arange(len(heights)) != source)
    floor = heights.min(where=table.present, initial=jnp.inf)
    return jnp.stack([x, jnp.where(under, heights + 1, floor).max(axis=-1), z], axis=-1)


def geometric_median(points: Float[Array, "N 3"], weights: Float[Array, "N"]) -> Float[Array, "3"]:
    """Returns the point of least expected distance, by Weiszfeld's iteration."""

    def improve(_: Array, guess: Array) -> Array:
        pull = weights / (jnp.linalg.norm(points - guess, axis=1) + 1e-3)
        return pull @ points / pull.sum()

    return jax.lax.fori_loop(0, 40, improve, weights @ points / weights.sum())


def block_features(table: Table) -> Float[Array, "BLOCK_FEATURES J"]:
    """Returns each block's place, its rank in eight directions, its stack and its neighbours."""
    flat, heights = table.centres[:, ::2], table.centres[:, 1]
    others = table.present & ~np.eye(len(flat), dtype=bool)
    apart = flat - flat[:, None]  # From each block to each other.
    distance = jnp.linalg.norm(apart, axis=-1)
    stacked, apart_from = others & (distance < 0.5), others & (distance >= 0.5)
    covered = jnp.any(stacked & (heights > heights[:, None]), axis=1)

    ahead = jnp.sum(
        jax.nn.sigmoid(6 * (apart @ _WAYS.T - 0.2)) * (apart_from & ~covered)[..., None], 1
    ).T
    beside = jnp.linalg.norm(apart[:, :, None] - _STEP * _WAYS[:4], axis=-1) < 0.5
    gap = distance.min(axis=1, where=apart_from, initial=5)
    radius = jnp.linalg.norm(flat, axis=1)
    return jnp.vstack(
        [
            flat.T / 2,
            jnp.square(flat.T / 3),
            radius / 2,
            radius == radius.min(where=table.present, initial=jnp.inf),
            *(jax.nn.relu(1 - jnp.abs(ahead - rank)) for rank in (0, 1)),
            jax.nn.relu(1 - jnp.abs(ahead[:4] - 2)),
            jnp.log1p(ahead),
            jnp.any(beside & others[..., None], axis=1).T,
            2 * covered,
            *(2 * (stacked.sum(axis=1) >= count) for count in (1, 2)),
            jnp.any(apart_from & stacked.any(axis=1) & (distance < 1.7), axis=1),
            *(
                jnp.minimum(jnp.sum(apart_from & (distance < d), axis=1), 3) / 2
                for d in (1.3, 1.7, 2.6)
            ),
            jnp.sum(apart_from & (jnp.abs(apart[..., 0]) < 0.4), axis=1) / 2,
            jnp.sum(apart_from & (jnp.abs(apart[..., 1]) < 0.4), axis=1) / 2,
            gap / 2,
            gap > 1.7,
        ]
    ).astype(jnp.float32)


def _knots(apart: Float[Array, "*any"]) -> Float[Array, "*any D"]:
    """Shares each offset between the two nearest whole steps. The last stands for all beyond."""
    steps = jnp.clip(apart / _STEP, -REACH, REACH)
    return jax.nn.relu(1 - jnp.abs(steps[..., None] - np.arange(-REACH, REACH + 1)))


def _place_features(knots: Float[Array, "GRID J 2 D"], standing: Array, heights: Array) -> Array:
    """Returns how far each point overlaps a block or a stack, and touches sides and corners."""
    level, beside = knots[..., REACH], knots[..., REACH - 1] + knots[..., REACH + 1]

    def count(x: Array, z: Array, blocks: Array = standing) -> Array:
        return (x[..., 0] * blocks) @ z[..., 1].T

    on, raised = count(level, level), count(level, level, standing * (heights > 1))
    squarely = count(level**4, level**4)
    sides, corners = (
        count(level**2, beside**2) + count(beside**2, level**2),
        count(beside**2, beside**2),
    )
    return jnp.minimum(jnp.stack([2 * on, raised, squarely, sides, sides / 3, corners]), 1) * 2
