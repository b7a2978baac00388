"""Finds finished runs, scores them, and groups their seeds into the rows of tables."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict
from tqdm import tqdm

from experiments.config import FREE_FIELDS, differences
from experiments.datasets.tasks import DATASET, TaskSource
from experiments.errors import UsageError
from experiments.registry import fingerprint
from experiments.reports.tables import format_value
from experiments.runs.folder import Run, is_run
from experiments.systems.spatial.analysis import restore
from experiments.systems.spatial.components import build_env
from spatial import Agent, GridWorld, Task
from spatial.models import MODELS

_LOG = logging.getLogger(__name__)
_DATA_SETS = ("puddleworld", "blocks")
_SUBSETS = ("local", "global", "combined")
_INCIDENTAL = ("seed", "data.seed", *FREE_FIELDS)


@dataclasses.dataclass(frozen=True)
class Row:
    """The runs of one setting, by seed, and the tasks to score them on.

    Attributes:
        variant: The fields in which it differs from an earlier row of the same `place`, if any.
    """

    runs: Sequence[Run]
    tasks: Sequence[Task]
    variant: str

    @property
    def config(self) -> ConfigDict:
        return self.runs[0].config

    @property
    def place(self) -> dict[str, Any]:
        """Where it belongs in the paper."""
        return _place(self.config)

    @functools.cached_property
    def size(self) -> int:
        """The number of tasks that it trained on."""
        return len(TaskSource.from_config(self.config).load()["train"])

    @functools.cached_property
    def agents(self) -> list[Agent]:
        return [restore(run.load()) for run in self.runs]

    @functools.cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Each metric, for each seed and task."""
        each = [agent.score(self.tasks) for agent in self.agents]
        return {name: np.array([seed[name] for seed in each], float) for name in each[0]}


def collect(folder: epath.Path, split: str) -> list[Row]:
    """Returns the rows of all the finished runs on published data under `folder`."""
    settings: dict[str, dict[int, Run]] = {}
    for run in filter(_counts, _runs(folder)):
        seeds = settings.setdefault(fingerprint(run.config, _INCIDENTAL), {})
        if (first := seeds.setdefault(run.config.seed, run)) is not run:
            _LOG.warning("Leaving out %s, which repeats %s.", run.folder, first.folder)
    if not settings:
        raise UsageError(
            f"{folder} holds no finished run on {' or '.join(_DATA_SETS)}. "
            "Give the folder that holds the sweeps' workdirs."
        )

    rows: list[Row] = []
    for seeds in settings.values():
        runs = [seeds[seed] for seed in sorted(seeds)]
        config = runs[0].config
        base = next((row.config for row in rows if row.place == _place(config)), config)
        changes = {k: v for k, (_, v) in differences(base, config).items() if k not in _INCIDENTAL}
        variant = ", ".join(f"{name}={format_value(value)}" for name, value in changes.items())
        rows.append(Row(runs, _tasks(config.data, split), variant))
    for row in tqdm(rows, desc="scoring", unit="row", delay=3):
        _ = row.scores
    return sorted(rows, key=_order)


def select(rows: Sequence[Row], variants: bool = False, **place: Any) -> list[Row]:
    """Returns the rows at this place. Unless it says otherwise, they trained on all their tasks."""
    wanted = {"limit": 0} | place
    return [
        row
        for row in rows
        if all(value in (None, row.place[name]) for name, value in wanted.items())
        and (variants or not row.variant)
    ]


def _runs(folder: epath.Path) -> Iterator[Run]:
    if is_run(folder):
        yield Run(folder)
    elif folder.is_dir():
        for inner in sorted(folder.iterdir()):
            yield from _runs(inner)


def _counts(run: Run) -> bool:
    config = run.config
    if config.system != "spatial" or config.data.name not in _DATA_SETS:
        return False
    if config.model.name not in MODELS:
        _LOG.warning("Leaving out %s, whose model the paper has no row for.", run.folder)
        return False
    if build_env(config) != GridWorld():
        _LOG.warning("Leaving out %s, whose world is not the paper's.", run.folder)
        return False
    if config.data.train or config.data.validation or config.data.test:
        _LOG.warning("Leaving out %s, which has task files of its own.", run.folder)
        return False
    if config.train.epochs not in run.checkpoints.steps():
        _LOG.warning("Leaving out %s, which has not finished.", run.folder)
        return False
    return True


def _place(config: ConfigDict) -> dict[str, Any]:
    return {
        "data": config.data.name,
        "method": config.train.method,
        "subset": config.data.subset,
        "model": config.model.name,
        "limit": config.data.limit,
    }


def _order(row: Row) -> tuple[Any, ...]:
    place = row.place
    model = list(MODELS).index(place["model"])
    return place["method"], _SUBSETS.index(place["subset"]), model, place["limit"]


def _tasks(data: ConfigDict, split: str) -> Sequence[Task]:
    if split == "validation" and not data.hold_out:
        raise UsageError("Some runs trained on the validation tasks too. Use --split=test.")
    return published_tasks(data.name, data.subset)[split]


@functools.cache
def published_tasks(name: str, subset: str = "combined") -> dict[str, list[Task]]:
    """Returns the splits of a published data set, which are read once."""
    return TaskSource(DATASET.find(name)(), subset).load()
