"""Loads what a run trained, for use from Python."""

import os

from alignment import Aligner
from experiments.runs.folder import Run
from experiments.systems.alignment import build_aligner
from experiments.systems.spatial import build_agent
from spatial import Agent


def load_agent(workdir: str | os.PathLike[str], step: int | str | None = None) -> Agent:
    """Returns a spatial run's agent at a saved step: a number, `"best"`, or else the latest."""
    return build_agent(Run(workdir).load(step))


def load_aligner(workdir: str | os.PathLike[str], step: int | str | None = None) -> Aligner:
    """Returns an alignment run's aligner at a saved step, as for `load_agent`."""
    return build_aligner(Run(workdir).load(step))
