"""Turns tasks into the padded arrays that jitted functions take.

What a model may see goes into an `Observation`. The goal goes into the `World`, and nowhere else.
"""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from spatial.errors import require
from spatial.tasks import Task
from spatial.world import World, make_world

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2
"""Token ids. The vocabulary's words count from `FIRST_WORD`."""

Batch = TypeVar("Batch")


class Observation(NamedTuple):
    """A batch of maps and instructions, each padded to the largest."""

    inside: Bool[Array, "B H W"]  # False on padding.
    water: Bool[Array, "B H W"]
    objects: Bool[Array, "B K H W"]  # A plane for each kind of object in the vocabulary.
    tokens: Int[Array, "B T"]  # Words first, then `PADDING`.


class TrainingSet(NamedTuple):
    """The tasks that a learner trains on: what the model sees, and where the agent acts."""

    observations: Observation
    worlds: World


def tokenize(text: str) -> list[str]:
    """Returns the case-folded words of `text`, without punctuation."""
    return re.findall(r"\w+", text.casefold())


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The words and the object names that a model knows."""

    words: tuple[str, ...]
    objects: tuple[str, ...]

    @classmethod
    def from_tasks(cls, tasks: Sequence[Task]) -> "Vocabulary":
        """Collects the words and object names of the training tasks, in alphabetical order."""
        return cls(
            words=tuple(sorted({word for task in tasks for word in tokenize(task.instruction)})),
            objects=tuple(sorted({name for task in tasks for name, _, _ in task.objects})),
        )

    def extended(self, tasks: Sequence[Task]) -> "Vocabulary":
        """Returns this vocabulary, and after it what is new in `tasks`. No id changes."""
        new = Vocabulary.from_tasks(tasks)
        return Vocabulary(
            words=tuple(dict.fromkeys(self.words + new.words)),
            objects=tuple(dict.fromkeys(self.objects + new.objects)),
        )

    @property
    def token_count(self) -> int:
        """The number of token ids, with those for padding and unknown words."""
        return FIRST_WORD + len(self.words)

    def unknown_words(self, tasks: Sequence[Task]) -> list[str]:
        """Returns the words of `tasks` that will be read as the unknown-word token."""
        return sorted(set(Vocabulary.from_tasks(tasks).words) - set(self.words))


def encode_observations(tasks: Sequence[Task], vocabulary: Vocabulary) -> Observation:
    """Returns what a model sees of `tasks`. Nothing is truncated; an unknown object is an error."""
    inside, water = _terrain_planes(tasks)
    planes = {name: index for index, name in enumerate(vocabulary.objects)}
    ids = {word: index for index, word in enumerate(vocabulary.words, start=FIRST_WORD)}
    sentences = [tokenize(task.instruction) for task in tasks]

    # Even with no objects there is one plane, since an empty array cannot be checkpointed.
    objects = np.zeros((len(tasks), max(1, len(planes)), *inside.shape[1:]), bool)
    tokens = np.full((len(tasks), max(1, *map(len, sentences))), PADDING, np.int32)
    for index, (task, words) in enumerate(zip(tasks, sentences, strict=True)):
        tokens[index, : len(words)] = [ids.get(word, UNKNOWN) for word in words]
        for name, row, column in task.objects:
            require(
                name in planes,
                f"{task.label}: the training data has no object {name!r}. "
                f"Use one of its names ({', '.join(planes)}), or train on tasks that have it.",
            )
            objects[index, planes[name], row, column] = True
    return Observation(*jax.device_put((inside, water, objects, tokens)))


def encode_worlds(tasks: Sequence[Task]) -> World:
    """Returns the worlds of `tasks`, stacked and padded as their observations are."""
    for task in tasks:
        require(
            task.goal is not None,
            f'{task.label}: "goal" is missing. Training and scoring need it: add [row, column].',
        )
    inside, water = _terrain_planes(tasks)
    goals = np.array([task.goal for task in tasks], np.int32)
    return _make_worlds(water, goals, inside)


def encode_tasks(tasks: Sequence[Task], vocabulary: Vocabulary) -> TrainingSet:
    """Returns `tasks` as a learner takes them."""
    return TrainingSet(encode_observations(tasks, vocabulary), encode_worlds(tasks))


def take(batch: Batch, indices: Int[Array, "..."]) -> Batch:
    """Indexes every array of `batch` along its first axis."""
    return jax.tree.map(lambda array: jnp.asarray(array)[indices], batch)


_make_worlds = jax.jit(jax.vmap(make_world))


def _terrain_planes(tasks: Sequence[Task]) -> tuple[np.ndarray, np.ndarray]:
    require(len(tasks) > 0, "There are no tasks. Give at least one.")
    inside = np.zeros((len(tasks), *np.max([task.shape for task in tasks], axis=0)), bool)
    water = np.zeros_like(inside)
    for index, task in enumerate(tasks):
        height, width = task.shape
        inside[index, :height, :width] = True
        water[index, :height, :width] = task.water
    return inside, water
