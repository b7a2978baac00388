"""The open planner, on Puddle World's goals and on synthetic ones. See docs/open-language.md."""

from typing import Any

from ml_collections import ConfigDict

ANCHORS = (
    "star circle triangle heart spade diamond rock tree house horse water grass square corner edge "
    "row column middle above below left right north south near far beside not go please second"
)


def get_config() -> ConfigDict:
    """Returns the settings chosen on validation maps, and on model-written validation text."""
    config = ConfigDict({"system": "spatial", "seed": 0})
    config.data = ConfigDict({"name": "puddleworld", "mirror": True, "synthetic": 160_000})
    config.text = ConfigDict({"respell": True, "numbers": True, "encoder": "minilm"})
    config.text.anchors = tuple(ANCHORS.split())
    config.model = ConfigDict({"name": "open_planner", "layers": 2, "mentions": 6, "steps": 6})
    config.log = ConfigDict({"every": 1})
    config.checkpoint = ConfigDict({"every": 1})

    config.train = train = ConfigDict({"method": "goals"})
    train.epochs = 5
    train.batch_size = 64
    train.learning_rate = 2e-3
    train.weight_decay = 0.05
    train.word_dropout = 0.02
    train.label_noise = 0.01
    train.averaging = 0.997
    return config.lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns two seeds, and then the ablations. `make paper` runs only the first."""
    ablations: list[dict[str, Any]] = [
        {"data.synthetic": 0, "train.epochs": 15},
        {"text.encoder": "learned"},
        {"data.mirror": False},
    ]
    return [{"seed": 0}, {"seed": 1}, *ablations]
