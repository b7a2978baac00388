"""A data set: synthetic tasks of one step from an object."""

import dataclasses
import random

import experiments
import spatial

STEPS = dict(zip(("north", "south", "west", "east"), spatial.MOVES, strict=True))


@dataclasses.dataclass(frozen=True)
class Compass(experiments.SpatialDataset):
    """Two objects on grass, and an instruction such as "north of the well"."""

    size: int = 6
    count: int = 400
    seed: int = 0

    def load_tasks(self) -> dict[str, list[spatial.Task]]:
        counts = {"train": self.count, "validation": self.count // 8, "test": self.count // 8}
        return {name: [self._task(f"{name}-{i}") for i in range(n)] for name, n in counts.items()}

    def _task(self, name: str) -> spatial.Task:
        draws, inner = random.Random(f"{self.seed}/{name}"), range(1, self.size - 1)
        objects = tuple((kind, *draws.choices(inner, k=2)) for kind in ("well", "gate"))
        kind, row, column = draws.choice(objects)
        word, (down, across) = draws.choice([*STEPS.items()])
        terrain, goal = ("." * self.size,) * self.size, (row + down, column + across)
        return spatial.Task(name, terrain, objects, f"{word} of the {kind}", goal)
