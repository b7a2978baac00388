"""`groundlab train`."""

import argparse

from experiments.cli.output import print_results
from experiments.config import load_config
from experiments.runs.folder import Run
from experiments.runs.training import train


def run(args: argparse.Namespace) -> None:
    """Trains or resumes a run, and prints its last validation metrics."""
    config = load_config(args.config, args.overrides)
    validation = train(config, args.workdir, shard_batch=args.shard_batch, profile=args.profile)
    step = Run(args.workdir).find_step(None)
    print_results({"workdir": str(args.workdir), "step": step, "validation": validation}, args.json)
