"""The synthetic data sets."""

import dataclasses
from typing import ClassVar

from alignment import Alignment, Corpus, simulate, simulate_forecasts
from experiments.datasets.fetching import MANIFESTS
from spatial import Task, generate_open_tasks, generate_tasks, read_tasks
from spatial.data.shapes import PAIRS, generate_shape_tasks
from spatial.data.walls import WALLS
from spatial.errors import require_choice, require_positive


@dataclasses.dataclass(frozen=True)
class Generated:
    """Synthetic maps with templated instructions.

    Attributes:
        seed: Of the maps and the instructions.
        subset: `local` instructions name a unique object, `global` ones choose among several, and
            `combined` has both.
        maps: For training. Validation and test each have a tenth as many again.
        instructions_per_map: Each is a task.
        height: The rows of a map.
        width: The columns of a map.
        walls: `none`, `rooms` or `maze`.
        any_goals: The share of instructions that are like "go to any tree".
        ordered: The share of the others that are like "go to the star and then the heart".
    """

    seed: int = 0
    subset: str = "combined"
    maps: int = 300
    instructions_per_map: int = 10
    height: int = 10
    width: int = 10
    walls: str = "none"
    any_goals: float = 0.0
    ordered: float = 0.0

    def validate(self) -> None:
        require_positive(self, "maps", "instructions_per_map", "height", "width")
        require_choice("walls", self.walls, WALLS)

    def load_tasks(self) -> dict[str, list[Task]]:
        held_out = max(1, self.maps // 10)
        tasks = generate_tasks(**vars(dataclasses.replace(self, maps=self.maps + 2 * held_out)))
        n = held_out * self.instructions_per_map
        return {"train": tasks[2 * n :], "validation": tasks[:n], "test": tasks[n : 2 * n]}


@dataclasses.dataclass(frozen=True)
class Fresh:
    """Model-written instructions in open language on synthetic maps, to score with.

    Its training tasks are the grammar's, and are other than a config's `data.synthetic`.
    """

    stem: ClassVar[str] = "fresh"

    def load_tasks(self) -> dict[str, list[Task]]:
        files = {s: MANIFESTS / f"{self.stem}_{s}.jsonl" for s in ("validation", "test")}
        held_out = {split: read_tasks(path) for split, path in files.items()}
        return {"train": generate_open_tasks(seed=2**32, count=1_000), **held_out}


class Everyday(Fresh):
    """Model-written instructions as people type them, by writers who had not seen the grammar."""

    stem = "everyday"


@dataclasses.dataclass(frozen=True)
class Shapes:
    """Synthetic tasks that name a colour and a shape. No pair is asked for in two splits.

    Attributes:
        seed: Of the tasks.
    """

    seed: int = 0

    def load_tasks(self) -> dict[str, list[Task]]:
        counts = {"train": 2_000, "validation": 300, "test": 300}
        return {split: generate_shape_tasks(self.seed, counts[split], split) for split in PAIRS}


@dataclasses.dataclass(frozen=True)
class Simulated:
    """Synthetic matches with templated commentary.

    Attributes:
        seed: Of the matches.
        games: How many there are.
        minutes: The length of each.
    """

    seed: int = 0
    games: int = 4
    minutes: int = 30

    validation: ClassVar[tuple[str, ...]] = ("1",)

    def validate(self) -> None:
        require_positive(self, "games", "minutes")

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        return simulate(self.seed, self.games, self.minutes)


@dataclasses.dataclass(frozen=True)
class Forecasts:
    """Synthetic weather notes with no clock, in paraphrases and inexact numbers.

    Attributes:
        seed: Of the notes.
    """

    seed: int = 0

    validation: ClassVar[tuple[str, ...]] = tuple(map(str, range(1, 101)))

    def load_corpus(self) -> tuple[Corpus, list[Alignment]]:
        return simulate_forecasts(self.seed)
