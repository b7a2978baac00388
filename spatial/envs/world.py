"""A finite decision process on a map, and the one rule by which an agent moves in it.

A state is a cell, `[row, column]` with row 0 at the top, or a cell and a layer. An action has an
outcome that `Env.transitions` draws, and `successor` says where that leads. Stepping, planning and
learning all use those two, and take states of any shape `*S`. Batch with `jax.vmap`: worlds of
different sizes share a batch by padding, which to every function here is a wall.
"""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple, Protocol

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from spatial.errors import require

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
"""Up, down, left and right. A tie between moves goes to the first."""

MAX_STEPS = 75

_DIRECTIONS = np.array([*MOVES, (0, 0)], np.int32)


class Timestep(NamedTuple):
    """The agent's state, which is its cell and any layer, and what it finds there."""

    cell: Int[Array, "rank"]
    reward: Float[Array, ""]
    terminal: Bool[Array, ""]


class Env(Protocol):
    """The rewards and the dynamics: a frozen dataclass of settings, whose methods are pure.

    A subclass writes `rewards`, `transitions` or both. Then `step`, the Bellman backups and the
    metrics agree with each other by themselves.
    """

    def rewards(self, water: Bool[Array, "H W"], goals: Bool[Array, "H W"]) -> Float[Array, "H W"]:
        """Returns what each cell pays. The maps may be padded below and to the right."""
        return 3.0 * goals - water

    def transitions(self, world: "World") -> Float[Array, "A A+1 #H #W"] | None:
        """Returns each move's probability of going as each of the A moves, or of staying, by cell.

        `#H` is H or 1, and so is `#W`. `None` says that every move goes as it is meant. Do not read
        `world.reward`, since a planner puts the rewards that it has learned there.
        """
        return None

    def reset(self, key: PRNGKeyArray, world: "World") -> Timestep:
        """Starts an episode at random among `world.starts`, which may be water or a goal."""
        return reset(key, world)

    def step(
        self, key: PRNGKeyArray, world: "World", cell: Int[Array, "rank"], move: Int[Array, ""]
    ) -> Timestep:
        """Tries the action `move` from the state `cell`. `move` is as for `step`."""
        require_action(world, move)
        if (table := self.transitions(world)) is not None:
            probabilities = jnp.asarray(table)[move, :, *(cell[:2] % np.array(table.shape[2:]))]
            *bounds, total = itertools.accumulate(probabilities)  # Unlike `cumsum`, this fuses.
            drawn = jax.random.uniform(key) * total
            move = functools.reduce(jnp.add, (jnp.int32(drawn >= bound) for bound in bounds))
        return arrive(world, successor(world, cell, move))


@dataclasses.dataclass(frozen=True)
class GridWorld(Env):
    """Puddle World, in which a move may slip.

    Attributes:
        slip: The probability that a move goes in a uniformly random one of the other directions.
        grass_reward: Of a cell of grass.
        water_reward: Of a cell of water.
        goal_reward: What a goal adds to its terrain's.
    """

    slip: float = 0.0
    grass_reward: float = 0.0
    water_reward: float = -1.0
    goal_reward: float = 3.0

    def validate(self) -> None:
        require(0 <= self.slip <= 1, f"slip is {self.slip}. It must be from 0 to 1.")

    def rewards(self, water: Bool[Array, "H W"], goals: Bool[Array, "H W"]) -> Float[Array, "H W"]:
        return jnp.where(water, self.water_reward, self.grass_reward) + self.goal_reward * goals

    def transitions(self, world: "World") -> Float[Array, "4 5 1 1"] | None:
        if not isinstance(self.slip, jax.core.Tracer) and self.slip == 0:
            return None
        directions = jnp.where(np.eye(4), 1 - self.slip, self.slip / 3)
        return jnp.pad(directions, ((0, 0), (0, 1)))[..., None, None]  # It never slips in place.


class Table(NamedTuple):
    """The rule of a process other than the grid's, whose four moves need no table."""

    successors: Int[Array, "A *S"]  # Where each action leads, as an index into the flat states.
    starts: Bool[Array, "*S"]
    goals: Bool[Array, "*S"]  # The terminal states, and those that end an earlier stage.


class _States(NamedTuple):
    reward: Float[Array, "*S"]
    terminal: Bool[Array, "*S"]
    mask: Bool[Array, "*S"]  # False on walls and padding.


class World(_States):
    """The decision process that one instruction sets on one map. Reward belongs to the state.

    It is a tuple of three arrays, with any `table` beside them. Its `env` is static: to JAX, that
    is a part of its type.

    Attributes:
        reward: What each state pays. Its shape is `[H, W]`, or `[H, W, L]` with layers.
        terminal: Whether a state is a goal that ends the episode, in the same shape.
        mask: Whether a state is open, in the same shape.
    """

    env: Env
    table: Table | None

    def __new__(
        cls, reward: Any, terminal: Any, mask: Any, env: Env | None = None, table: Any = None
    ) -> "World":
        """Takes Puddle World's dynamics unless told others."""
        world = super().__new__(cls, reward, terminal, mask)
        world.env, world.table = env or GridWorld(), table
        return world

    def _replace(self, **changes: Any) -> "World":
        return World(**self._asdict() | vars(self) | changes)

    @property
    def starts(self) -> Bool[Array, "*S"]:
        """Where an episode may begin."""
        return self.mask if self.table is None else self.table.starts

    @property
    def goals(self) -> Bool[Array, "*S"]:
        """The states that end an episode, or a stage of it."""
        return self.terminal if self.table is None else self.table.goals


jax.tree_util.register_pytree_with_keys(
    World,
    lambda w: (
        [(jax.tree_util.GetAttrKey(k), getattr(w, k)) for k in (*w._fields, "table")],
        w.env,
    ),
    lambda env, arrays: World(*arrays[:3], env, arrays[3]),  # type: ignore[index, call-arg]
)


def make_world(
    water: Bool[Array, "H W"],
    goal: Int[Array, "*G 2"],
    mask: Bool[Array, "H W"] | None = None,
    env: Env | None = None,
) -> World:
    """Returns the world with one goal or several. Any of them ends the episode."""
    chex.assert_shape([water, goal], [(None, None), (..., 2)])
    terminal, env = jnp.zeros(water.shape, bool).at[*goal.T].set(True), env or GridWorld()
    reward = env.rewards(jnp.asarray(water), terminal).astype(jnp.float32)
    return World(reward, terminal, jnp.ones(water.shape, bool) if mask is None else mask, env)


def destination(
    mask: Bool[Array, "H W"], cell: Int[Array, "*any 2"], direction: Int[Array, "*#any"]
) -> Int[Array, "*any 2"]:
    """Returns the next cell in that direction, or `cell` if a wall or the map's edge is there."""
    target = jnp.clip(cell + jnp.asarray(_DIRECTIONS)[direction], 0, np.array(mask.shape) - 1)
    return jnp.where(jnp.asarray(mask)[target[..., 0], target[..., 1], None], target, cell)


def action_count(world: World) -> int:
    """Returns how many actions one world has."""
    return len(MOVES if world.table is None else world.table.successors)


def successor(
    world: World, state: Int[Array, "rank"], action: Int[Array, "*any"]
) -> Int[Array, "*any rank"]:
    """Returns the state that `action` leads to. The action after the last stays in place."""
    if world.table is None:
        return destination(world.mask, state, action)
    reached = jnp.asarray(world.table.successors)[:, *state][action]
    reached = jnp.stack(jnp.unravel_index(reached, world.mask.shape), axis=-1)
    return jnp.where(jnp.expand_dims(action, -1) < action_count(world), reached, state)


def outcomes(world: World, values: Shaped[Array, "*S"]) -> list[Shaped[Array, "*S"]]:
    """Returns for each action the `values` at every state's `successor`."""
    if world.table is not None:
        return [*jnp.ravel(values)[world.table.successors]]
    beside = zip(neighbors(world.mask), neighbors(values), strict=True)
    return [jnp.where(is_open, value, values) for is_open, value in beside]


def neighbors(grid: Shaped[Array, "H W"]) -> list[Shaped[Array, "H W"]]:
    """Returns what lies next to each cell in each direction, and zero beyond the edge."""
    (height, width), padded = grid.shape, jnp.pad(grid, 1)
    return [padded[1 + i : 1 + i + height, 1 + j : 1 + j + width] for i, j in MOVES]


def can_move(mask: Bool[Array, "H W"]) -> Bool[Array, "4 H W"]:
    """Returns whether going in each direction leaves each cell."""
    return jnp.stack(neighbors(mask))


def reset(key: PRNGKeyArray, world: World) -> Timestep:
    """Draws uniformly among the `starts`: any state of the map, or another if that is none."""
    mask = jnp.asarray(world.starts)
    cell = jax.random.randint(key, (mask.ndim,), 0, extent(mask), jnp.int32)
    before = jnp.cumsum(mask.ravel(), dtype=jnp.int32)
    other = jnp.sum(before <= jax.random.randint(jax.random.fold_in(key, 2), (), 0, before[-1]))
    other = jnp.stack(jnp.unravel_index(other, mask.shape))
    return arrive(world, jnp.where(mask[*cell], cell, other))


def step(world: World, cell: Int[Array, "rank"], move: Int[Array, ""]) -> Timestep:
    """Takes the action `move`, on a grid `MOVES[move]`, for certain. `world.env.step` may slip.

    An action that the world lacks is refused. A traced one, as under `jit`, cannot be checked:
    there, keep it in range.
    """
    require_action(world, move)
    return arrive(world, successor(world, cell, move))


def require_action(world: World, move: Int[Array, ""] | int) -> None:
    """Raises `InputError` unless `move` is one of the world's actions, or is traced."""
    if not isinstance(move, jax.core.Tracer):
        *others, last = actions = range(action_count(world))
        choices = f"{', '.join(map(str, others))} or {last}"
        require(bool(np.isin(move, actions).all()), f"The move is {move}. Give {choices}.")


def require_probabilities(worlds: World) -> None:
    """Raises unless the `transitions` of a batch's first world are distributions of their shape."""
    world = jax.tree.map(lambda x: np.asarray(x)[0], worlds)
    if (table := world.env.transitions(world)) is None:
        return
    name, actions = type(world.env).__name__, action_count(world)
    sizes = zip(np.shape(table)[2:], world.mask.shape, strict=False)
    fits = np.ndim(table) == 4 and all(size in (1, whole) for size, whole in sizes)
    require(
        fits and np.shape(table)[:2] == (actions, actions + 1),
        f"{name}.transitions gives the shape {np.shape(table)}. Return [{actions}, "
        f"{actions + 1}, H, W], where H and W may be 1, and the last outcome is to stay.",
    )
    require(
        np.min(table) >= 0 and np.allclose(np.sum(table, axis=1), 1, atol=1e-4),
        f"{name}.transitions must give probabilities that sum to 1 along its second axis.",
    )


def arrive(world: World, cell: Int[Array, "rank"]) -> Timestep:
    """Returns what the agent finds in the state `cell`."""
    cell = jnp.asarray(cell, jnp.int32)
    return Timestep(cell, jnp.asarray(world.reward)[*cell], jnp.asarray(world.terminal)[*cell])


def after_moves(world: World, values: Float[Array, "*S"]) -> Float[Array, "A *S"]:
    """Returns the expectation of `values` where each action ends, for all states at once."""
    reached = outcomes(world, values)
    if (transitions := world.env.transitions(world)) is None:
        return jnp.stack(reached)
    transitions = jnp.expand_dims(transitions, range(4, 2 + values.ndim))  # Alike in each layer.
    each = enumerate([*reached, values])
    return sum((transitions[:, way] * value for way, value in each), jnp.zeros(()))


def after_best_move(world: World, values: Float[Array, "*S"]) -> Float[Array, "*S"]:
    """Returns `after_moves(...).max(axis=0)`, in a form that XLA fuses into a loop's body."""
    return functools.reduce(jnp.maximum, after_moves(world, values))


def extent(mask: Bool[Array, "H W"]) -> Int[Array, "2"]:
    """Returns the height and width of a map, up to its last open cell."""
    ends = (jnp.max(mask * (1 + places)) for places in jnp.indices(mask.shape, jnp.int32))
    return jnp.stack(list(ends))


def coordinates(mask: Bool[Array, "H W"]) -> tuple[Float[Array, "H"], Float[Array, "W"]]:
    """Returns each row's and each column's place, from -1 to 1 across the map."""
    last = jnp.maximum(extent(mask) - 1, 1)
    return 2 * jnp.arange(len(mask)) / last[0] - 1, 2 * jnp.arange(len(mask.T)) / last[1] - 1
