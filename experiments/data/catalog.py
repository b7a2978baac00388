"""The data sets that `groundlab data` knows."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from experiments.data import puddleworld
from experiments.data.fetching import Upstream
from experiments.data.tasks import TaskSource
from experiments.errors import UsageError
from spatial import format_tasks


@dataclasses.dataclass(frozen=True)
class Download:
    """How to get a data set, find it once it is here, and check it."""

    upstream: Upstream
    locate: Callable[[], Path | None]
    verify: Callable[[Path], None]


@dataclasses.dataclass(frozen=True)
class DataSet:
    """A data set's credit, its text in the project's formats by file name, and its download."""

    description: str
    export: Callable[[], dict[str, str]]
    download: Download | None = None


def _task_files(name: str) -> Callable[[], dict[str, str]]:
    return lambda: {
        f"{s}.jsonl": format_tasks(tasks) for s, tasks in TaskSource(name).load().items()
    }


DATA_SETS = {
    "generated": DataSet("Synthetic maps with templated instructions.", _task_files("generated")),
    "puddleworld": DataSet(
        "Janner, Narasimhan and Barzilay (2018), with crowd workers' instructions. MIT licence.",
        _task_files("puddleworld"),
        Download(puddleworld.UPSTREAM, puddleworld.locate, puddleworld.verify),
    ),
}


def find_data_set(name: str) -> DataSet:
    """Returns the data set called `name`."""
    if name not in DATA_SETS:
        raise UsageError(f"There is no data set {name!r}. Choose one of: {', '.join(DATA_SETS)}.")
    return DATA_SETS[name]
