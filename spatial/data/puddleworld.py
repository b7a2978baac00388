"""Reads the Puddle World of Janner, Narasimhan and Barzilay: maps with crowd workers' instructions.

The release is a folder of pickles: `SUBSET.p` has a subset's instructions, and `SUBSET/N.p` its
map number N, with the value map of every goal on it.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spatial.data.archives import load_arrays, members
from spatial.data.tasks import Task, format_terrain
from spatial.errors import InputError, require

SUBSETS = ("local", "global")

_WATER = 1
_NAMES = "star circle triangle heart spade diamond rock tree house horse".split()
_OBJECTS = dict(enumerate(_NAMES, start=2))
_TEST_MAPS = {
    "local": {18, *range(20, 28), 30, 35, 40, 45, 46, 47, 49, 50, 53},
    "global": {*range(20, 40), *range(60, 70), *range(110, 120)},
}
_MEMBER = re.compile(r"(?:^|/)(local|global)(?:/(\d+))?\.p$")


def read_puddleworld(source: str | os.PathLike[str]) -> dict[str, list[Task]]:
    """Returns the `train`, `validation` and `test` tasks of a folder, zip or tar.

    Only instructions whose writer found the goal again are kept. The paper's training set is
    `train` plus `validation`, the maps whose number is divisible by 7. A task's `group` is its
    subset.
    """
    instructions, maps = {}, {}
    for subset, number, name, contents in _pickles(Path(source)):
        with _expecting_release(name):
            if number is None:
                instructions[subset] = _verified(load_arrays(contents, name))
            else:
                maps[subset, number] = _layout(load_arrays(contents, name)["map"])

    splits: dict[str, list[Task]] = {"train": [], "validation": [], "test": []}
    remedy = "Give the whole of the release's data folder."
    for subset in SUBSETS:
        require(subset in instructions, f"{source} has no {subset}.p. {remedy}")
        for (number, index), (text, goal) in sorted(instructions[subset].items()):
            require((subset, number) in maps, f"{source} has no {subset}/{number}.p. {remedy}")
            record = maps[subset, number] | {
                "id": f"{subset}-{number}-{index}",
                "instruction": text,
                "goal": goal,
                "map": f"{subset}-{number}",
                "group": subset,
            }
            origin = f"{source}, {subset}.p, entry {number, index}"
            splits[_split(subset, number)].append(Task.from_record(record, origin))
    return splits


def _split(subset: str, number: int) -> str:
    if number in _TEST_MAPS[subset]:
        return "test"
    return "validation" if number % 7 == 0 else "train"


def _pickles(source: Path) -> Iterator[tuple[str, int | None, str, bytes]]:
    """Yields each pickle's subset, map number if it is a map, name and contents."""
    seen: dict[tuple[str | None, ...], int] = {}
    for path, contents in members(source, ".p"):
        if match := _MEMBER.search(path):
            require(
                seen.setdefault(match.groups(), hash(contents)) == hash(contents),
                f"{source} holds two different versions of {match[0].lstrip('/')}. Keep one.",
            )
            number = None if match[2] is None else int(match[2])
            yield match[1], number, f"{source}: {path}", contents


def _verified(
    rows: dict[tuple[int, int], list[Any]],
) -> dict[tuple[int, int], tuple[str, list[int]]]:
    """Keeps the text and goal of the rows `[image, text, goal, writer's goal, "correct"]`."""
    return {
        (int(number), int(index)): (row[1], [int(x) for x in row[2]])
        for (number, index), row in rows.items()
        if len(row) == 5 and row[4] == "correct"
    }


def _layout(cells: np.ndarray) -> dict[str, Any]:
    return {
        "terrain": format_terrain(cells == _WATER),
        "objects": [(_OBJECTS[cells[r, c]], r, c) for r, c in np.argwhere(cells > _WATER).tolist()],
    }


@contextlib.contextmanager
def _expecting_release(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not laid out as Puddle World's files are ({error!r}). Download it again."
        ) from None
