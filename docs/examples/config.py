"""A config: the model, the learner, the text encoder and the data set beside this file."""

from compass import Compass
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns what differs from the components' own defaults."""
    config = ConfigDict({"system": "spatial"})
    config.data = ConfigDict({"name": "compass:Compass", "size": Compass.size + 1, "count": 800})
    config.text = ConfigDict({"encoder": "trigrams:Trigrams"})
    config.model = ConfigDict({"name": "film:Film", "features": 16, "layers": 1})
    config.train = ConfigDict({"method": "softmax:GoalSoftmax", "epochs": 8})
    config.train.update(learning_rate=0.01, batch_size=16, updates_per_epoch=40)
    config.log = ConfigDict({"every": 2})
    return config


def get_sweep() -> dict[str, list[float]]:
    """Returns four trials, which train in one vmapped program."""
    return {"seed": [0, 1], "train.temperature": [0.5, 1.0]}
