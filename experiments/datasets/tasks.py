"""The `data` section of a spatial config, and the tasks that it stands for."""

import abc
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from ml_collections import ConfigDict

from experiments.datasets.blocks import BlankBlocks, Blocks
from experiments.datasets.generated import Everyday, Fresh, Generated, Shapes
from experiments.datasets.puddleworld import PuddleWorld
from experiments.datasets.sail import MandarinSail, Sail
from experiments.errors import UsageError
from experiments.registry import Kind, build, defaults_of
from spatial import Task, format_tasks, generate_open_tasks, read_tasks
from spatial.data.encoding import require_room
from spatial.data.mirrors import mirror_task, with_mirrors
from spatial.errors import require, require_choice

SPLITS = ("train", "validation", "test")

Splits = dict[str, list[Task]]


class SpatialDataset(Protocol):
    """A frozen dataclass of settings. A `seed` or a `subset` is shared with `TaskSource`."""

    @abc.abstractmethod
    def load_tasks(self) -> Mapping[str, Sequence[Task]]:
        """Returns the `train` tasks, and any for `validation` and `test`.

        A `load_paragraphs` of the same form gives whole routes, which are only scored.
        """


DATASET: Kind[SpatialDataset] = Kind(
    "data.name",
    SpatialDataset,
    {
        "generated": Generated,
        "puddleworld": PuddleWorld,
        "blocks": Blocks,
        "blocks_blank": BlankBlocks,
        "fresh": Fresh,
        "everyday": Everyday,
        "shapes": Shapes,
        "sail": Sail,
        "sail_mandarin": MandarinSail,
    },
    default="generated",
)


@dataclasses.dataclass(frozen=True)
class TaskSource:
    """Where a run's tasks come from.

    Attributes:
        dataset: It is not read when `train` is given.
        subset: `local` or `global` keeps the tasks of that group, and `combined` keeps all.
        hold_out: If false, the validation tasks are trained on too, as for a final figure.
        limit: If above 0, only this many training tasks are kept, drawn at random.
        train: A task file to train on, in place of the data set.
        validation: A task file, in place of the data set's split.
        test: A task file, in place of the data set's split.
        encoding: Of those files. By default it is detected.
        seed: Of that draw and of the synthetic tasks, which the run's own seed leaves alone.
        mirror: Whether the training tasks' mirror images are trained on too.
        synthetic: How many of `generate_open_tasks` are trained on too.
    """

    dataset: SpatialDataset
    subset: str = "combined"
    hold_out: bool = True
    limit: int = 0
    train: str = ""
    validation: str = ""
    test: str = ""
    encoding: str = ""
    seed: int = 0
    mirror: bool = False
    synthetic: int = 0

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the section's fields. Stored configs have the generator's, whatever they name."""
        own, generator = defaults_of(cls, "data"), defaults_of(Generated, "data")
        return own | generator | DATASET.defaults(given, reserved=own.keys() - generator.keys())

    @classmethod
    def from_config(cls, config: ConfigDict) -> "TaskSource":
        """Checks the settings, and reads nothing."""
        return build(cls, config, "data", dataset=DATASET.build(config))

    def validate(self) -> None:
        require_choice("subset", self.subset, ("local", "global", "combined"))
        require(self.limit >= 0, f"limit is {self.limit}. It must be 0, for all tasks, or more.")
        require(self.synthetic >= 0, f"synthetic is {self.synthetic}. It must be 0 or more.")
        require(0 <= self.seed < 2**32, f"seed is {self.seed}. It must be from 0 to {2**32 - 1}.")

    def load(self) -> Splits:
        """Returns the tasks of each split. Only `train` is sure to have any."""
        loaded = {} if self.train else self.dataset.load_tasks()
        for name in loaded:
            require_choice(f"A split of {type(self.dataset).__name__}", name, SPLITS)
        splits = {name: [*map(_checked, loaded.get(name, ()))] for name in SPLITS}
        files = {name: path for name in SPLITS if (path := getattr(self, name))}
        splits |= {name: read_tasks(path, self.encoding) for name, path in files.items()}
        if self.subset != "combined":
            splits = {name: self._in_subset(name, tasks) for name, tasks in splits.items()}
        if not self.hold_out:
            splits |= {"train": splits["train"] + splits["validation"], "validation": []}
        if 0 < self.limit < len(splits["train"]):
            kept = np.random.default_rng(self.seed).permutation(len(splits["train"]))[: self.limit]
            splits["train"] = [splits["train"][index] for index in sorted(kept)]
        return splits

    def load_paragraphs(self, split: str) -> Sequence[Task]:
        """Returns the whole routes of a split, if it is the data set's own and that has any."""
        load: Any = getattr(self.dataset, "load_paragraphs", dict)
        is_own = split in SPLITS and (self.hold_out or split == "test")
        return load().get(split, ()) if is_own and not (self.train or getattr(self, split)) else ()

    def augment(self, train: list[Task]) -> list[Task]:
        """Returns the training tasks with those that are made from them, or made up."""
        require_room(self.synthetic, 10, 10)
        mirrored = with_mirrors(train, mirror_task) if self.mirror else train
        return mirrored + generate_open_tasks(self.seed, self.synthetic)

    def _in_subset(self, split: str, tasks: list[Task]) -> list[Task]:
        kept = [task for task in tasks if task.group == self.subset]
        if tasks and not kept:
            raise UsageError(
                f"No task in {getattr(self, split) or type(self.dataset).__name__} has "
                f'"group": "{self.subset}". Set data.subset=combined to use every task.'
            )
        return kept


def checksum(tasks: Sequence[Task]) -> str:
    """Returns the SHA-256 of `tasks` as a task file, whatever they were read from."""
    return hashlib.sha256(format_tasks(tasks).encode()).hexdigest()


def _checked(task: Task) -> Task:
    """A task that was made in code has not been through a reader's checks."""
    return task if task.origin else Task.from_record(task.to_record(), task.label)
