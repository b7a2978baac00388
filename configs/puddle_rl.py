"""The value-map network, learning Puddle World from reward (Algorithm 1).

docs/spatial.md lists every field, and the overrides that give the published recipes.
"""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the released schedule, with the optimization chosen on validation maps."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "subset": "combined"})
    config.model = ConfigDict({"name": "value_map", "cells": "split"})

    config.train = train = ConfigDict({"method": "reward"})
    train.epochs = 1250
    train.warmup_episodes = 1_000
    train.episodes_per_epoch = 500
    train.updates_per_epoch = 125
    train.batch_size = 4
    train.replay_size = 100_000
    train.target_period = 20
    train.discount = 0.95

    train.loss = "squared"  # As in the paper. Released: "huber".
    train.optimizer = "adam"  # As in the paper. Released: "rmsprop".
    train.learning_rate = 1e-3

    # Neither the paper nor the released code has these. Each is off at 0.
    train.weight_decay = 0.03
    train.word_dropout = 0.05
    train.averaging = 0.9995
    return config.lock()


def get_sweep() -> dict[str, list[Any]]:
    """Returns the runs of the results table in docs/spatial.md."""
    return {"data.subset": ["local", "global"], "seed": [0, 1, 2]}
