"""`groundlab compare`."""

import argparse
import json
import logging

from experiments.analysis.comparing import compare
from experiments.analysis.tables import format_comparison
from experiments.errors import UsageError

_LOG = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> None:
    """Prints a comparison of runs or sweeps."""
    if args.json and args.format:
        raise UsageError("--json and --format both say how to print. Give one of them.")
    comparison = compare(
        *args.folders,
        metric=args.metric,
        split=args.split,
        file=args.input,
        encoding=args.encoding,
        step=args.step,
        flips=args.flips,
        names=args.names,
        columns=args.columns,
    )
    if args.json:
        print(json.dumps(comparison))
        return
    print(format_comparison(comparison, args.format or "text"), end="")
    for note in comparison["notes"] if args.format in ("csv", "latex") else ():
        _LOG.warning("%s", note)
