"""The route follower, on SAIL's sentences and where each ends. See docs/routes.md."""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the settings chosen by training on the map jelly to score on l, and the reverse."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "sail", "test_map": "grid"})
    config.env = ConfigDict({"name": "turning", "stride": 2})
    config.text = ConfigDict({"respell": True})
    config.model = ConfigDict({"name": "follower"})
    config.log = ConfigDict({"every": 6})
    config.checkpoint = ConfigDict({"every": 6})

    config.train = train = ConfigDict({"method": "goals"})
    train.epochs = 12
    train.learning_rate = 7e-3
    train.weight_decay = 0.1
    train.word_dropout = 0.05
    train.label_noise = 0.3
    train.averaging = 0.99
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the results table: three folds, with three seeds, and once blind."""
    runs: list[dict[str, Any]] = [
        {"data.name": name, "seed": seed} for name in ("sail", "sail_mandarin") for seed in range(3)
    ]
    runs.append({"text.blind": True})
    return [run | {"data.test_map": name} for name in ("grid", "jelly", "l") for run in runs]
