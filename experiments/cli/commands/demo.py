"""`groundlab demo`."""

import argparse
import logging

from alignment import render_page, simulate
from experiments.analysis.report import write_report
from experiments.cli.output import print_results
from experiments.config import load_config
from experiments.runs.loading import load_run
from experiments.runs.training import train
from experiments.storage.files import write_text

_LOG = logging.getLogger(__name__)

_PLANNER = {
    "data.name": "generated",
    "model.members": 1,
    "train.epochs": 4,
    "train.learning_rate": 5e-3,
    "train.weight_decay": 0.5,
    "train.episodes_per_epoch": 3_000,
}
_FEW_GAMES = {"data.games": 2, "data.minutes": 15}


def run(args: argparse.Namespace) -> None:
    """Runs the planner and the joint aligner on synthetic data, and prints their report's path."""
    folder = args.workdir
    _LOG.info("Learning from reward, on synthetic maps and instructions.")
    spatial = train(load_config("puddle_planner", _PLANNER | args.overrides), folder / "spatial")

    _LOG.info("Learning without labels, on synthetic matches and commentary.")
    alignment = train(load_config("align_joint", _FEW_GAMES), folder / "alignment")
    corpus, _ = simulate(games=1, minutes=10)  # The start of the validation game.
    page = render_page(load_run(folder / "alignment").model, corpus, trellis=True)
    write_text(folder / "alignments.html", page)

    pages = {"alignments": str(folder / "alignments.html"), "report": str(write_report(folder))}
    print_results({"spatial": spatial, "alignment": alignment, **pages}, as_json=False)
