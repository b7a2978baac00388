"""The planner, learning the ISI blocks data from reward. See docs/planner.md."""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the settings chosen on the validation sequences."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "blocks"})
    config.text = ConfigDict({"lemmatize": True, "respell": True})
    config.model = ConfigDict({"name": "planner", "mentions": 5, "members": 2, "temperature": 1.2})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 1})

    config.train = train = ConfigDict({"method": "belief"})
    train.epochs = 7
    train.episodes_per_epoch = 12_000
    train.learning_rate = 3e-3
    train.weight_decay = 0.1
    train.word_dropout = 0.01
    train.label_noise = 0.05
    train.averaging = 0.998
    return config.lock()


def get_sweep() -> dict[str, list[Any]]:
    """Returns the runs of the tables in docs/results.md."""
    return {"seed": [0, 1, 2]}
