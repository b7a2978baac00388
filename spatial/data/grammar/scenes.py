"""Random maps as sets of cells, and the geometry that descriptions of them need."""

import itertools
import math
import random
from collections.abc import Collection, Iterable

from spatial.data.layouts import REPEATABLE, UNIQUE
from spatial.data.tasks import GRASS, WATER, Cell
from spatial.envs.world import MOVES

UP, DOWN, LEFT, RIGHT = MOVES


class RandomMap:
    """A map with puddles, whose objects often stand close together and sometimes in water."""

    def __init__(self, draws: random.Random) -> None:
        height, width = (10, 10) if draws.random() < 0.8 else draws.choices(range(6, 11), k=2)
        self.shape = height, width
        self.cells = list(itertools.product(range(height), range(width)))
        centres = draws.sample(self.cells, draws.randint(1, len(self.cells) // 20))
        reach = {centre: draws.choice([1, 1.5, 1.5, 2]) for centre in centres}
        self.water = {cell for cell in self.cells if any(touches(cell, *c) for c in reach.items())}
        self.water.update(centres)

        names = [name for name in UNIQUE if draws.random() < 0.9]
        names += [
            name for name in REPEATABLE for _ in range(draws.choice([1, 2, 2, 2, 3, 3, 4, 5]))
        ]
        draws.shuffle(names)
        self.names: dict[Cell, str] = {}
        clustering = draws.uniform(0, 0.6)
        while names:
            cell = draws.choice(self.cells)
            if self.names and draws.random() < clustering:
                cell = shift(
                    draws.choice([*self.names]), draws.choice(MOVES), draws.choice([1, 1, 2])
                )
            if self.holds(cell) and cell not in self.names:
                self.names[cell] = names.pop()

    @property
    def terrain(self) -> tuple[str, ...]:
        marks = "".join(WATER if cell in self.water else GRASS for cell in self.cells)
        return tuple(marks[i : i + self.shape[1]] for i in range(0, len(marks), self.shape[1]))

    def holds(self, cell: Cell) -> bool:
        """Returns whether `cell` is on the map."""
        return 0 <= cell[0] < self.shape[0] and 0 <= cell[1] < self.shape[1]

    def copies(self, cell: Cell) -> list[Cell]:
        """Returns the cells of all objects of the kind at `cell`."""
        return [other for other, name in self.names.items() if name == self.names[cell]]

    def from_edge(self, cell: Cell, side: Cell) -> int:
        """Returns how many lines lie between `cell` and that side of the map."""
        axis = axis_of(side)
        return cell[axis] if side[axis] < 0 else self.shape[axis] - 1 - cell[axis]

    def corner(self, vertical: Cell, horizontal: Cell) -> Cell:
        """Returns the cell where those two sides meet."""
        return self.from_edge((0, 0), vertical), self.from_edge((0, 0), horizontal)


def axis_of(direction: Cell) -> int:
    """Returns 0 for up and down, and 1 for left and right."""
    return abs(direction[1])


def opposite(direction: Cell) -> Cell:
    """Returns the reverse direction."""
    return -direction[0], -direction[1]


def shift(cell: Cell, direction: Cell, count: int = 1) -> Cell:
    """Returns the cell `count` steps along."""
    return cell[0] + count * direction[0], cell[1] + count * direction[1]


def legs(start: Cell, end: Cell) -> list[tuple[Cell, int]]:
    """Returns the direction and the length of the way from `start` to `end`, on each axis."""
    down, across = end[0] - start[0], end[1] - start[1]
    both = [(DOWN if down > 0 else UP, abs(down)), (RIGHT if across > 0 else LEFT, abs(across))]
    return [leg for leg in both if leg[1]]


def touches(a: Cell, b: Cell, within: float = 1) -> bool:
    """Returns whether two cells share a side or, `within` 1.5, a corner."""
    return 0 < math.dist(a, b) <= within


def extreme(
    cells: Collection[Cell], targets: Iterable[tuple[float, float]], sign: int
) -> Cell | None:
    """Returns the one cell nearest to `targets`, or farthest if `sign` is -1, by either metric."""
    targets, winners = list(targets), set()
    for metric in (math.dist, lambda a, b: abs(a[0] - b[0]) + abs(a[1] - b[1])):
        scores = {cell: sign * min(metric(cell, each) for each in targets) for cell in cells}
        best = min(scores.values())
        winners |= {cell for cell, score in scores.items() if score == best}
    return winners.pop() if len(winners) == 1 else None
