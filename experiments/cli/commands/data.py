"""`groundlab data`."""

import argparse
import json
import logging
from pathlib import Path

from experiments.datasets.catalog import DATASETS, describe_dataset, export_dataset, find_dataset
from experiments.datasets.fetching import GITHUB, fetch
from experiments.datasets.published import Published
from experiments.errors import UsageError
from experiments.formatting import format_table
from experiments.storage.files import write_text
from experiments.storage.folders import data_folder

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Lists, fetches or exports data sets."""
    match args.action:
        case "list":
            _list(args.json)
        case "fetch":
            _fetch(args.name, args.mirror or GITHUB)
        case "export":
            _export(args.name, args.output)


def _list(as_json: bool) -> None:
    rows = {
        name: {"status": _status(find_dataset(name)), "description": describe_dataset(name)}
        for name in DATASETS
    }
    if as_json:
        print(json.dumps({"folder": str(data_folder()), "data_sets": rows}))
    else:
        print(f"Data folder: {data_folder()}")
        print(format_table([[name, *row.values()] for name, row in rows.items()]))


def _status(dataset: object) -> str:
    if not isinstance(dataset, Published):
        return "built in"
    return "present" if dataset.locate() else "missing"


def _fetch(name: str, mirror: str) -> None:
    if not isinstance(dataset := find_dataset(name), Published):
        _LOG.info("%s is built in: there is nothing to fetch.", name)
        return
    _LOG.info("%s: %s", name, f"{describe_dataset(name)} {dataset.terms}".strip())
    if (path := dataset.locate()) and all((path / name).exists() for name in dataset.optional):
        dataset.verify(path)
        _LOG.info("It is here already, and passes its checks.")
    else:
        fetch(dataset.files(), path := data_folder() / dataset.folder, mirror)
    print(path)


def _export(name: str, folder: Path) -> None:
    dataset = find_dataset(name)
    files = {folder / file: text for file, text in export_dataset(dataset).items()}
    if terms := getattr(dataset, "terms", ""):
        _LOG.info("%s", terms)
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise UsageError(
                f"{path} exists, with other contents. Move it or choose another folder."
            )
    for path, text in files.items():
        write_text(path, text)
        print(path)
