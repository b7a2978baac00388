"""Both sides of `sweep`. Each starts with an empty compilation cache, and then keeps it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

from experiments.errors import RunError
from experiments.launch.cores import count_cores
from experiments.tools.bench.measuring import Entry

_TRIAL = (
    *("--config=puddle_supervised", "--config.data.name=generated", "--config.data.maps=160"),
    "--config.train.epochs=100",  # About 10 s of training.
)
_RATES = (1e-3, 3e-3)

_Trials = Sequence[tuple[int, float]]
_Launch = Callable[..., Any]


def sweep_inputs(count: int) -> _Trials:
    """Returns each trial's seed and learning rate."""
    return [(seed, rate) for seed in range(count // len(_RATES)) for rate in _RATES]


def sweep(trials: _Trials) -> Entry:
    """One command for all the trials."""
    seeds, rates = (",".join(map(str, dict.fromkeys(each))) for each in zip(*trials, strict=True))
    grid = (f"--grid=seed={seeds}", f"--grid=train.learning_rate={rates}")
    return _entry(lambda launch: launch("sweep", *grid)["trials"])


def separate_commands(trials: _Trials) -> Entry:
    """A command for each, as many at once as there are cores."""
    flags = [(f"--config.seed={s}", f"--config.train.learning_rate={r}") for s, r in trials]
    pool = ThreadPoolExecutor(count_cores())
    return _entry(lambda launch: [*pool.map(lambda each: launch("train", *each), flags)])


def _entry(train: Callable[[_Launch], list[Any]]) -> Entry:
    scratch = tempfile.TemporaryDirectory()

    def launch(*words: str) -> Any:
        workdir = f"--workdir={tempfile.mkdtemp(dir=scratch.name)}"
        flags = [*_TRIAL, workdir, "--json"]
        precision = jax.config.values["jax_default_matmul_precision"]
        flags.append(f"--precision={precision or 'default'}")
        cache = {
            "JAX_COMPILATION_CACHE_DIR": "",
            "GROUNDLAB_CACHE": str(Path(scratch.name, "cache")),
        }
        command = [sys.executable, "-P", "-m", "experiments", *words, *flags]
        done = subprocess.run(command, env=os.environ | cache, capture_output=True, text=True)
        if done.returncode:
            raise RunError(f"`groundlab {words[0]}` failed:\n{done.stderr}")
        return json.loads(done.stdout)

    return Entry(
        lambda: train(launch), lambda runs: {"mse": [r["validation"]["mse"] for r in runs]}
    )
