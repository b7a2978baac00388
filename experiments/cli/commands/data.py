"""`groundlab data`."""

import argparse
import json
import logging
from pathlib import Path

from experiments.datasets.catalog import DATA_SETS, DataSet, find_data_set
from experiments.datasets.fetching import GITHUB, fetch, verify
from experiments.datasets.folders import data_folder
from experiments.errors import UsageError
from experiments.files import write_text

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
        name: {"status": _status(data_set), "description": data_set.description}
        for name, data_set in DATA_SETS.items()
    }
    if as_json:
        print(json.dumps({"folder": str(data_folder()), "data_sets": rows}))
        return
    print(f"Data folder: {data_folder()}")
    for name, row in rows.items():
        print(f"{name:<{max(map(len, rows))}}  {row['status']:<8}  {row['description']}")


def _status(data_set: DataSet) -> str:
    if data_set.download is None:
        return "built in"
    return "present" if data_set.download.locate() else "missing"


def _fetch(name: str, mirror: str) -> None:
    data_set = find_data_set(name)
    if data_set.download is None:
        _LOG.info("%s is built in: there is nothing to fetch.", name)
        return
    _LOG.info("%s: %s", name, f"{data_set.description} {data_set.terms}".strip())
    download = data_set.download
    if path := download.locate():
        download.verify(path) if download.verify else verify(download.files(), path)
        _LOG.info("It is here already, and passes its checks.")
    else:
        path = data_folder() / download.folder
        fetch(download.files(), path, mirror)
    print(path)


def _export(name: str, folder: Path) -> None:
    data_set = find_data_set(name)
    files = {folder / file: text for file, text in data_set.export(name).items()}
    if data_set.terms:
        _LOG.info("%s", data_set.terms)
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise UsageError(
                f"{path} exists, with other contents. Move it or choose another folder."
            )
    for path, text in files.items():
        write_text(path, text)
        print(path)
