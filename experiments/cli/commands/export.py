"""`groundlab export`."""

import argparse

from experiments.runs.exporting import export


def run(args: argparse.Namespace) -> None:
    """Writes a run's weights, its assets and any predictor, and prints the folder."""
    print(export(args.run, args.output, args.step))
