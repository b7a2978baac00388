"""`groundlab report`."""

import argparse

from experiments.errors import UsageError
from experiments.reports.page import write_report


def run(args: argparse.Namespace) -> None:
    """Writes the page, and prints its path."""
    if args.output and args.output.suffix not in (".html", ".htm"):
        raise UsageError(f"The report is a web page. End {args.output} in .html.")
    print(write_report(args.folder, args.output, args.step))
