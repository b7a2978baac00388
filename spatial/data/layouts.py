"""Draws random maps, and goals with a way to refer to them. Everything here can be jitted."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from spatial.data.walls import is_connected
from spatial.envs.world import MOVES
from spatial.errors import require

UNIQUE = ("star", "circle", "triangle", "heart", "spade", "diamond")
REPEATABLE = ("rock", "tree", "house", "horse")
KINDS = UNIQUE + REPEATABLE

_MOST_COPIES = 3
MOST_OBJECTS = len(UNIQUE) + _MOST_COPIES * len(REPEATABLE)
_CELLS_PER_PUDDLE = 20
_REACH = 2  # The most moves between a goal and a landmark that names it.


class Layout(NamedTuple):
    """A map: water, and objects on the grass."""

    water: Bool[Array, "H W"]
    objects: Bool[Array, "K H W"]  # A plane for each of `KINDS`.


class Reference(NamedTuple):
    """A goal and two landmarks of different kinds.

    `category` follows the paper's section 3. In 0 the goal is the first landmark, in 1 it is
    placed from the first landmark, and in 2 from both. Unused entries are arbitrary.
    """

    goal: Int[Array, "2"]
    category: Int[Array, ""]
    kinds: Int[Array, "2"]  # Indices into `KINDS`.
    extremes: Int[Array, "2"]  # In a global reference, the copy furthest along this of `MOVES`.
    offsets: Int[Array, "2 2"]  # From each landmark to the goal.


def generate_layout(
    key: PRNGKeyArray, height: int, width: int, walls: Bool[Array, "H W"] | None = None
) -> Layout:
    """Returns a map with one of each unique object, and one to three of each repeatable one."""
    require(
        min(height, width) > 0 and height * width >= MOST_OBJECTS,
        f"A {height}x{width} map has no room for {MOST_OBJECTS} objects. Choose a larger one.",
    )
    water_key, place_key, copies_key = jax.random.split(key, 3)
    walls = jnp.zeros((height, width), bool) if walls is None else walls
    water = _puddles(water_key, walls)

    slots = jnp.arange(MOST_OBJECTS)
    kinds = jnp.where(slots < len(KINDS), slots, len(UNIQUE) + slots % len(REPEATABLE))
    # One of each kind is always there, and so is one further copy, for superlatives to choose from.
    present = (slots <= len(KINDS)) | jax.random.bernoulli(copies_key, 0.6, slots.shape)
    priority = jnp.where(water | walls, -1.0, jax.random.uniform(place_key, water.shape))
    cells = jnp.unravel_index(jax.lax.top_k(priority.ravel(), len(slots))[1], water.shape)
    return Layout(
        water, jnp.zeros((len(KINDS), height, width), bool).at[kinds, *cells].set(present)
    )


def generate_reference(key: PRNGKeyArray, layout: Layout, is_global: Bool[Array, ""]) -> Reference:
    """Returns a goal on grass, with landmarks that single it out.

    Local landmarks are unique objects. Global ones are the copy of a repeated object that lies
    strictly furthest in some direction. The categories that the map allows are equally likely.
    """
    category_key, goal_key, first_key, second_key = jax.random.split(key, 4)
    cells, usable = _landmarks(layout, is_global)
    grid = jnp.indices(layout.water.shape)
    distance = jnp.abs(grid - cells[..., None, None]).sum(axis=2)
    usable = usable[..., None, None] & ~layout.water
    on, near = usable & (distance == 0), usable & (distance > 0) & (distance <= _REACH)

    kinds_near = near.any(axis=1).sum(axis=0)
    goals = jnp.stack([on.any(axis=(0, 1)), kinds_near >= 1, kinds_near >= 2])
    (category,) = _choose(category_key, goals.any(axis=(1, 2)))
    goal = _choose(goal_key, goals[category])
    first = _choose(first_key, jnp.where(category == 0, on, near)[:, :, *goal])
    second = _choose(second_key, near[:, :, *goal].at[first[0]].set(False))
    kinds, extremes = jnp.stack([first, second], axis=1)
    return Reference(goal, category, kinds, extremes, goal - cells[kinds, extremes])


def _puddles(key: PRNGKeyArray, walls: Bool[Array, "H W"]) -> Bool[Array, "H W"]:
    """Pours 3x3 puddles, but none that leaves too little grass, or cuts an open map's in two."""
    grid, least_grass = jnp.indices(walls.shape), jnp.maximum(jnp.sum(~walls) // 2, MOST_OBJECTS)

    def pour(water: Array, centre: Array) -> tuple[Array, None]:
        wetter = water | (jnp.abs(grid - centre[:, None, None]).max(axis=0) <= 1) & ~walls
        fits = (walls.any() | is_connected(~wetter)) & (jnp.sum(~wetter & ~walls) >= least_grass)
        return jnp.where(fits, wetter, water), None

    count = walls.size // _CELLS_PER_PUDDLE
    centres = jax.random.randint(key, (count, 2), 0, jnp.array(walls.shape))
    return jax.lax.scan(pour, jnp.zeros_like(walls), centres)[0]


def _landmarks(
    layout: Layout, is_global: Bool[Array, ""]
) -> tuple[Int[Array, "K 4 2"], Bool[Array, "K 4"]]:
    """Returns each kind's furthest copy in each direction, and whether it can be named."""
    shape = layout.water.shape
    along = jnp.tensordot(jnp.array(MOVES), jnp.indices(shape), axes=1).reshape(len(MOVES), -1)
    planes = layout.objects.reshape(len(KINDS), 1, -1)
    progress = jnp.where(planes, along, -sum(shape))
    alone = jnp.sum(progress == progress.max(axis=-1, keepdims=True), axis=-1) == 1
    repeated = planes.sum(axis=-1) > 1
    unique = jnp.arange(len(KINDS))[:, None] < len(UNIQUE)
    cells = jnp.stack(jnp.unravel_index(progress.argmax(axis=-1), shape), axis=-1)
    return cells, alone & jnp.where(is_global, repeated, unique)


def _choose(key: PRNGKeyArray, allowed: Bool[Array, "..."]) -> Int[Array, "rank"]:
    """Returns the index of a uniformly random true entry."""
    flat = jnp.argmax(jnp.where(allowed, jax.random.uniform(key, allowed.shape), -1.0))
    return jnp.stack(jnp.unravel_index(flat, allowed.shape))
