"""Worlds whose state is more than a cell: `[row, column, layer]`.

The layer is a heading, or else a stage: how many of a task's goals the agent has been to. An env
writes the rule for one state and one action, and `build_world` makes the table of it.
"""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from spatial.envs.world import MOVES, Env, GridWorld, Table, World, destination
from spatial.errors import require_positive

TURNS = np.array([[0, 1, 2, 3], [2, 3, 1, 0], [3, 2, 0, 1], [1, 0, 3, 2]])
"""What lies ahead, to the left, to the right and behind, from each heading. All index `MOVES`."""


class Process(Env):
    """An env with actions of its own. A subclass sets `actions` and writes `successor`.

    Attributes:
        actions: How many there are.
        has_heading: Whether a layer is a heading. If not, it is a stage.
    """

    actions: ClassVar[int] = len(MOVES)
    has_heading: ClassVar[bool] = False

    def successor(
        self,
        mask: Bool[Array, "H W"],
        goals: Bool[Array, "H W L"],
        state: Int[Array, "3"],
        action: Int[Array, ""],
    ) -> Int[Array, "3"]:
        """Returns the state that `action` leads to. By default, leaving a goal ends its stage.

        Read `goals` at `state` alone, or an agent that looks one step ahead would be told of them.
        """
        return jnp.append(destination(mask, state[:2], action), state[2] + goals[*state])


@dataclasses.dataclass(frozen=True)
class Turning(Process):
    """The agent has a heading. It goes forward, turns left or turns right.

    Attributes:
        stride: The cells that a move forward crosses, if all are open. At 2, the agent stands on
            junctions, and the cells between them are corridors.
    """

    stride: int = 1

    actions: ClassVar[int] = 3
    has_heading: ClassVar[bool] = True

    def validate(self) -> None:
        require_positive(self, "stride")

    def successor(self, mask: Array, goals: Array, state: Array, action: Array) -> Array:
        cell = ahead = state[:2]
        for _ in range(self.stride):
            ahead = destination(mask, ahead, state[2])
        goes = (action == 0) & (jnp.abs(ahead - cell).sum() == self.stride)
        return jnp.append(jnp.where(goes, ahead, cell), jnp.asarray(TURNS)[action, state[2]])


def has_heading(env: Env | None) -> bool:
    """Returns whether the layers of its states are headings."""
    return getattr(env, "has_heading", False)


def layer_shape(env: Env | None, stages: int) -> tuple[int, ...]:
    """Returns the axes that states have beyond a cell's, with tasks of so many goals in order."""
    if has_heading(env):
        return (len(MOVES),)
    return (stages,) if stages > 1 or hasattr(env, "successor") else ()


def goal_axes(env: Env | None, rank: int) -> tuple[int, ...]:
    """Returns the axes of states, from the end, over which one goal ranges. A stage has its own."""
    return tuple(range(-rank, 0))[: 3 if has_heading(env) else 2]


def build_world(
    water: Bool[Array, "H W"],
    goals: Bool[Array, "H W *L"],
    mask: Bool[Array, "H W"],
    env: Env | None = None,
    starts: Bool[Array, "H W *L"] | None = None,
) -> World:
    """Returns the world with these goal states. An episode ends, and is paid, at the last stage's.

    A task with fewer stages than there are layers repeats its last. By default an episode starts
    anywhere, with any heading or at the first stage.
    """
    env = env or GridWorld()
    if goals.ndim == 2:
        return World(env.rewards(jnp.asarray(water), goals).astype(jnp.float32), goals, mask, env)

    rule: Any = env if hasattr(env, "successor") else Process()
    states = np.indices(goals.shape).reshape(3, -1).T
    from_each = jax.vmap(rule.successor, (None, None, 0, None))
    reached = jax.vmap(from_each, (None, None, None, 0))(
        mask, goals, states, np.arange(rule.actions)
    )
    flat = jnp.ravel_multi_index(jnp.unstack(reached, axis=-1), goals.shape, mode="clip")

    is_open = jnp.broadcast_to(mask[..., None], goals.shape)
    terminal, first = goals, is_open
    if not rule.has_heading:
        terminal = jax.lax.cummin(goals.astype(jnp.int8), axis=2, reverse=True) > 0
        first &= np.arange(goals.shape[2]) == 0
    reward = jax.vmap(env.rewards, (None, 2), 2)(jnp.asarray(water), terminal).astype(jnp.float32)
    table = Table(
        flat.reshape(-1, *goals.shape), first if starts is None else first & starts, goals
    )
    return World(reward, terminal, is_open, env, table)
