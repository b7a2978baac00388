"""The planner, with one episode for each instruction. See docs/planner.md."""

from typing import Any

from ml_collections import ConfigDict

from experiments import load_config

ONCE: dict[str, Any] = {
    "train.retry": False,
    "train.walk": "search",
    "train.episodes_per_epoch": 300,
    "train.epochs": 15,
    "train.learning_rate": 5e-3,
    "train.weight_decay": 0.5,
}
"""The tasks last for eight epochs, each of which searches by what the earlier ones taught."""

ABLATIONS: list[dict[str, Any]] = [
    {},
    {"train.walk": "blind"},
    {"train.walk": "sample"},
    {"train.walk": "sample", "train.rule_out": False},
]
"""Each is run with one member, which is the first ablation."""


def get_config() -> ConfigDict:
    """Returns `puddle_planner`, with that budget."""
    return load_config("puddle_planner", ONCE)


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the tables in docs/results.md."""
    settings = [{}, *({"model.members": 1} | ablation for ablation in ABLATIONS)]
    return [setting | {"seed": seed} for setting in settings for seed in range(3)]
