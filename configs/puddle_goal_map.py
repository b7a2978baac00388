"""The paper's network with the planner's learner. See docs/results.md."""

from typing import Any

from ml_collections import ConfigDict

from experiments import load_config

ONCE: dict[str, Any] = {
    "train.retry": False,
    "train.walk": "search",
    "train.episodes_per_epoch": 30,
}
"""As in `puddle_once`, the tasks last for half of the epochs."""


def get_config() -> ConfigDict:
    """Returns `puddle_planner`, with more episodes and many more updates."""
    schedule = {"train.epochs": 150, "train.episodes_per_epoch": 200}
    # Chosen on validation maps. From a rate of 0.015, a network may diverge for a while.
    chosen = {"train.learning_rate": 0.01, "train.weight_decay": 0.1}
    saving = {"log.every": 5, "checkpoint.every": 50}
    return load_config("puddle_planner", {"model.name": "goal_map"} | schedule | chosen | saving)


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the table in docs/results.md."""
    return [setting | {"seed": seed} for setting in ({}, ONCE) for seed in range(3)]
