"""The data sets that `groundlab data` knows."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from alignment import format_records
from experiments.datasets import blocks, premier_league, puddleworld, robocup
from experiments.datasets.corpora import CorpusSource
from experiments.datasets.fetching import RemoteFile
from experiments.datasets.tasks import TaskSource
from experiments.errors import UsageError
from spatial import format_tasks


@dataclasses.dataclass(frozen=True)
class Download:
    """A data set's folder and files, how to find it once it is here, and any check of its own."""

    folder: str
    files: Callable[[], list[RemoteFile]]
    locate: Callable[[], Path | None]
    verify: Callable[[Path], None] | None = None


@dataclasses.dataclass(frozen=True)
class DataSet:
    """A data set's credit, its text in the project's formats by file name, and its download."""

    description: str
    export: Callable[[str], dict[str, str]]
    download: Download | None = None
    terms: str = ""


def _task_files(name: str) -> dict[str, str]:
    return {f"{s}.jsonl": format_tasks(tasks) for s, tasks in TaskSource(name).load().items()}


def _corpus_files(name: str) -> dict[str, str]:
    corpus, gold = CorpusSource(name).load()
    return {
        "utterances.jsonl": format_records(corpus.utterances),
        "events.jsonl": format_records(corpus.events),
        "gold.jsonl": format_records(gold),
    }


_ROBOCUP = Download("robocup", robocup.files, robocup.locate)

DATA_SETS = {
    "generated": DataSet("Synthetic maps with templated instructions.", _task_files),
    "puddleworld": DataSet(
        "Janner, Narasimhan and Barzilay (2018), with crowd workers' instructions. MIT licence.",
        _task_files,
        Download("puddleworld", puddleworld.files, puddleworld.locate, puddleworld.verify),
    ),
    "blocks": DataSet(
        "Bisk, Yuret and Marcu (2016), with crowd workers' instructions. No licence stated.",
        _task_files,
        Download("blocks", blocks.files, blocks.locate),
    ),
    "simulated": DataSet("Synthetic matches with templated commentary.", _corpus_files),
    "robocup": DataSet(
        "Chen and Mooney (2008), with commentary and labels by people. No licence stated.",
        _corpus_files,
        _ROBOCUP,
    ),
    "robocup_stitched": DataSet(
        "robocup, with up to three comments joined into an utterance.", _corpus_files, _ROBOCUP
    ),
    "premier_league": DataSet(
        "SoccerNet-Echoes commentary (CC BY 4.0) and StatsBomb events. Model-labelled.",
        _corpus_files,
        Download("premier_league", premier_league.files, premier_league.locate),
        premier_league.TERMS,
    ),
}


def find_data_set(name: str) -> DataSet:
    """Returns the data set called `name`."""
    if name not in DATA_SETS:
        raise UsageError(f"There is no data set {name!r}. Choose one of: {', '.join(DATA_SETS)}.")
    return DATA_SETS[name]
