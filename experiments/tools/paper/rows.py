"""Finds finished runs, scores them, and groups their seeds into the rows of tables."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from tqdm import tqdm

from experiments.config import FREE_FIELDS, differences
from experiments.datasets.tasks import DATASET, TaskSource
from experiments.errors import UsageError
from experiments.formatting import format_value
from experiments.registry import fingerprint
from experiments.runs.folder import Run
from experiments.systems.spatial.analysis import restore
from experiments.systems.spatial.components import build_env
from experiments.systems.spatial.system import SpatialSystem
from experiments.tools.paper.cells import UNBOUNDED, finished_runs
from experiments.tools.paper.scores import Scores
from spatial import Agent, GridWorld, Task
from spatial.models import MODELS

_LOG = logging.getLogger(__name__)
_DATA_SETS = ("puddleworld", "blocks")
_SUBSETS = ("local", "global", "combined")
_INCIDENTAL = ("seed", "data.seed", *FREE_FIELDS)


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """The runs of one setting, by seed, and the tasks to score them on.

    Attributes:
        earlier: The rows of the same `place` that were found before it. The first is the main one.
    """

    runs: Sequence[Run]
    tasks: Sequence[Task]
    earlier: Sequence["Row"]

    @property
    def config(self) -> ConfigDict:
        return self.runs[0].config

    @property
    def place(self) -> dict[str, Any]:
        """Where it belongs in the tables."""
        return _place(self.config)

    @property
    def name(self) -> str:
        """Its model, and how it differs from the main row of its place, as Markdown."""
        changes = f" with {self.changes(self.earlier[0])}" if self.earlier else ""
        return f"`{self.place['model']}`{changes}"

    @property
    def base(self) -> "Row | None":
        """The earlier row from which it differs least, which is what it is an ablation of."""
        return min(self.earlier, key=lambda row: len(self._changes(row)), default=None)

    def changes(self, other: "Row") -> str:
        """Returns the fields in which it differs from `other`, as Markdown."""
        return ", ".join(f"`{k}={format_value(v)}`" for k, v in self._changes(other).items())

    def _changes(self, other: "Row") -> dict[str, Any]:
        changed = differences(other.config, self.config).items()
        return {name: ours for name, (_, ours) in changed if name not in _INCIDENTAL}

    @functools.cached_property
    def size(self) -> int:
        """The number of tasks that it trained on."""
        return len(TaskSource.from_config(self.config).load()["train"])

    def episodes(self, epochs: int | None = None) -> int:
        """Returns how many episodes a run had played after so many epochs, or at its end."""
        train = self.config.train
        played = (train.epochs if epochs is None else epochs) * train.get("episodes_per_epoch", 0)
        played += train.get("warmup_episodes", 0)
        return min(played, self.size) if self.place["once"] else played

    @functools.cached_property
    def agents(self) -> list[Agent]:
        return [restore(run.load()) for run in self.runs]

    @functools.cached_property
    def scores(self) -> dict[str, Scores]:
        """Each metric, on its `tasks`."""
        return self.score(self.tasks)

    def score(self, tasks: Sequence[Task]) -> dict[str, Scores]:
        """Returns each metric, on other tasks."""
        each, bounds = [agent.score(tasks) for agent in self.agents], SpatialSystem.bounds
        return {
            name: Scores(
                np.array([s[name] for s in each], float), tasks, bounds.get(name, UNBOUNDED)
            )
            for name in each[0]
        }


def collect(folder: epath.Path, split: str) -> list[Row]:
    """Returns the rows of all the finished runs on published data under `folder`."""
    settings: dict[str, dict[int, Run]] = {}
    for run in filter(_counts, finished_runs(folder, "spatial")):
        seeds = settings.setdefault(fingerprint(run.config, _INCIDENTAL), {})
        if (first := seeds.setdefault(run.config.seed, run)) is not run:
            _LOG.warning("Leaving out %s, which repeats %s.", run.folder, first.folder)

    rows: list[Row] = []
    for seeds in settings.values():
        runs = [seeds[seed] for seed in sorted(seeds)]
        earlier = [row for row in rows if row.place == _place(runs[0].config)]
        rows.append(Row(runs, _tasks(runs[0].config.data, split), earlier))
    for row in tqdm(rows, desc="scoring", unit="row", delay=3):
        _ = row.scores
    return sorted(rows, key=_order)


def select(rows: Sequence[Row], variants: bool = False, **place: Any) -> list[Row]:
    """Returns the rows at this place, where `None` stands for any value.

    Unless it says otherwise, they trained on all their tasks, with no slips and no budget.
    """
    wanted = {"limit": 0, "slip": 0, "once": False} | place
    return [
        row
        for row in rows
        if all(value in (None, row.place[name]) for name, value in wanted.items())
        and (variants or not row.earlier)
    ]


def _counts(run: Run) -> bool:
    config = run.config
    if config.data.name not in _DATA_SETS:
        return False
    if config.model.name not in MODELS:
        _LOG.warning("Leaving out %s, whose model the paper has no row for.", run.folder)
        return False
    if build_env(config) != GridWorld(slip=config.env.get("slip", 0.0)):
        _LOG.warning("Leaving out %s, whose world is not the paper's.", run.folder)
        return False
    if config.data.train or config.data.validation or config.data.test:
        _LOG.warning("Leaving out %s, which has task files of its own.", run.folder)
        return False
    return True


def _place(config: ConfigDict) -> dict[str, Any]:
    return {
        "data": config.data.name,
        "method": config.train.method,
        "subset": config.data.subset,
        "model": config.model.name,
        "limit": config.data.limit,
        "slip": config.env.get("slip", 0.0),
        "once": not config.train.get("retry", True),
    }


def _order(row: Row) -> tuple[Any, ...]:
    place = row.place
    subset, model = _SUBSETS.index(place["subset"]), list(MODELS).index(place["model"])
    return place["once"], place["method"], subset, model, place["limit"], place["slip"]


def _tasks(data: ConfigDict, split: str) -> Sequence[Task]:
    if split == "validation" and not data.hold_out:
        raise UsageError("Some runs trained on the validation tasks too. Use --split=test.")
    return published_tasks(data.name, data.subset)[split]


@functools.cache
def published_tasks(name: str, subset: str = "combined") -> dict[str, list[Task]]:
    """Returns the splits of a published data set, which are read once."""
    return TaskSource(DATASET.find(name)(), subset).load()
