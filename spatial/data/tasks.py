"""A task, which is an instruction on a map, and the checks on its record."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np
from jaxtyping import Bool

from spatial.errors import InputError, require
from spatial.text.tokens import tokenize

GRASS, WATER, WALL = ".", "~", "#"
LONGEST_SIDE, MOST_WORDS, MOST_CHARACTERS = 128, 1_000, 20_000

HEADINGS = ("north", "south", "west", "east")
"""In the order of `MOVES`: north is up."""

Cell = tuple[int, int]

_FORMS = {
    "terrain": 'a list of rows, such as ["..~", "..."]',
    "objects": 'a list, and each must be [name, row, column], such as ["star", 1, 2], and may end '
    'in attributes, such as {"color": "red"}',
    **dict.fromkeys(("goals", "via"), "a list of cells, such as [[0, 1], [2, 2]]"),
    **dict.fromkeys(("agent_heading", "goal_heading"), f"one of {', '.join(HEADINGS)}"),
    "step": "a whole number",
    **dict.fromkeys(("instruction", "group"), "text"),
    **dict.fromkeys(("id", "map"), "text or a whole number"),
    **dict.fromkeys(("goal", "agent"), "two whole numbers: row and column"),
}


class Attributes(dict[str, Any]):
    """An object's attributes. A task is hashable, so these are."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class _Object(NamedTuple):
    name: str
    row: int
    column: int
    attributes: dict[str, str | int | bool] | None = None


class _Objects(TypedDict):
    objects: list[_Object]


@dataclasses.dataclass(frozen=True)
class Task:
    """An instruction on a map. Rows and columns count from 0, with row 0 at the top.

    Attributes:
        id: Names the task in every output.
        terrain: A string per row, with `.` for grass, `~` for water and `#` for a wall.
        objects: `(name, row, column)` for each object, and then any attributes, as a dictionary.
            A cell may hold several.
        instruction: The text, as it was written.
        goal: The cell that the instruction means. Needed only to train or to score.
        map: An id shared by the tasks on one map.
        group: The kind of task, such as `local` or `global`. Scores are also given by group.
        agent: The cell of the object that moves.
        step: The task's place in a sequence.
        origin: Where the task was read, for error messages.
        goals: Several cells, any of which will do, in place of `goal` or beside it.
        extras: The record's other keys. They are no part of `to_record`, and so of checksums.
        via: Cells to visit in this order, before the goal.
        agent_heading: Which of `HEADINGS` the agent starts with. By default that is unknown.
        goal_heading: Which it must end with. By default any will do.
    """

    id: str | int
    terrain: tuple[str, ...]
    objects: tuple[tuple[Any, ...], ...]
    instruction: str
    goal: Cell | None = None
    map: str | int | None = None
    group: str | None = None
    agent: Cell | None = None
    step: int | None = None
    origin: str = dataclasses.field(default="", compare=False, repr=False)
    goals: tuple[Cell, ...] | None = None
    extras: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    via: tuple[Cell, ...] | None = None
    agent_heading: str | None = None
    goal_heading: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The map's height and width."""
        return len(self.terrain), len(self.terrain[0])

    @property
    def water(self) -> Bool[np.ndarray, "H W"]:
        """The terrain as a grid that is true on water."""
        return self._where(WATER)

    @property
    def walls(self) -> Bool[np.ndarray, "H W"]:
        """The terrain as a grid that is true on walls."""
        return self._where(WALL)

    @property
    def labels(self) -> tuple[tuple[str, int, int], ...]:
        """`(kind, row, column)` for each object's name, and each attribute as `color=red`."""
        return tuple(
            (kind, row, column)
            for name, row, column, *more in self.objects
            for kind in (name, *(f"{k}={v}" for each in more for k, v in each.items()))
        )

    @property
    def kinds(self) -> set[str]:
        """The names and the attributes of its objects."""
        return {kind for kind, _, _ in self.labels}

    @property
    def goal_cells(self) -> tuple[Cell, ...]:
        """`goal` and `goals` together."""
        return tuple(dict.fromkeys(filter(None, (self.goal, *(self.goals or ())))))

    def instructed(self, instruction: str) -> dict[str, Any]:
        """Returns the record of its map with a new instruction, whose goal nobody knows."""
        unknown = dict.fromkeys(("goal", "goals", "via", "goal_heading"))
        return self.to_record() | unknown | {"instruction": instruction}

    def padded(self, height: int, width: int) -> "Task":
        """Returns it with walls up to that size. To a model, padding is a wall."""
        rows = (*self.terrain, *[""] * (height - len(self.terrain)))
        return dataclasses.replace(self, terrain=tuple(row.ljust(width, WALL) for row in rows))

    def _where(self, mark: str) -> Bool[np.ndarray, "H W"]:
        codes = np.frombuffer("".join(self.terrain).encode(), np.uint8)
        return np.equal(codes, ord(mark)).reshape(self.shape)

    @property
    def label(self) -> str:
        """How a message points at this task."""
        return self.origin or f"task {self.id!r}"

    @classmethod
    def from_record(cls, record: Mapping[str, Any], origin: str = "task") -> "Task":
        """Checks one record of a task file and returns its task. Unknown keys become `extras`."""
        try:
            require(isinstance(record, Mapping), "not a JSON object. Write one {...} per line.")
            given = {key: record[key] for key in _FORMS if record.get(key) is not None}
            for key in ("terrain", "objects", "instruction"):
                require(
                    key in given,
                    f'"{key}" is missing. A task needs "terrain", "objects" and "instruction".',
                )
            objects = tuple(map(_plain, msgspec.convert(given, _Objects)["objects"]))
            given |= {key: _heading(key, given[key]) for key in given if key.endswith("heading")}
            task = msgspec.convert({"id": 0, "origin": origin} | given | {"objects": ()}, cls)
            task = dataclasses.replace(task, objects=objects)
            _check_terrain(task.terrain)
            _check_cells(task)
            check_instruction(task.instruction)
        except msgspec.ValidationError as error:
            key = re.findall(r"`\$\.(\w+)", str(error))[-1]
            raise InputError(f'{origin}: "{key}" must be {_FORMS[key]} ({error}).') from None
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        extras = {key: value for key, value in record.items() if key not in _FORMS}
        return dataclasses.replace(task, extras=extras)

    def to_record(self) -> dict[str, Any]:
        """Returns the task as a record of a task file, without the keys that it lacks."""
        return {k: v for k, v in vars(self).items() if v is not None and k in _FORMS}


def format_terrain(water: np.ndarray, walls: np.ndarray | bool = False) -> tuple[str, ...]:
    """Returns the `terrain` of a task, from grids that are true on water and on walls."""
    return tuple(map("".join, np.where(walls, WALL, np.where(water, WATER, GRASS))))


def _plain(placed: _Object) -> tuple[Any, ...]:
    """An accent may be stored apart from its letter, or with it."""

    def composed(value: Any) -> Any:
        return unicodedata.normalize("NFC", value) if isinstance(value, str) else value

    attributes = Attributes(
        {composed(k): composed(v) for k, v in (placed.attributes or {}).items()}
    )
    return composed(placed.name), placed.row, placed.column, *[attributes] * bool(attributes)


def _heading(key: str, value: Any) -> str:
    heading = str(value).strip().casefold()
    require(heading in HEADINGS, f'"{key}" is {value!r}. It must be {_FORMS[key]}.')
    return heading


def _check_terrain(rows: tuple[str, ...]) -> None:
    require(bool(rows and rows[0]), f'"terrain" must be {_FORMS["terrain"]}.')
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
        if strange := row.strip(GRASS + WATER + WALL):
            raise InputError(
                f"terrain row {index} has {strange[0]!r}. Use . for grass, ~ for water, # for wall."
            )


def _check_cells(task: Task) -> None:
    objects = [(f"the object {name!r}", (row, column)) for name, row, column, *_ in task.objects]
    walked = [("the goal", cell) for cell in task.goal_cells]
    walked += [('a cell of "via"', cell) for cell in task.via or ()]
    walked += [("the agent", task.agent)] if task.agent else []
    height, width = task.shape
    for what, (row, column) in objects + walked:
        if not (0 <= row < height and 0 <= column < width):
            raise InputError(
                f"{what} is at [{row}, {column}], outside the {height}x{width} map. "
                "Rows and columns count from 0."
            )
    for what, (row, column) in walked:
        is_open = task.terrain[row][column] != WALL
        require(is_open, f"{what} is at [{row}, {column}], on a wall. Move it, or open that cell.")
    require(task.goals != (), '"goals" is empty. List one cell or more, or leave it out.')
    require(any(row.strip(WALL) for row in task.terrain), "the map is all walls. Open a cell.")


def check_instruction(text: str) -> None:
    """Raises `InputError` on text with no words, or with too many."""
    words = len(tokenize(text))
    require(words > 0, f'"instruction" is {text!r}. It must be text with at least one word.')
    require(
        len(text) <= MOST_CHARACTERS and words <= MOST_WORDS,
        f'"instruction" is over the limit of {MOST_WORDS} words or {MOST_CHARACTERS} characters. '
        "Shorten it.",
    )
