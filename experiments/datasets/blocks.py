"""Finds the ISI blocks data in the data folder, and reads it."""

from pathlib import Path

from experiments.datasets.caching import cached_tasks
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.folders import complete_folder, missing_data_set
from spatial import Task, read_blocks

_UPSTREAM = "ybisk/GroundedLanguage/753072850d05ffe1669bec8c105b289e00f8bd95/Data"


def files() -> list[RemoteFile]:
    """Returns the file of each split."""
    return read_manifest(MANIFESTS / "blocks.sha256", _UPSTREAM)


def locate() -> Path | None:
    """Returns the folder `blocks`, if it has every file."""
    return complete_folder("blocks", (file.path for file in files()))


def load() -> dict[str, list[Task]]:
    """Returns the tasks of each split. The files are read again only when they change."""
    if (folder := locate()) is None:
        raise missing_data_set("blocks")
    return cached_tasks("blocks-1", [folder / file.path for file in files()], folder, read_blocks)
