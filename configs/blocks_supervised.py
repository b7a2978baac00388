"""The value-map network, fitted to the true value maps of the ISI blocks data."""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the settings of `puddle_supervised`, with about as many updates."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "blocks"})
    config.text = ConfigDict({"lemmatize": True})
    config.model = ConfigDict({"name": "value_map"})
    config.log = ConfigDict({"every": 5})
    config.checkpoint = ConfigDict({"every": 10})

    config.train = train = ConfigDict({"method": "supervised"})
    train.epochs = 30
    train.learning_rate = 3e-3
    train.weight_decay = 0.1
    train.word_dropout = 0.05
    train.averaging = 0.995
    return config.lock()


def get_sweep() -> dict[str, list[Any]]:
    """Returns the supervised row of Table 4."""
    return {"seed": [0, 1, 2]}
