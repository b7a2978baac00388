"""An env: a wind that may blow any move one cell to the east."""

import dataclasses

import jax
import jax.numpy as jnp

import spatial

EAST = spatial.MOVES.index((0, 1))


@dataclasses.dataclass(frozen=True)
class Windy(spatial.Env):
    """With the probability `wind`, a move goes east in place of where it was meant to."""

    wind: float = 0.25

    def transitions(self, world: spatial.World) -> jax.Array:
        """Returns [move, direction or staying, row, column]. It is the same for every cell."""
        table = (1 - self.wind) * jnp.eye(4, 5)
        return table.at[:, EAST].add(self.wind)[..., None, None]
