"""What an agent with a heading sees from each state: the features that a `Follower` tests."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.envs.processes import TURNS
from spatial.models.goal.walking import shift

SIDES = ("ahead", "left", "right", "behind")
PLACES = ("here", *(f"next {side}" for side in SIDES), *(f"in sight {side}" for side in SIDES))
OTHER_KINDS = ("water", "any object")
LAYOUTS = 16


class Surroundings(NamedTuple):
    """Of the junctions of one map, which are every `stride`-th row and column."""

    exits: Bool[Array, "4 H W"]  # Whether each heading leads on to the next junction.
    kinds: Float[Array, "9 K H W"]  # What is here, then next and then in sight along each heading.
    layouts: Float[
        Array, "4 LAYOUTS H W"
    ]  # The open sides, and this junction's and the next's shape.


def look_around(one: Observation, stride: int) -> Surroundings:
    """Returns what can be seen from each junction. Sight goes straight, as far as a wall."""
    junctions = (..., slice(None, None, stride), slice(None, None, stride))
    others = jnp.stack([one.water, one.objects.any(axis=0)])
    planes = jnp.stack([jnp.concatenate([one.objects, others, one.mask[None]])] * 4)
    here, exits, passed = planes[0, :-1][junctions], one.mask[junctions], []
    for _ in range(stride):
        planes = shift(planes, -1)
        exits &= planes[:, -1][junctions]
        passed.append(planes[:, :-1][junctions] & exits[:, None])
    furnished = here[-1]
    here = functools.reduce(jnp.logical_or, (each.any(axis=0) for each in passed[:-1]), here)
    near = functools.reduce(jnp.logical_or, passed) & exits[:, None]

    def look_further(_: Array, seen: Array) -> Array:
        return near | exits[:, None] & shift(seen, -1)

    far = jax.lax.fori_loop(0, max(furnished.shape), look_further, near)
    ways, is_straight = exits.sum(axis=0), exits[0] == exits[1]
    bends = [(ways == 2) & is_straight, (ways == 2) & ~is_straight]
    shape = jnp.stack([jnp.stack([ways == 1, *bends, ways == 3, ways == 4, furnished])] * 4)
    layouts = jnp.hstack([exits[TURNS.T], shape, shift(shape, -1) & exits[:, None]]) * 1.0
    return Surroundings(exits, jnp.concatenate([here[None], near, far]) * 1.0, layouts)
