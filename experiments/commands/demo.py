"""`groundlab demo`."""

import argparse
import logging

from experiments.commands.output import print_results
from experiments.commands.predict import save_plots
from experiments.config import load_config
from experiments.runs.folder import Run
from experiments.systems.spatial import build_agent, load_split
from experiments.training import train
from spatial.drawing import format_prediction

_LOG = logging.getLogger(__name__)
_SHORT_RUN = {"data.name": "generated", "train.epochs": 400, "train.target_period": 5}
_PLOTS = 6


def run(args: argparse.Namespace) -> None:
    """Learns from reward on generated worlds, then shows the first validation tasks."""
    _LOG.info("Learning from reward alone, on synthetic maps and instructions.")
    workdir, plots = args.workdir / "spatial", args.workdir / "plots"
    validation = train(load_config("puddle_rl", _SHORT_RUN | args.overrides), workdir)

    trained = Run(workdir).load()
    tasks = load_split(trained, "validation")[:_PLOTS]
    predictions = build_agent(trained).predict(tasks)
    save_plots(tasks, predictions, plots)
    print(format_prediction(tasks[0], predictions[0]), end="\n\n")
    results = {"validation": validation, "run": str(workdir), "plots": str(plots)}
    print_results(results, as_json=False)
