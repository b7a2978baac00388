"""Whole jobs on synthetic data, at their usual size and at about ten times that."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from experiments.config import load_config
from experiments.runs.training import build_experiment
from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Entry, Measurement, in_fresh_process, measure
from experiments.tools.bench.suite import describe

_SPATIAL = {"data.name": "generated", "data.maps": 160, "train.epochs": 1}
_CONFIGS: dict[str, dict[str, Any]] = {
    "puddle_supervised": _SPATIAL,
    "puddle_planner": _SPATIAL,
    "align_multires": {"model.parser": "none", "window.before": 8, "window.after": 10},
    "align_joint": {"window.before": 45, "window.after": 12},
}

# What grows, in which config, the fields that make it grow, and by how much.
GROWTHS: list[tuple[str, str, dict[str, Any], float]] = [
    ("instructions", "puddle_supervised", {"data.maps": 1600}, 10),
    ("instructions", "puddle_planner", {"data.maps": 1600}, 10),
    ("cells", "puddle_supervised", {"data.height": 32, "data.width": 32}, 10.24),
    ("cells", "puddle_planner", {"data.height": 32, "data.width": 32}, 10.24),
    ("matches", "align_multires", {"data.games": 40}, 10),
    ("matches", "align_joint", {"data.games": 40}, 10),
    ("candidates", "align_multires", {"window.before": 100, "window.after": 120}, 10),
    ("candidates", "align_joint", {"window.before": 480, "window.after": 140}, 10),
]


def measure_growths(precision: str) -> Iterator[dict[str, Any]]:
    """Yields the figures at both sizes, and by how much time and memory have grown."""

    def figures(name: str, more: Mapping[str, Any]) -> dict[str, Any]:
        inputs = (name, _CONFIGS[name] | dict(more))
        return describe(in_fresh_process(_measure_quietly, inputs, precision))

    usual = {name: figures(name, {}) for name in _CONFIGS}
    for grown, name, fields, factor in GROWTHS:
        small, large = usual[name], figures(name, fields)
        yield {
            "name": grown,
            "config": name,
            "size_ratio": factor,
            "time_ratio": large["seconds"] / small["seconds"],
            "memory_ratio": large["peak_bytes"] / small["peak_bytes"],
            "usual": small,
            "large": large,
        }


def _measure_quietly(inputs: tuple[str, Mapping[str, Any]], precision: str) -> Measurement:
    logging.disable()
    return measure(f"{__name__}:job", inputs, rounds=1, runs=1, precision=precision)


def job(inputs: tuple[str, Mapping[str, Any]]) -> Entry:
    """Makes and encodes the data, trains from the start, and scores the validation split."""

    def run() -> dict[str, float]:
        experiment = build_experiment(load_config(*inputs))
        state, _ = experiment.advance(experiment.init(), experiment.length)
        return experiment.evaluate(experiment.weights(state))

    return jax_entry(run, dict)
