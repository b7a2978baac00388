"""`groundlab export`."""

import argparse

from experiments.tools.export import export


def run(args: argparse.Namespace) -> None:
    """Writes a run's weights, its assets and any predictor, and prints the folder."""
    print(export(args.run, args.output, args.step))
