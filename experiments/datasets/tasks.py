"""The `data` section of a spatial config, and the tasks that it stands for."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from experiments.datasets import blocks, puddleworld
from experiments.errors import UsageError
from spatial import Task, format_tasks, generate_tasks, read_tasks
from spatial.errors import require, require_choice, require_positive

SPLITS = ("train", "validation", "test")

Splits = dict[str, list[Task]]


@dataclasses.dataclass(frozen=True)
class TaskSource:
    """Where a run's tasks come from.

    Attributes:
        name: The data set. It is not read when `train` is given.
        subset: `local` or `global` keeps the tasks of that group, and `combined` keeps all.
        hold_out: If false, the validation tasks are trained on too, as for a final figure.
        limit: If above 0, only this many training tasks are kept, drawn at random.
        train: A task file to train on, in place of the data set.
        validation: A task file, in place of the data set's split.
        test: A task file, in place of the data set's split.
        seed: Of the generated data and of that draw, which the run's own seed leaves alone.
        maps: Generated training maps. Validation and test each have a tenth as many again.
        instructions_per_map: Of the generated data.
        height: Of a generated map.
        width: Of a generated map.
    """

    name: str = "generated"
    subset: str = "combined"
    hold_out: bool = True
    limit: int = 0
    train: str = ""
    validation: str = ""
    test: str = ""
    seed: int = 0
    maps: int = 300
    instructions_per_map: int = 10
    height: int = 10
    width: int = 10

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""
        require_choice("name", self.name, _LOADERS)
        require_choice("subset", self.subset, ("local", "global", "combined"))
        require_positive(self, "maps", "instructions_per_map", "height", "width")
        require(self.limit >= 0, f"limit is {self.limit}. It must be 0, for all tasks, or more.")
        require(0 <= self.seed < 2**32, f"seed is {self.seed}. It must be from 0 to {2**32 - 1}.")

    def load(self) -> Splits:
        """Returns the tasks of each split. Only `train` is sure to have any."""
        splits = {name: [] for name in SPLITS} if self.train else _LOADERS[self.name](self)
        splits |= {name: read_tasks(path) for name in SPLITS if (path := getattr(self, name))}
        if self.subset != "combined":
            splits = {name: self._in_subset(name, tasks) for name, tasks in splits.items()}
        if not self.hold_out:
            splits |= {"train": splits["train"] + splits["validation"], "validation": []}
        if 0 < self.limit < len(splits["train"]):
            kept = np.random.default_rng(self.seed).permutation(len(splits["train"]))[: self.limit]
            splits["train"] = [splits["train"][index] for index in sorted(kept)]
        return splits

    def _in_subset(self, split: str, tasks: list[Task]) -> list[Task]:
        kept = [task for task in tasks if task.group == self.subset]
        if tasks and not kept:
            raise UsageError(
                f'No task in {getattr(self, split) or self.name} has "group": "{self.subset}". '
                "Set data.subset=combined to use every task."
            )
        return kept


def checksum(tasks: Sequence[Task]) -> str:
    """Returns the SHA-256 of `tasks` as a task file, whatever they were read from."""
    return hashlib.sha256(format_tasks(tasks).encode()).hexdigest()


def _generate(source: TaskSource) -> Splits:
    held_out_maps = max(1, source.maps // 10)
    tasks = generate_tasks(
        source.seed,
        source.maps + 2 * held_out_maps,
        subset=source.subset,
        instructions_per_map=source.instructions_per_map,
        height=source.height,
        width=source.width,
    )
    count = held_out_maps * source.instructions_per_map
    return {
        "train": tasks[2 * count :],
        "validation": tasks[:count],
        "test": tasks[count : 2 * count],
    }


_LOADERS: dict[str, Callable[[TaskSource], Splits]] = {
    "generated": _generate,
    "puddleworld": lambda _: puddleworld.load(),
    "blocks": lambda _: blocks.load(),
}
