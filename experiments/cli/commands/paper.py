"""`groundlab paper`."""

import argparse

from experiments.tools.paper.page import write_paper


def run(args: argparse.Namespace) -> None:
    """Writes the tables and figures, and prints their page's path."""
    print(write_paper(args.folder, args.output or args.folder, args.split))
