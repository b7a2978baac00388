"""Turns tasks into the padded arrays that jitted functions take.

What a model may see goes into an `Observation`. The goal goes into the `World`, and is revealed
only to the one baseline that is defined by seeing it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from spatial.data.tasks import HEADINGS, Task
from spatial.envs.processes import build_world, has_heading, layer_shape
from spatial.envs.world import Env, World, extent, require_probabilities
from spatial.errors import InputError, require
from spatial.text.encoders import Learned, TextEncoder
from spatial.text.vocabulary import PADDING, Vocabulary

Batch = TypeVar("Batch")

_MOST_CELLS, _MOST_PLANE_CELLS = 100_000_000, 2_000_000_000


class Observation(NamedTuple):
    """A batch of maps and instructions, each padded to the largest."""

    mask: Bool[Array, "B H W"]  # False on walls and padding.
    water: Bool[Array, "B H W"]
    objects: Bool[Array, "B K H W"]  # A plane for each kind of object in the vocabulary.
    tokens: Int[Array, "B T"]  # Words first, then `PADDING`.
    scene: Int[Array, "B"]  # Equal where the terrain, the objects and the agent are.
    agent: Bool[Array, "B H W"] | None = None  # The object that moves, if training had one.
    goal: Int[Array, "B 2"] | None = None  # The first, and only if the model `sees_goal`.
    word_vectors: Float[Array, "B T D"] | None = None  # A `TextEncoder`'s, if it gives any.
    asked: Bool[Array, "B H W"] | None = None  # If given, no other cell's value will be read.
    headings: Bool[Array, "B 4"] | None = None  # That the agent may start with, if training told.
    stage: Bool[Array, "B G"] | None = None  # If goals come in order: the one asked for, if any.

    @property
    def stages(self) -> int:
        """The most goals in order that a task may have."""
        return 1 if self.stage is None else self.stage.shape[-1]

    def state_mask(self, env: Env | None) -> Bool[Array, "B H W *L"]:
        """Returns `mask` for each state that a world in `env` has."""
        layers = layer_shape(env, self.stages)
        return jnp.stack([self.mask] * layers[0], axis=-1) if layers else self.mask

    @property
    def object_planes(self) -> Bool[Array, "B _ H W"]:
        """The agent's plane if there is one, and then the objects'."""
        if self.agent is None:
            return self.objects
        return jnp.concatenate([self.agent[..., None, :, :], self.objects], axis=-3)

    @property
    def terrain(self) -> Bool[Array, "B 2 H W"]:
        """A plane for water and one for grass."""
        return jnp.stack([self.water, self.mask & ~self.water], axis=-3)

    @property
    def walls(self) -> Bool[Array, "B H W"]:
        """The cells off the mask that are not padding."""
        ends = jax.vmap(extent)(self.mask)[..., None, None]
        return ~self.mask & jnp.all(jnp.indices(self.mask.shape[1:]) < ends, axis=1)

    def map_words(self, function: Callable[[Any], Any]) -> "Observation":
        """Applies `function` to each field whose second axis is the words."""
        tokens, vectors = jax.tree.map(function, (self.tokens, self.word_vectors))
        return self._replace(tokens=tokens, word_vectors=vectors)


class TrainingSet(NamedTuple):
    """The tasks that a learner trains on: what the model sees, and where the agent acts."""

    observations: Observation
    worlds: World


def encode_observations(
    tasks: Sequence[Task],
    vocabulary: Vocabulary,
    *,
    reveal_goals: bool = False,
    encoder: TextEncoder | None = None,
) -> Observation:
    """Returns what a model sees of `tasks`. Nothing is truncated; an unknown object is an error."""
    mask, water = _terrain_planes(tasks)
    tokens, word_vectors = encode_text([task.instruction for task in tasks], vocabulary, encoder)
    ids: dict[object, int] = {}
    scenes = [ids.setdefault((t.terrain, t.labels, t.agent), len(ids)) for t in tasks]
    headings = _headings([task.agent_heading for task in tasks])
    observation = Observation(
        mask=mask,
        water=water,
        objects=_object_planes(tasks, vocabulary.objects, mask.shape[1:]),
        tokens=tokens,
        scene=jnp.asarray(np.array(scenes, np.int32)),
        agent=_agent_planes(tasks, mask.shape[1:]) if vocabulary.has_agent else None,
        goal=_goals(tasks)[:, 0] if reveal_goals else None,
        word_vectors=word_vectors,
        headings=headings if vocabulary.has_heading else None,
        stage=jnp.zeros((len(tasks), vocabulary.stages), bool) if vocabulary.stages > 1 else None,
    )
    return jax.device_put(observation)


def encode_text(
    instructions: Sequence[str], vocabulary: Vocabulary, encoder: TextEncoder | None = None
) -> tuple[Any, Any]:
    """Returns `Observation.tokens` and `Observation.word_vectors`."""
    sentences = [*map(vocabulary.read, instructions)]
    tokens = np.full((len(sentences), max(1, *map(len, sentences))), PADDING, np.int32)
    for row, sentence in zip(tokens, sentences, strict=True):
        row[: len(sentence)] = vocabulary.token_ids(sentence)
    return tokens, _word_vectors(encoder or Learned(), sentences, tokens.shape[1])


def encode_worlds(tasks: Sequence[Task], env: Env | None = None, stages: int = 1) -> World:
    """Returns the worlds of `tasks`, stacked and padded as their observations are.

    `stages` is the vocabulary's. With a heading, an episode starts where the task's agent stands.
    """
    for task in tasks:
        _check_world(task, env, stages)
    (mask, water), cells, starts = _terrain_planes(tasks), _goals(tasks), None
    goals: Any = np.zeros_like(mask)
    goals[np.arange(len(tasks))[:, None], cells[..., 0], cells[..., 1]] = True
    if has_heading(env):
        agents = _agent_planes(tasks, mask.shape[1:])
        agents |= ~agents.any(axis=(1, 2), keepdims=True)
        starts = agents[..., None] & _headings([t.agent_heading for t in tasks])[:, None, None]
        goals = goals[..., None] & _headings([t.goal_heading for t in tasks])[:, None, None]
    elif layer_shape(env, stages):
        goals = np.stack([goals] * stages, axis=-1)
        for own, task in zip(goals, tasks, strict=True):
            for stage, cell in enumerate(task.via or ()):
                own[..., stage] = False
                own[*cell, stage] = True
    return _build_worlds(water, goals, mask, env, starts)


def encode_tasks(
    tasks: Sequence[Task],
    vocabulary: Vocabulary,
    *,
    reveal_goals: bool = False,
    encoder: TextEncoder | None = None,
    env: Env | None = None,
) -> TrainingSet:
    """Returns `tasks` as a learner takes them."""
    observations = encode_observations(
        tasks, vocabulary, reveal_goals=reveal_goals, encoder=encoder
    )
    require_probabilities(worlds := encode_worlds(tasks, env, vocabulary.stages))
    return TrainingSet(observations, worlds)


def in_env(data: TrainingSet, env: Env) -> TrainingSet:
    """Returns the same tasks with the rewards and the dynamics of `env`."""
    seen, worlds = data
    rebuild = jax.vmap(build_world, (0, 0, 0, None, 0))
    return TrainingSet(seen, rebuild(seen.water, worlds.goals, seen.mask, env, worlds.starts))


def require_room(count: int, *shape: int, kinds: int = 1) -> None:
    """Raises `InputError` if so many maps of this shape would exhaust the memory."""
    cells = count * math.prod(shape)
    require(
        cells <= _MOST_CELLS and cells * kinds <= _MOST_PLANE_CELLS,
        f"{count:,} maps, padded to {'x'.join(map(str, shape))}, are over the limit of "
        f"{_MOST_CELLS:,} cells, or of {_MOST_PLANE_CELLS:,} times the kinds of object. "
        "Use fewer tasks, or keep the largest maps apart.",
    )


def take(batch: Batch, indices: Int[Array, "..."]) -> Batch:
    """Indexes every array of `batch` along its first axis."""
    return jax.tree.map(lambda array: jnp.asarray(array)[indices], batch)


@functools.partial(jax.jit, static_argnames="env")
def _build_worlds(water: Array, goals: Array, mask: Array, env: Env | None, starts: Any) -> World:
    return jax.vmap(build_world, (0, 0, 0, None, 0))(water, goals, mask, env, starts)


def _check_world(task: Task, env: Env | None, stages: int) -> None:
    require(
        not task.goal_heading or has_heading(env),
        f'{task.label}: it has a "goal_heading", and the env has no headings. '
        "Set env.name=turning, or leave that key out.",
    )
    require(
        not (task.via and has_heading(env)),
        f'{task.label}: an env with headings takes no "via". Make each leg a task of its own.',
    )
    require(
        len(task.via or ()) < stages,
        f'{task.label}: "via" makes {1 + len(task.via or ())} goals in order, and no training task '
        f"had over {stages}. Train on tasks that have as many.",
    )


def _headings(names: Sequence[str | None]) -> Any:
    return np.array([[name in (None, heading) for heading in HEADINGS] for name in names])


def _terrain_planes(tasks: Sequence[Task]) -> tuple[Any, Any]:
    require(len(tasks) > 0, "There are no tasks. Give at least one.")
    shape = np.max([task.shape for task in tasks], axis=0).tolist()
    require_room(len(tasks), *shape)
    mask = np.zeros((len(tasks), *shape), bool)
    water = np.zeros_like(mask)
    for index, task in enumerate(tasks):
        height, width = task.shape
        mask[index, :height, :width] = ~task.walls
        water[index, :height, :width] = task.water
    return mask, water


def _object_planes(tasks: Sequence[Task], names: Sequence[str], shape: tuple[int, ...]) -> Any:
    kinds = {name: index for index, name in enumerate(names)}
    require_room(len(tasks), *shape, kinds=len(kinds))
    # Even with no objects there is one plane, since an empty array cannot be checkpointed.
    planes = np.zeros((len(tasks), max(1, len(kinds)), *shape), bool)
    for index, task in enumerate(tasks):
        for name, row, column in task.labels:
            if name not in kinds:
                raise InputError(
                    f"{task.label}: the training data has no object {name!r}. "
                    f"Use one of its names ({', '.join(kinds)}), or train on tasks that have it."
                )
            planes[index, kinds[name], row, column] = True
    return planes


def _agent_planes(tasks: Sequence[Task], shape: tuple[int, ...]) -> Any:
    planes = np.zeros((len(tasks), *shape), bool)
    for plane, task in zip(planes, tasks, strict=True):
        if task.agent is not None:
            plane[task.agent] = True
    return planes


def _word_vectors(encoder: TextEncoder, sentences: Sequence[Sequence[str]], width: int) -> Any:
    encoded = encoder.encode_words(sentences)
    shapes = [np.shape(each) for each in encoded]
    features = shapes[0][-1] if shapes and shapes[0] else 0
    require(
        shapes == [(len(words), features) for words in sentences],
        f"{type(encoder).__name__}.encode_words must give each sentence a matrix of equal width, "
        "with a row for each word.",
    )
    vectors = np.zeros((len(sentences), width, features), np.float32)
    for rows, own in zip(vectors, encoded, strict=True):
        rows[: len(own)] = own
    return vectors if features else None


def _goals(tasks: Sequence[Task]) -> Any:
    for task in tasks:
        require(
            bool(task.goal_cells),
            f'{task.label}: "goal" is missing. Training, scoring and uvfa_pos need it: '
            "add [row, column].",
        )
        require(
            not task.walls[*np.transpose(task.goal_cells)].any(),
            f"{task.label}: a goal is on a wall. Move it, or open that cell.",
        )
    most = max(len(task.goal_cells) for task in tasks)  # A task with fewer repeats its own.
    return np.array([(task.goal_cells * most)[:most] for task in tasks], np.int32)
