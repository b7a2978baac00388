"""`groundlab demo`."""

import argparse
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alignment import Corpus, render_page
from experiments.commands.output import print_results
from experiments.commands.predict import save_plots
from experiments.config import load_config
from experiments.files import write_text
from experiments.runs.folder import Run
from experiments.systems.alignment import AlignmentExperiment
from experiments.systems.spatial import build_agent, load_split
from experiments.training import run_experiment, train
from spatial.drawing import format_prediction

_LOG = logging.getLogger(__name__)
_PLOTS, _UTTERANCES = 6, 100

# Small maps, local instructions and large steps: enough to find most goals within a minute.
_SHORT_RUN = {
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


def run(args: argparse.Namespace) -> None:
    """Runs both systems on synthetic data, and says where to see what they learned."""
    results = {
        "spatial": _spatial(args.workdir, args.overrides),
        "alignment": _alignment(args.workdir),
    }
    print_results(results, as_json=False)


def _spatial(folder: Path, overrides: Mapping[str, str]) -> dict[str, Any]:
    _LOG.info("Learning from reward alone, on synthetic maps and instructions.")
    workdir, plots = folder / "spatial", folder / "plots"
    validation = train(load_config("puddle_rl", {**_SHORT_RUN, **overrides}), workdir)
    trained = Run(workdir).load()
    tasks = load_split(trained, "validation")[:_PLOTS]
    predictions = build_agent(trained).predict(tasks)
    save_plots(tasks, predictions, plots)
    print(format_prediction(tasks[0], predictions[0]), end="\n\n")
    return {"validation": validation, "run": str(workdir), "plots": str(plots)}


def _alignment(folder: Path) -> dict[str, Any]:
    _LOG.info("Learning from timestamps alone, on synthetic matches and commentary.")
    workdir, page = folder / "alignment", folder / "alignments.html"
    # With no parser, the result is the same whether or not that extra is installed.
    experiment = AlignmentExperiment(load_config("align_multires", {"model.parser": "none"}))
    validation = run_experiment(experiment, workdir)
    shown = Corpus(experiment.corpus.utterances[:_UTTERANCES], experiment.corpus.events)
    aligner = experiment.aligner(Run(workdir).load().weights)
    write_text(page, render_page(aligner, shown, trellis=True))
    return {"validation": validation, "run": str(workdir), "page": str(page)}
