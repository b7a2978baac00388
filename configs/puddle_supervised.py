"""The value-map network, fitted to Puddle World's true value maps (Eq. 7).

docs/spatial.md lists every field, and the overrides that give the published recipe.
"""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the paper's schedule, with the optimization chosen on validation maps."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "subset": "combined"})
    config.model = ConfigDict({"name": "value_map", "cells": "split"})
    config.log = ConfigDict({"every": 5})
    config.checkpoint = ConfigDict({"every": 20})

    config.train = train = ConfigDict({"method": "supervised"})
    train.epochs = 200
    train.batch_size = 32
    train.loss = "squared"
    train.optimizer = "adam"
    train.learning_rate = 3e-3  # Released: 1e-3.

    # Neither the paper nor the released code has these. Each is off at 0.
    train.weight_decay = 0.1
    train.word_dropout = 0.05
    train.averaging = 0.995
    return config.lock()


def get_sweep() -> dict[str, list[Any]]:
    """Returns the runs of the results table in docs/spatial.md."""
    return {"data.subset": ["local", "global"], "seed": [0, 1, 2]}
