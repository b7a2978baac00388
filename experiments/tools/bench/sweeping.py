"""Both sides of `sweep`: seeds of `puddle_supervised`, at its own schedule, on generated maps."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from experiments.config import load_config
from experiments.launch.runtime import Runtime
from experiments.runs.logs import read_history
from experiments.runs.training import build_experiment
from experiments.sweeps.launching import Request
from experiments.systems.spatial.system import SpatialSystem
from experiments.tools.bench.measuring import Entry
from spatial.platforms import on_cpu

_CONFIG = "puddle_supervised"
_training_seconds: list[float] = []


class Seeds(NamedTuple):
    """How many there are, and their other fields."""

    number: int
    fields: dict[str, Any]


class Timed(SpatialSystem):
    """Notes how long each chunk of training takes."""

    def stacked(self, others: Sequence[Any], width: int, devices: Sequence[Any]) -> Any:
        batch: Any = super().stacked(others, width, devices)
        advance = batch.advance

        def timed(steps: int) -> Any:
            start, metrics = time.perf_counter(), advance(steps)  # It waits for the device.
            _training_seconds.append(time.perf_counter() - start)
            return metrics

        batch.advance = timed
        return batch


def inputs(size: int) -> Seeds:
    """A CPU gets `size` seeds and maps. An accelerator gets 16 times the seeds, at full size."""
    number, maps = (size, size) if on_cpu() else (16 * size, 160)
    return Seeds(number, {"data.name": "generated", "data.maps": maps})


def sweep(seeds: Seeds) -> Entry:
    """All that `groundlab sweep` does to train them: it validates, logs and saves."""
    Runtime(parallel=None, compile_cache=False).start()
    grid, fields = {"seed": range(seeds.number)}, seeds.fields | {"system": f"{__name__}:Timed"}
    figures: dict[str, float] = {}

    def run() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            _training_seconds.clear()
            start = time.perf_counter()
            Request(_CONFIG, folder, grid, fields, None, None, seeds.number).run()
            seconds = time.perf_counter() - start
            figures["seeds_per_minute"] = 60 * seeds.number / seconds
            figures["training_share"] = sum(_training_seconds) / seconds
            trials: Any = sorted(Path(folder).glob("trial-*"))
            return [read_history(trial)[-1]["train.loss"] for trial in trials]

    return Entry(run, lambda losses: {"loss": losses}, figures=lambda: figures)


def bare(seeds: Seeds) -> Entry:
    """`train_trials` alone, from the same first states."""
    Runtime(parallel=None, compile_cache=False).start()
    configs = [load_config(_CONFIG, seeds.fields | {"seed": n}) for n in range(seeds.number)]
    first = build_experiment(configs[0])
    others = [build_experiment(config, like=first) for config in configs[1:]]
    batch = first.stacked(others, seeds.number, jax.local_devices())

    def run() -> list[float]:
        first.init_trials(batch, [first, *others])
        batch.advance(first.length - first.config.log.every)
        return [each["loss"] for each in batch.advance(first.config.log.every)]

    return Entry(run, lambda losses: {"loss": losses})
