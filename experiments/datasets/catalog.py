"""The data sets that `groundlab data` knows."""

from typing import Any

from alignment import format_records
from experiments.datasets import corpora, tasks
from experiments.errors import UsageError
from spatial import format_tasks

DATASETS: dict[str, type] = {**tasks.DATASET.builtin, **corpora.DATASET.builtin}


def find_dataset(name: str) -> Any:
    """Returns the data set called `name`, with its default settings."""
    if name not in DATASETS:
        raise UsageError(f"There is no data set {name!r}. Choose one of: {', '.join(DATASETS)}.")
    return DATASETS[name]()


def describe_dataset(name: str) -> str:
    """Returns a built-in data set's credit."""
    return (DATASETS[name].__doc__ or "").partition("\n")[0] if name in DATASETS else ""


def export_dataset(dataset: Any) -> dict[str, str]:
    """Returns its text in the project's formats, by file name."""
    if hasattr(dataset, "load_tasks"):
        return {f"{name}.jsonl": format_tasks(each) for name, each in dataset.load_tasks().items()}
    corpus, gold = dataset.load_corpus()
    records = {"utterances": corpus.utterances, "events": corpus.events, "gold": gold}
    return {f"{name}.jsonl": format_records(each) for name, each in records.items()}
