"""The joint aligner with less to go on, or with an encoder. See docs/alignment-results.md."""

from typing import Any

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    """Returns the aligner at its defaults, which follow each trial's data set."""
    return ConfigDict({"system": "alignment", "seed": 0, "model": {"name": "joint"}}).lock()


def get_sweep() -> list[dict[str, Any]]:
    """Returns the conditions on `premier_league`, then a commentator for each RoboCup test game."""
    conditions: list[dict[str, Any]] = [
        {"data.minute_stamps": True},
        {"data.held_out_games": ("3753991", "3754025", "3754208")},
        {"text.encoder": "minilm"},
    ]
    return [
        *({"data.name": "premier_league"} | condition for condition in conditions),
        *({"data.name": "robocup", "data.held_out_games": (g,)} for g in ("2002", "2003", "2004")),
    ]
