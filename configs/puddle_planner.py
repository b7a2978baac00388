"""The planner, learning Puddle World from reward. See docs/planner.md."""

from typing import Any

from ml_collections import ConfigDict

ABLATIONS: list[dict[str, Any]] = [
    {},
    {"model.mentions": 1},
    {"model.depth": 1},
    {"model.shapes": 1},
    {"model.reach": 3},
    {"train.label_noise": 0.0},
    {"text.respell": False},
]
"""Each is run with one member, which is the first ablation."""


def get_config() -> ConfigDict:
    """Returns the settings chosen on validation maps."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "subset": "combined"})
    config.text = ConfigDict({"respell": True})
    config.model = ConfigDict({"name": "planner"})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 5})

    config.train = train = ConfigDict({"method": "belief"})
    train.epochs = 6  # Validation has levelled off by then.
    train.episodes_per_epoch = 2_000
    train.learning_rate = 6e-3
    train.weight_decay = 0.1
    train.word_dropout = 0.03
    train.label_noise = 0.03
    train.averaging = 0.995
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the tables in docs/results.md."""
    settings: list[dict[str, Any]] = [{}, {"env.slip": 0.3}, {"train.method": "goals"}]
    settings += [{"model.members": 1} | ablation for ablation in ABLATIONS]
    return [setting | {"seed": seed} for setting in settings for seed in range(3)]
