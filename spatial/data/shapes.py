"""Synthetic tasks that name an object by its colour and its shape, to test unseen pairs."""

import itertools
import random

from spatial.data.tasks import GRASS, Attributes, Task

_COLORS = ("red", "green", "blue", "yellow", "purple")
_SHAPES = ("circle", "square", "triangle", "star", "heart")
_SIDE, _OBJECTS = 8, 8


def _diagonals(*offsets: int) -> list[tuple[str, str]]:
    return [pair for at in offsets for pair in zip(_COLORS, _SHAPES[at:] + _SHAPES, strict=False)]


PAIRS = {"train": _diagonals(2, 3, 4), "validation": _diagonals(1), "test": _diagonals(0)}
"""What each split asks for. A training map holds no pair of another split."""


def generate_shape_tasks(seed: int, count: int, split: str) -> list[Task]:
    """Returns tasks whose goal shares its colour with another object, and its shape with one."""
    draws, tasks = random.Random(f"{seed}-{split}"), []
    for number in range(count):
        color, shape = asked = draws.choice(PAIRS[split])
        others = [pair for pair in PAIRS["train"] if pair != asked]
        alike = [draws.choice([p for p in others if p[side] == asked[side]]) for side in (0, 1)]
        rest = draws.sample([pair for pair in others if pair not in alike], _OBJECTS - 3)
        cells = draws.sample([*itertools.product(range(_SIDE), range(_SIDE))], _OBJECTS)
        placed = zip([asked, *alike, *rest], cells, strict=True)
        objects = [(name, *cell, Attributes(color=own)) for (own, name), cell in placed]
        objects.sort(key=lambda each: each[1:3])
        text = draws.choice(["go to the {0} {1}", "find the {0} {1}", "reach the {1} that is {0}"])
        name, terrain = f"shapes-{split}-{number}", (GRASS * _SIDE,) * _SIDE
        tasks.append(Task(name, terrain, tuple(objects), text.format(color, shape), cells[0], name))
    return tasks
