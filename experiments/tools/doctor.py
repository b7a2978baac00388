"""Checks that a machine gives the right answers, on small synthetic jobs, before a long one."""

import functools
import importlib.metadata
import logging
import platform
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.config import load_config
from experiments.errors import RunError
from experiments.launch.runtime import Runtime, share_gpu_memory
from experiments.runs.loading import load_run
from experiments.runs.training import build_experiment, train
from experiments.systems.base import System
from experiments.tools.sweeping import sweep

_TASKS = {"data.name": "generated", "data.maps": 16, "data.height": 6, "data.width": 6}
_TASKS |= {"train.epochs": 4, "log.every": 2}
_GAMES = {"data.games": 1, "data.minutes": 8}
_EPISODES = {"train.warmup_episodes": 64, "train.episodes_per_epoch": 64, "train.replay_size": 512}
_SUPERVISED = _TASKS | {"model.channels": (4,)}

# A config, what makes it small, and the figure to compare: a loss or an F1.
JOBS: dict[str, tuple[str, Mapping[str, Any], str]] = {
    "supervised": ("puddle_supervised", _SUPERVISED, "loss"),
    "reward": ("puddle_rl", _SUPERVISED | _EPISODES | {"train.updates_per_epoch": 16}, "loss"),
    "belief": ("puddle_planner", _TASKS | {"model.members": 1, "model.depth": 1}, "loss"),
    "joint": ("align_joint", _GAMES, "fragment.f1"),
    "multires": ("align_multires", _GAMES | {"model.parser": "none"}, "fragment.f1"),
    "liang": ("align_multires", _GAMES | {"model.name": "liang"}, "fragment.f1"),
}

_TOLERANCES = {"highest": 0.03, "default": 0.1}  # As shares. One other move changes a whole walk.
_LEAST_F1 = 0.4  # Every aligner gets far more on these games.
_SLOW_SCATTERS = ((0, 10, 2), (0, 11, 1))  # From, and until.
_REINSTALL = "Reinstall JAX and its plugin together, and check the driver."


def examine(runtime: Runtime) -> Iterator[dict[str, Any]]:
    """Yields each check's `name`, whether it is `ok`, its `detail`, `remedy` and `seconds`."""
    share_gpu_memory()
    remedy = "Install groundlab[cuda] or groundlab[tpu], and check the driver and JAX_PLATFORMS."
    yield (started := _check("backend", functools.partial(_backend, runtime), remedy))
    if not started["ok"]:
        return
    yield _check(
        "versions", _versions, "Upgrade JAX, jaxlib and any plugin together, to 0.11.1 on."
    )
    for name in JOBS:
        yield from _check_job(name)
    with tempfile.TemporaryDirectory() as scratch:
        remedy = "Check the temporary folder's disk, and the version of orbax-checkpoint."
        yield _check("resume", functools.partial(_resume, Path(scratch)), remedy)
        remedy = "Check each device, or hide a faulty one, as with CUDA_VISIBLE_DEVICES."
        yield _check("sweep", functools.partial(_sweep, Path(scratch)), remedy)


def _check(name: str, probe: Callable[[], str], remedy: str) -> dict[str, Any]:
    start = time.perf_counter()
    logging.disable(logging.WARNING)
    try:
        ok, detail = True, probe()
    except Exception as error:  # Whatever goes wrong, the other checks should still run.
        kind = "" if isinstance(error, RunError) else f"{type(error).__name__}: "
        ok, detail = False, kind + str(error).partition("\n")[0]
    finally:
        logging.disable(logging.NOTSET)
    result = {"name": name, "ok": ok, "detail": detail, "remedy": "" if ok else remedy}
    return result | {"seconds": time.perf_counter() - start}


def _require(condition: Any, detail: str) -> str:
    if not condition:
        raise RunError(detail)
    return detail


def _backend(runtime: Runtime) -> str:
    if (chosen := jax.config.values["jax_platforms"]) and "cpu" not in chosen:
        jax.config.update("jax_platforms", f"{chosen},cpu")  # For the answers to compare with.
    runtime.start()
    devices = jax.local_devices()
    sums = [float(jax.device_put(np.arange(4.0), device).sum()) for device in devices]
    detail = f"{jax.default_backend()}. Devices: {len(devices)} x {devices[0].device_kind}."
    return _require(sums == [6] * len(devices), detail)


def _versions() -> str:
    names = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint")
    listed = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    first, mended = _SLOW_SCATTERS
    _require(
        not (jax.default_backend() == "gpu" and first <= jax.__version_info__ < mended),
        f"On a GPU, JAX {jax.__version__} is hundreds of times slower at contended scatters.",
    )
    return f"Python {platform.python_version()}, {listed}."


def _check_job(name: str) -> Iterator[dict[str, Any]]:
    """On a CPU the two sides share a device, and what is left to check is that it learns."""
    config, fields, figure = JOBS[name]

    @functools.cache
    def run(device: Any, precision: str) -> tuple[float, float, float]:
        with jax.default_device(device), jax.default_matmul_precision(precision):
            return _train(build_experiment(load_config(config, fields)), figure)

    def probe(precision: str) -> str:
        first, last, seconds = run(jax.local_devices()[0], precision)
        _, expected, _ = run(jax.local_devices(backend="cpu")[0], "highest")
        has_learned = last < first if figure == "loss" else last > _LEAST_F1
        _require(has_learned, f"It does not learn: {figure} goes from {first:.4g} to {last:.4g}.")
        detail = f"{figure} {last:.4g}, and on the CPU {expected:.4g}. It takes {seconds:.2f} s."
        return _require(abs(last - expected) <= _TOLERANCES[precision] * expected, detail)

    remedies = {
        "highest": _REINSTALL,
        "default": "If only this one fails, use --precision=highest.",
    }
    for precision, remedy in remedies.items():
        yield _check(f"{name}/{precision}", functools.partial(probe, precision), remedy)


def _train(experiment: System, figure: str) -> tuple[float, float, float]:
    """Returns the figure after the first step and the last, and the seconds once compiled."""
    count = 1 if figure == "loss" else experiment.length
    state, first = experiment.advance(experiment.init(), count)
    start = time.perf_counter()
    if figure == "loss":
        _, last = experiment.advance(state, experiment.length - 1)
        return first[figure], last[figure], time.perf_counter() - start
    experiment.advance(experiment.init(), count)
    seconds = time.perf_counter() - start
    return 0.0, experiment.evaluate(state)[figure], seconds


def _resume(scratch: Path) -> str:
    for folder, epochs in (("whole", 4), ("cut", 2), ("cut", 4)):
        train(
            load_config("puddle_supervised", _SUPERVISED | {"train.epochs": epochs}),
            scratch / folder,
        )
    gap = _weight_gap(scratch / "whole", scratch / "cut")
    return _require(gap < 1e-3, f"A resumed run's weights are within {gap:.1e} of a whole one's.")


def _sweep(scratch: Path) -> str:
    """A rate too small to matter tells the trials apart, so each device should give one answer."""
    count = jax.local_device_count()
    rates = [3e-3 * (1 + 1e-9 * index) for index in range(max(count, 2))]
    trials = sweep(
        "puddle_supervised", scratch / "sweep", {"train.learning_rate": rates}, _SUPERVISED
    )
    for trial in trials["trials"]:
        _require(trial["status"] == "finished", f"{trial['trial']}: {trial['message']}")
    errors = [trial["validation"]["mse"] for trial in trials["trials"]]
    spread = np.ptp(errors) / errors[0]
    detail = f"{len(rates)} like trials on {count} devices differ by {spread:.1e} of their MSE."
    return _require(spread < _TOLERANCES["highest"], detail)


def _weight_gap(*folders: Path) -> float:
    gaps = jax.tree.map(lambda a, b: np.abs(a - b).max(), *(load_run(f).weights for f in folders))
    return float(np.max(jax.tree.leaves(gaps)))
