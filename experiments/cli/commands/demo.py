"""`groundlab demo`."""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from alignment import render_page, simulate
from experiments.analysis.report import write_report
from experiments.cli.output import print_results
from experiments.config import load_config
from experiments.files import write_text
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run
from experiments.runs.loading import load_run
from experiments.runs.training import train
from experiments.systems.spatial.components import LEARNER, MODEL

_LOG = logging.getLogger(__name__)

_PLANNER = {
    "data.name": "generated",
    "model.members": 1,
    "train.epochs": 4,
    "train.episodes_per_epoch": 3_000,
}
# Small maps, local instructions and large steps: enough to find most goals within a minute.
_VALUE_MAP = {
    "data.name": "generated",
    "data.subset": "local",
    "data.height": 7,
    "data.width": 7,
    "model.kernel_size": 5,
    "train.epochs": 300,
    "train.episodes_per_epoch": 200,
    "train.updates_per_epoch": 40,
    "train.batch_size": 16,
    "train.target_period": 5,
    "train.discount": 0.9,
    "train.learning_rate": 3e-3,
    "train.word_dropout": 0.0,
    "train.averaging": 0.998,
}
_FEW_GAMES = {"data.games": 2, "data.minutes": 15}


def run(args: argparse.Namespace) -> None:
    """Runs the planner and the joint aligner on synthetic data, and prints their report's path."""
    folder = args.workdir
    _LOG.info("Learning from reward, on synthetic maps and instructions.")
    spatial = train(spatial_config(args.overrides, folder / "spatial"), folder / "spatial")

    _LOG.info("Learning without labels, on synthetic matches and commentary.")
    alignment = train(load_config("align_joint", _FEW_GAMES), folder / "alignment")
    corpus, _ = simulate(games=1, minutes=10)  # The start of the validation game.
    page = render_page(load_run(folder / "alignment").model, corpus, trellis=True)
    write_text(folder / "alignments.html", page)

    pages = {"alignments": str(folder / "alignments.html"), "report": str(write_report(folder))}
    print_results({"spatial": spatial, "alignment": alignment, **pages}, as_json=False)


def spatial_config(overrides: Mapping[str, Any], folder: epath.Path) -> ConfigDict:
    """Returns the planner's, unless the overrides or a run in `folder` are of a value map."""
    planner = flatten(load_config("puddle_planner"))
    only_theirs = flatten(load_config("puddle_rl")).keys() - planner.keys()
    given = {**planner, **(flatten(Run(folder).config) if is_run(folder) else {}), **overrides}
    kinds = MODEL.named_in(given).learns, getattr(LEARNER.named_in(given), "fits", "values")
    if "values" in kinds or only_theirs & overrides.keys():
        return load_config("puddle_rl", {**_VALUE_MAP, **overrides})
    return load_config("puddle_planner", {**_PLANNER, **overrides})
