"""A task, which is an instruction on a map, and the checks on its record."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool

from spatial.errors import InputError, require

GRASS, WATER = ".", "~"
LONGEST_SIDE, MOST_WORDS, MOST_CHARACTERS = 128, 1_000, 20_000

Cell = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Task:
    """An instruction on a map. Rows and columns count from 0, with row 0 at the top.

    Attributes:
        id: Names the task in every output.
        terrain: A string per row, with `.` for grass and `~` for water.
        objects: `(name, row, column)` for each object. A cell may hold several.
        instruction: The text, as it was written.
        goal: The cell that the instruction means. Needed only to train or to score.
        map: An id shared by the tasks on one map.
        group: The kind of task, such as `local` or `global`. Scores are also given by group.
        agent: The cell of the object that moves.
        step: The task's place in a sequence.
        origin: Where the task was read, for error messages.
    """

    id: str | int
    terrain: tuple[str, ...]
    objects: tuple[tuple[str, int, int], ...]
    instruction: str
    goal: Cell | None = None
    map: str | int | None = None
    group: str | None = None
    agent: Cell | None = None
    step: int | None = None
    origin: str = dataclasses.field(default="", compare=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The map's height and width."""
        return len(self.terrain), len(self.terrain[0])

    @property
    def water(self) -> Bool[np.ndarray, "H W"]:
        """The terrain as a grid that is true on water."""
        return np.equal(
            np.frombuffer("".join(self.terrain).encode(), np.uint8), ord(WATER)
        ).reshape(self.shape)

    @property
    def label(self) -> str:
        """How a message points at this task."""
        return self.origin or f"task {self.id!r}"

    @classmethod
    def from_record(cls, record: Mapping[str, Any], origin: str = "task") -> "Task":
        """Checks one record of a task file and returns its task. Unknown keys are ignored."""
        try:
            require(isinstance(record, Mapping), "not a JSON object. Write one {...} per line.")
            for key in ("terrain", "objects", "instruction"):
                require(
                    record.get(key) is not None,
                    f'"{key}" is missing. A task needs "terrain", "objects" and "instruction".',
                )
            terrain = _terrain(record["terrain"])
            return cls(
                id=_optional(record, "id", str, int) if record.get("id") is not None else 0,
                terrain=terrain,
                objects=_objects(record["objects"], terrain),
                instruction=_instruction(record["instruction"]),
                goal=_optional_cell(record, "goal", terrain),
                map=_optional(record, "map", str, int),
                group=_optional(record, "group", str),
                agent=_optional_cell(record, "agent", terrain),
                step=_optional(record, "step", int),
                origin=origin,
            )
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None

    def to_record(self) -> dict[str, Any]:
        """Returns the task as a record of a task file, without the keys that it lacks."""
        return {k: v for k, v in vars(self).items() if v is not None and k != "origin"}


def format_terrain(water: Iterable[Iterable[bool]]) -> tuple[str, ...]:
    """Returns the `terrain` of a task, from a grid that is true on water."""
    return tuple("".join(WATER if wet else GRASS for wet in row) for row in water)


def _terrain(rows: Any) -> tuple[str, ...]:
    require(
        isinstance(rows, list | tuple) and bool(rows) and all(r and type(r) is str for r in rows),
        '"terrain" must be a list of rows, such as ["..~", "..."].',
    )
    require(
        max(len(rows), len(rows[0])) <= LONGEST_SIDE,
        f"the map is {len(rows)}x{len(rows[0])}, and the limit is {LONGEST_SIDE} a side. Crop it.",
    )
    for index, row in enumerate(rows):
        require(
            len(row) == len(rows[0]),
            f"terrain row {index} has {len(row)} cells and row 0 has {len(rows[0])}. "
            "Make the rows equally long.",
        )
        if strange := row.strip(GRASS + WATER):
            raise InputError(
                f"terrain row {index} has {strange[0]!r}. Use '.' for grass and '~' for water."
            )
    return tuple(rows)


def _objects(entries: Any, terrain: tuple[str, ...]) -> tuple[tuple[str, int, int], ...]:
    require(
        isinstance(entries, list | tuple), '"objects" must be a list, such as [["star", 1, 2]].'
    )
    for entry in entries:
        require(
            isinstance(entry, list | tuple) and len(entry) == 3 and isinstance(entry[0], str),
            f'the object {entry!r} must be [name, row, column], such as ["star", 1, 2].',
        )
    return tuple(
        (unicodedata.normalize("NFC", name), *_cell(cell, f"the object {name!r}", terrain))
        for name, *cell in entries
    )


def _instruction(text: Any) -> str:
    require(
        isinstance(text, str) and re.search(r"\w", text) is not None,
        f'"instruction" is {text!r}. It must be text with at least one word.',
    )
    require(
        len(text) <= MOST_CHARACTERS and len(re.findall(r"\w+", text)) <= MOST_WORDS,
        f'"instruction" is over the limit of {MOST_WORDS} words or {MOST_CHARACTERS} characters. '
        "Shorten it.",
    )
    return str(text)


def _cell(cell: Any, what: str, terrain: tuple[str, ...]) -> Cell:
    require(
        isinstance(cell, list | tuple) and len(cell) == 2 and all(type(x) is int for x in cell),
        f"{what} is at {cell!r}. A cell is two whole numbers: row and column.",
    )
    (row, column), height, width = cell, len(terrain), len(terrain[0])
    require(
        0 <= row < height and 0 <= column < width,
        f"{what} is at [{row}, {column}], outside the {height}x{width} map. "
        "Rows and columns count from 0.",
    )
    return row, column


def _optional_cell(record: Mapping[str, Any], key: str, terrain: tuple[str, ...]) -> Cell | None:
    return None if record.get(key) is None else _cell(record[key], f"the {key}", terrain)


def _optional(record: Mapping[str, Any], key: str, *types: type) -> Any:
    value = record.get(key)
    wanted = " or ".join({str: "text", int: "a whole number"}[kind] for kind in types)
    require(value is None or type(value) in types, f'"{key}" is {value!r}. It must be {wanted}.')
    return value
