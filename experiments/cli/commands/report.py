"""`groundlab report`."""

import argparse

from experiments.analysis.report import write_report
from experiments.cli.output import check_output
from experiments.errors import UsageError


def run(args: argparse.Namespace) -> None:
    """Writes the page, and prints its path."""
    if args.output and args.output.suffix not in (".html", ".htm"):
        raise UsageError(f"The report is a web page. End {args.output} in .html.")
    check_output(args.output, [args.input], run=None)
    print(write_report(args.folder, args.output, args.step, args.input, args.encoding))
