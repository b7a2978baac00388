"""`groundlab explore`."""

import argparse
import logging
from pathlib import Path

from experiments.cli.output import check_writable
from experiments.errors import UsageError
from experiments.imports import import_extra
from experiments.registry import flatten
from experiments.runs.folder import Run
from experiments.tools.explore.labels import LabelsFile
from experiments.tools.explore.runs import Runs

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Prints the page's address, and serves it until it is interrupted."""
    import_extra("flask", "explore")
    from experiments.tools.explore.server import listen  # noqa: PLC0415

    if args.input and not args.input.is_file():
        raise UsageError(f"{args.input} is not a file. Check the path.")
    runs, labels = Runs(args.folders, args.input, args.encoding), LabelsFile(args.labels)
    if any(each.system.view == "aligner" for each in runs.by_name.values()):
        for each in runs.by_name.values():
            _check_labels(labels.path, args.input, each)
        _LOG.info("Corrections go to %s. Labels there: %d.", labels.path, len(labels.read()))
    server, address = listen(runs, labels, args.port)
    print(address, flush=True)
    _LOG.info("Open that address in a browser. Ctrl-C stops the server.")
    server.serve_forever()


def _check_labels(path: Path, examples: Path | None, saved: Run) -> None:
    """The labels that a run learned from may grow. Its other files must not be written to."""
    learned = Path(flatten(saved.config).get("data.labels", ""))
    is_growing = path.is_file() and learned.is_file() and path.samefile(learned)
    try:
        check_writable(path, [examples], None if is_growing else saved.folder)
    except UsageError as error:
        raise UsageError(f"--labels: {error}") from None
