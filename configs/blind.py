"""The baselines that ignore the instruction, and so answer from the map alone."""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the paper's network, fitted to the true value maps."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "subset": "combined"})
    config.text = ConfigDict({"blind": True})
    config.model = ConfigDict({"name": "value_map"})
    config.log = ConfigDict({"every": 10})
    config.checkpoint = ConfigDict({"every": 10})
    config.train = ConfigDict({"method": "supervised", "epochs": 30, "learning_rate": 3e-3})
    config.train.averaging = 0.99
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns it for the tables of value maps, and the planner for those of goals."""
    planner = {"model.name": "planner", "train.method": "goals", "model.members": 1}
    runs: list[dict[str, Any]] = [{"data.subset": "local"}, {"data.subset": "global"}, {}]
    runs.append(planner | {"train.epochs": 10})
    return runs + [each | {"data.name": "blocks", "train.epochs": 5} for each in ({}, planner)]
