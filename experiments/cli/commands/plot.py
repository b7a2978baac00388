"""`groundlab plot`."""

import argparse

from experiments.analysis.plotting import check_format, plot, save_figure
from experiments.cli.output import check_writable


def run(args: argparse.Namespace) -> None:
    """Draws runs or sweeps, and prints the figure's path."""
    check_format(args.output)
    for folder in args.folders:
        check_writable(args.output, [], folder)
    figure = plot(*args.folders, metric=args.metric, names=args.names, against=args.against)
    save_figure(figure, args.output)
    print(args.output)
