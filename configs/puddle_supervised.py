"""The value-map network, fitted to Puddle World's true value maps (Eq. 7).

docs/spatial.md has the overrides that give the published recipe.
"""

from typing import Any

from ml_collections import ConfigDict

# Chosen on validation maps.
BASELINES: dict[str, dict[str, Any]] = {
    "cnn_lstm": {
        "train.epochs": 40,
        "train.batch_size": 4,
        "train.learning_rate": 4e-3,
        "train.weight_decay": 0.03,
    },
    "uvfa_text": {"model.mark_empty": True, "train.learning_rate": 1e-3, "train.weight_decay": 1.0},
    "uvfa_pos": {},
}

EPOCHS_BY_SIZE = {100: 1_600, 200: 1_000, 400: 600, 800: 340}
"""Fewer tasks get more epochs, for nearly as many updates."""


def get_config() -> ConfigDict:
    """Returns the paper's schedule, with the optimization chosen on validation maps."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "subset": "combined"})
    config.model = ConfigDict({"name": "value_map"})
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


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the paper's Table 3 and Figure 8."""
    points: list[dict[str, Any]] = []
    models: dict[str, dict[str, Any]] = {"value_map": {}, "no_gradient": {}, **BASELINES}
    for subset in ("local", "global"):
        for name, own in models.items():
            setting = {"data.subset": subset, "model.name": name, **own}
            points += [setting | {"seed": seed} for seed in range(3)]
    unmarked = {
        "data.subset": "local",
        "model.name": "uvfa_text",
        **BASELINES["uvfa_text"],
        "model.mark_empty": False,
    }
    points += [unmarked | {"seed": seed} for seed in range(3)]
    for size, epochs in EPOCHS_BY_SIZE.items():
        few = {"data.subset": "local", "data.limit": size, "train.epochs": epochs}
        few |= {"log.every": epochs // 4, "checkpoint.every": epochs // 2}
        points += [few | {"data.seed": seed, "seed": seed} for seed in range(3)]
    return points
