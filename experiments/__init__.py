"""Configs, runs and the command line. The public names are those in `__all__`."""

import importlib
from typing import TYPE_CHECKING, Any

from experiments.errors import RunError, UsageError

if TYPE_CHECKING:
    from experiments.config import load_config
    from experiments.loading import load_agent, load_aligner
    from experiments.training import train

__all__ = ["RunError", "UsageError", "load_agent", "load_aligner", "load_config", "train"]

# These are imported on first use, so that `groundlab --help` does not wait for JAX.
_MODULES = {
    "load_agent": "loading",
    "load_aligner": "loading",
    "load_config": "config",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
