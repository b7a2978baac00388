"""Draws random walls that leave every open cell within reach. Everything here can be jitted."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from spatial.envs.world import neighbors


def is_connected(cells: Bool[Array, "H W"]) -> Bool[Array, ""]:
    """Returns whether each true cell can be reached from each other through true cells."""

    def frontier(reached: Array) -> Array:
        return cells & ~reached & jnp.stack(neighbors(reached)).any(axis=0)

    first = jnp.arange(cells.size).reshape(cells.shape) == cells.argmax()
    reached = jax.lax.while_loop(lambda r: frontier(r).any(), lambda r: r | frontier(r), first)
    return jnp.all(reached | ~cells)


def rooms(key: PRNGKeyArray, height: int, width: int) -> Bool[Array, "H W"]:
    """Returns a wall across the map and one down it, with a door between each two rooms."""
    cross_key, before_key, after_key = jax.random.split(key, 3)
    ends = jnp.array([height, width])
    cross = jax.random.randint(cross_key, (2,), 2, ends - 2)
    before = jax.random.randint(before_key, (2,), 0, cross)
    after = jax.random.randint(after_key, (2,), cross + 1, ends)
    places = jnp.moveaxis(jnp.indices((height, width)), 0, -1)
    is_door = (places == before) | (places == after)
    return jnp.any((places == cross) & ~is_door[..., ::-1], axis=-1)


def maze(key: PRNGKeyArray, height: int, width: int) -> Bool[Array, "H W"]:
    """Returns pillars, and in random order each wall between them that cuts nothing off."""
    rows, columns = ((jnp.arange(n) % 2 == 1) & (jnp.arange(n) < n - 1) for n in (height, width))
    gaps = (rows[:, None] ^ columns).ravel()

    def close(walls: Array, gap: Array) -> tuple[Array, None]:
        closed = walls.at[*divmod(gap, width)].max(gaps[gap])
        return jnp.where(is_connected(~closed), closed, walls), None

    return jax.lax.scan(close, rows[:, None] & columns, jax.random.permutation(key, gaps.size))[0]


WALLS = {"none": lambda key, *shape: jnp.zeros(shape, bool), "rooms": rooms, "maze": maze}
