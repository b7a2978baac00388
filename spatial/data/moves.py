"""A move: an instruction, the blocks as they stand, and which of them goes where."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec

from spatial.data.tasks import GRASS, Cell, Task, check_instruction
from spatial.errors import InputError, require
from spatial.text.mirroring import VERTICAL, mirror_text
from spatial.text.tokens import tokenize

Point = tuple[float, float, float]

_GRID, _MOST_BLOCKS = 13, 200


@dataclasses.dataclass(frozen=True)
class Move:
    """The table spans -1 to 1. x points right, y up, and z away from the viewer.

    Attributes:
        id: Names the move in every output.
        instruction: The text, as it was written.
        blocks: `(name, x, y, z)` for each block's centre. Blank blocks are all named "block".
        source: The index of the block that moves. Needed only to train or to score.
        target: Where its centre ends. Needed only to train or to score.
        side_length: Of a block. Errors are in this unit.
        map: An id shared by the moves of one sequence.
        group: Such as `digit` or `logo`.
        step: The move's place in its sequence.
    """

    id: str | int
    instruction: str
    blocks: tuple[tuple[str, float, float, float], ...]
    source: int | None = None
    target: Point | None = None
    side_length: float = 0.1524
    map: str | int | None = None
    group: str | None = None
    step: int | None = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any], origin: str = "move") -> "Move":
        """Checks one record of a file of moves. Unknown keys are ignored."""
        try:
            move = msgspec.convert(record, cls)
            check_instruction(move.instruction)
            count, points = len(move.blocks), [move.target, *(each[1:] for each in move.blocks)]
            require(0 < count <= _MOST_BLOCKS, f"there must be 1 to {_MOST_BLOCKS} blocks.")
            require(
                move.source in (None, *range(count)), f'"source" must be from 0 to {count - 1}.'
            )
            require(move.side_length > 0, '"side_length" must be above 0.')
            for x, y, z in filter(None, points):
                require(
                    abs(x) <= 1 and abs(z) <= 1 and y >= 0,
                    f"{[x, y, z]} is off the table, which spans -1 to 1.",
                )
        except (msgspec.ValidationError, InputError) as error:
            raise InputError(f"{origin}: {error}") from None
        return move

    def as_task(self) -> Task:
        """Returns it on a 13x13 grid, with the block that moves as the agent."""
        objects = tuple((name, *_cell((x, y, z))) for name, x, y, z in self.blocks)
        agent = None if self.source is None else objects[self.source][1:]
        goal, terrain = self.target and _cell(self.target), (GRASS * _GRID,) * _GRID
        return Task(
            self.id,
            terrain,
            objects,
            self.instruction,
            goal,
            self.map,
            self.group,
            agent,
            self.step,
        )

    def mirror(self, axis: int) -> "Move | None":
        """Returns its image, if the instruction can safely be reversed along that axis."""
        names = tokenize(" ".join(block[0] for block in self.blocks))
        if (instruction := mirror_text(self.instruction, axis, names)) is None:
            return None

        def image(x: float, y: float, z: float) -> Point:
            return (x, y, -z) if axis == VERTICAL else (-x, y, z)

        blocks = tuple((name, *image(*centre)) for name, *centre in self.blocks)
        target = self.target and image(*self.target)
        return dataclasses.replace(self, instruction=instruction, blocks=blocks, target=target)


def _cell(point: Point) -> Cell:
    (x, _, z), last = point, _GRID - 1
    return last - round((z + 1) * last / 2), round((x + 1) * last / 2)
