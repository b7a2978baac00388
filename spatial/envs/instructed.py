"""A set of tasks as an RL environment, in which each episode follows one instruction.

It is all that the gymnax and Gymnasium adapters share. Its methods are pure.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt8

from spatial.data.encoding import encode_tasks, take
from spatial.data.tasks import Task
from spatial.envs.processes import layer_shape
from spatial.envs.world import MOVES, Env, Timestep
from spatial.errors import require
from spatial.text.vocabulary import Vocabulary

GRASS, WATER, WALL = range(3)

_LEAST_WORDS = 64


class Place(NamedTuple):
    """Which task an episode is on, and the agent's state: its cell, and any layer."""

    task: Int[Array, ""]
    cell: Int[Array, "rank"]


class Sizes(NamedTuple):
    """Of an observation. They follow from the vocabulary, so that all splits share one space."""

    height: int
    width: int
    depth: int
    words: int

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> "Sizes":
        """Leaves room for instructions twice as long as the longest in training."""
        words = max(_LEAST_WORDS, 2 * vocabulary.most_words)
        return cls(*vocabulary.map_shape, max(1, vocabulary.most_stacked), words)

    @property
    def map_shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 1 + self.depth


def highest_code(vocabulary: Vocabulary) -> int:
    """Returns the greatest number that a `map` can hold."""
    return max(WALL, len(vocabulary.objects))


def count_actions(env: Env | None) -> int:
    """Returns how many actions it has."""
    return getattr(env, "actions", len(MOVES))


class InstructedWorlds:
    """Tasks, encoded once.

    An observation has these entries, and never the goal:

    - `map`, `[H, W, 1 + D]`: a cell's terrain, as `GRASS`, `WATER` or `WALL`, and then its objects,
      as 1 plus their place in `vocabulary.objects`.
    - `agent`, `[H, W]`: 1 where the agent stands.
    - `tokens`, `[T]`: the instruction, padded with 0.
    - `layer`, only if a state is more than a cell: the agent's heading, or else its stage.

    H, W, D and T are the vocabulary's `Sizes`. A task that does not fit them is refused.
    """

    def __init__(
        self, tasks: Sequence[Task], env: Env | None = None, vocabulary: Vocabulary | None = None
    ) -> None:
        self.tasks, self.vocabulary = tasks, vocabulary or Vocabulary.from_tasks(tasks)
        require(len(self.vocabulary.objects) < 256, "An environment takes 255 kinds of object.")
        sizes = Sizes.of(self.vocabulary)
        padded = [_pad(task, self.vocabulary, sizes) for task in tasks]
        observations, self.worlds = encode_tasks(padded, self.vocabulary, env=env)
        self.layers = layer_shape(env, self.vocabulary.stages)
        mask, water, objects, tokens = jax.device_get(observations[:4])
        self.tokens = jnp.asarray(np.pad(tokens, [(0, 0), (0, sizes.words - tokens.shape[1])]))
        self.maps = jnp.asarray(_code_cells(mask, water, objects, sizes.depth))

        starts, ends = (
            np.reshape(x, (len(tasks), -1)) for x in (self.worlds.starts, self.worlds.terminal)
        )
        can_start = starts & ~ends
        for task, cells, given in zip(tasks, can_start, starts, strict=True):
            if self.layers and True not in cells:  # A route may end where it is told to begin.
                cells |= given
            require(
                True in cells, f"{task.label}: every open cell is a goal, so none can be a start."
            )
        self._start_counts = jnp.asarray(can_start.sum(axis=1), jnp.uint32)
        self._starts = jnp.asarray(np.argsort(~can_start, axis=1, kind="stable"), jnp.int32)

    def reset(self, key: PRNGKeyArray, task: Int[Array, ""] | None = None) -> Place:
        """Draws a task, and a start that is no goal, unless the env has its own `reset`."""
        return self.start(jax.random.fold_in(key, 0), task)

    def start(self, key: PRNGKeyArray, task: Int[Array, ""] | None = None) -> Place:
        """Does `reset` with a key that was just split or folded, whose own bits are then random.

        That saves a draw, which matters since a vectorized environment resets at every step.
        """
        task_bits, cell_bits = jax.random.key_data(key)[:2]
        task = jnp.int32(task_bits % len(self.tasks) if task is None else task)
        if type(env := self.worlds.env).reset is not Env.reset:
            return Place(task, env.reset(key, take(self.worlds, task)).cell)
        start = jnp.int32(self._starts[task, cell_bits % self._start_counts[task]])
        return Place(task, jnp.stack(jnp.unravel_index(start, self.worlds.mask.shape[1:])))

    def step(self, key: PRNGKeyArray, place: Place, move: Int[Array, ""]) -> Timestep:
        """Tries an action. The reward is that of the cell where the agent then stands."""
        return self.worlds.env.step(key, take(self.worlds, place.task), place.cell, move)

    def observe(self, place: Place) -> dict[str, Array]:
        """Returns the observation that the class describes."""
        (height, width), (row, column, *layer) = self.maps.shape[1:3], place.cell
        here = np.arange(height * width, dtype=np.int16) == jnp.int16(row * width + column)
        agent = here.astype(jnp.uint8).reshape(height, width)
        seen = {"map": self.maps[place.task], "agent": agent, "tokens": self.tokens[place.task]}
        return seen | {"layer": layer[0]} if layer else seen


def _pad(task: Task, vocabulary: Vocabulary, sizes: Sizes) -> Task:
    """Returns the task with walls up to the map's size, if it fits."""
    own = Vocabulary().sized_for([task])
    needed = Sizes(*task.shape, own.most_stacked, len(vocabulary.read(task.instruction)))
    require(
        all(map(operator.le, needed, sizes)),
        f"{task.label}: it needs {needed}, and the observation has {sizes}. "
        "Give every environment `vocabulary.sized_for(tasks)`, with the tasks of all splits.",
    )
    return task.padded(sizes.height, sizes.width)


def _code_cells(
    mask: np.ndarray, water: np.ndarray, objects: np.ndarray, depth: int
) -> UInt8[np.ndarray, "N H W _"]:
    terrain = np.select([~mask, water], [WALL, WATER], GRASS).astype(np.uint8)
    codes = np.moveaxis(objects, 1, -1) * np.arange(1, 1 + objects.shape[1], dtype=np.uint8)
    return np.append(terrain[..., None], np.sort(codes)[..., ::-1][..., :depth], axis=-1)
