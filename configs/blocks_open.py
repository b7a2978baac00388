"""The mover, learning the published blocks protocol from the moves. See docs/blocks.md."""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the settings chosen on validation. Epochs and members follow `data.name`."""
    config = ConfigDict({"system": "blocks", "seed": 0})
    config.data = ConfigDict({"name": "blocks", "mirror": True})
    config.text = ConfigDict({"respell": True})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 1})

    config.train = train = ConfigDict()
    train.batch_size = 32
    train.learning_rate = 2e-3
    train.weight_decay = 0.1
    train.word_dropout = 0.02
    train.averaging = 0.998
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the results table."""
    blind = {"text.blind": True, "data.mirror": False, "train.epochs": 3, "model.members": 1}
    runs: list[dict[str, Any]] = [{"seed": 0}, {"seed": 1}, blind]
    return [{"data.name": name} | run for name in ("blocks", "blocks_blank") for run in runs]
