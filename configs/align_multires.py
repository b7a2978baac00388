"""The multi-resolution aligner: a prior, affinities and splitpoints, joined by a trellis.

See docs/alignment.md. Those that suit one data set only, such as the window, follow
`data.name` unless they are set.
"""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the whole pipeline on simulated matches. A step is a stage, and each is saved."""
    config = ConfigDict({"system": "alignment", "seed": 0})
    config.data = ConfigDict({"name": "simulated"})
    config.model = ConfigDict({"name": "multires"})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 1})
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns the rows of docs/alignment-results.md, for one data set."""
    seeded = [
        {"model.name": name, "seed": seed} for seed in range(3) for name in ("multires", "prior")
    ]
    return [
        *seeded,
        {"model.name": "liang"},
        {"model.name": "nearest"},
        {"model.affinity": False},
        {"model.splitpoints": "uniform"},
        {"model.splitpoints": "general"},
        {"model.splitpoints": "general", "model.parser": "none"},
        {"model.damping": 0.0},
        {"data.start_from_gold": True},
        {"data.start_from_gold": True, "model.name": "liang"},
    ]
