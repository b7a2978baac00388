"""Configs, runs and the command line. The public names are those in `__all__`."""

import importlib
from typing import TYPE_CHECKING, Any

from experiments.errors import RunError, UsageError

if TYPE_CHECKING:
    from experiments.analysis.comparing import compare
    from experiments.analysis.plotting import plot
    from experiments.analysis.report import write_report
    from experiments.analysis.tables import format_comparison
    from experiments.config import load_config
    from experiments.datasets.corpora import AlignmentDataset
    from experiments.datasets.tasks import SpatialDataset
    from experiments.runs.loading import SavedRun, load_run
    from experiments.runs.training import train
    from experiments.sweeps.search import Search
    from experiments.systems.base import Cause, Exhibit, Objective, Review, Scores, System, Trained
    from experiments.tools.export import export
    from experiments.tools.paper.page import write_paper
    from experiments.tools.sweeping import sweep

__all__ = [
    "AlignmentDataset",
    "Cause",
    "Exhibit",
    "Objective",
    "Review",
    "RunError",
    "SavedRun",
    "Scores",
    "Search",
    "SpatialDataset",
    "System",
    "Trained",
    "UsageError",
    "compare",
    "export",
    "format_comparison",
    "load_config",
    "load_run",
    "plot",
    "sweep",
    "train",
    "write_paper",
    "write_report",
]

# These are imported on first use, so that `groundlab --help` does not wait for JAX.
_MODULES = {
    **dict.fromkeys(
        ("Cause", "Exhibit", "Objective", "Review", "Scores", "System", "Trained"), "systems.base"
    ),
    "AlignmentDataset": "datasets.corpora",
    "SpatialDataset": "datasets.tasks",
    "SavedRun": "runs.loading",
    "Search": "sweeps.search",
    "compare": "analysis.comparing",
    "export": "tools.export",
    "format_comparison": "analysis.tables",
    "load_config": "config",
    "load_run": "runs.loading",
    "plot": "analysis.plotting",
    "sweep": "tools.sweeping",
    "train": "runs.training",
    "write_paper": "tools.paper.page",
    "write_report": "analysis.report",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
