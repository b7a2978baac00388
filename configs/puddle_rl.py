"""The value-map network, learning Puddle World from reward (Algorithm 1).

docs/spatial.md has the overrides that give the published recipes.
"""

from typing import Any

from ml_collections import ConfigDict

# Chosen on validation maps. A shorter run copies the target network more often.
BASELINES: dict[str, dict[str, Any]] = {
    "cnn_lstm": {
        "train.epochs": 120,
        "train.learning_rate": 4e-3,
        "train.target_period": 2,
        "train.averaging": 0.995,
        "log.every": 10,
    },
    "uvfa_text": {
        "model.mark_empty": True,
        "train.epochs": 400,
        "train.learning_rate": 5e-4,
        "train.target_period": 5,
        "train.weight_decay": 0.3,
        "train.averaging": 0.999,
    },
}


def get_config() -> ConfigDict:
    """Returns the released schedule, with the optimization chosen on validation maps."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "subset": "combined"})
    config.model = ConfigDict({"name": "value_map"})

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


def get_sweep() -> list[dict[str, Any]]:
    """Returns the runs of the paper's Table 2 and Figures 5 to 7, of Figure 8, and with slips."""
    models: list[dict[str, Any]] = [
        {},
        *({"model.name": name, **own} for name, own in BASELINES.items()),
    ]
    subsets = ("local", "global", "combined")
    settings: list[dict[str, Any]] = [
        {"data.subset": subset} | model for subset in subsets for model in models
    ]
    settings.append({"env.slip": 0.3})
    points = [each | {"seed": seed} for each in settings for seed in range(3)]
    few = {"data.subset": "local", "data.limit": 400}
    return points + [few | {"data.seed": seed, "seed": seed} for seed in range(3)]
