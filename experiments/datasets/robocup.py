"""Finds the RoboCup sportscasting corpus in the data folder, and reads it."""

from pathlib import Path

from alignment import Alignment, Corpus, read_robocup
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.folders import complete_folder, missing_data_set

_UPSTREAM = "yakazimir/Stuttgart-Code/ac636f1742280c1bd8b801bfeb9497dcaf31ef6b/sportscasterCorpus"


def files() -> list[RemoteFile]:
    """Returns the comments, the events and the gold of each game."""
    return read_manifest(MANIFESTS / "robocup.sha256", _UPSTREAM)


def locate() -> Path | None:
    """Returns the folder `robocup`, if it has every file."""
    return complete_folder("robocup", (file.path for file in files()))


def load() -> tuple[Corpus, list[Alignment]]:
    """Returns the four games and their gold."""
    if (folder := locate()) is None:
        raise missing_data_set("robocup")
    return read_robocup(folder)
