"""Summaries of a saved run's arrays, and of how two runs differ."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from experiments.config import differences
from experiments.errors import DamagedError, MissingError
from experiments.runs.failures import FAILED, as_evidence, read_failure
from experiments.runs.folder import Run
from experiments.runs.loading import SavedRun
from spatial.learning.norms import NORMS

_ARRAYS, _ROWS = 5, 5  # That are shown of a failure.
_TINY = 1e-30
_DEAD = 1e-6  # Weight decay takes a unit that gets no gradient below this.


def describe_run(saved: SavedRun, instruction: str | None = None) -> dict[str, Any]:
    """Returns all that `inspect` shows, as JSON values."""
    run, best = Run(saved.folder, tolerant=True), None
    with contextlib.suppress(MissingError):
        best = run.checkpoints.best(run.system.objective())
    return as_json(
        {
            "run": str(saved.folder),
            "failure": describe_failure(run),
            "step": saved.step,
            "steps": saved.steps,
            "best_step": best,
            "validation": saved.validation,
            "config": saved.config.to_dict(),
            "provenance": {"data_checksums": run.checksums, "launches": saved.launches},
            "parameters": {
                k: describe_array(v) | {"dead_units": dead_units(v)}
                for k, v in _leaves(saved.weights).items()
            },
            "optimizer": {k: describe_array(v) for k, v in _leaves(saved.optimizer).items()},
            "learned": _learned(saved, instruction),
        }
    )


def describe_failure(run: Run) -> dict[str, Any] | None:
    """Returns a run's record of failure, if it has one, with the evidence on a divergence.

    `arrays` are the weights that went wrong first: those that are not finite, or else those of the
    module that is blamed, or else those whose norm has changed most. Each has its norm at every
    saved step. `history` has the last logged norms of their modules.
    """
    failure = read_failure(run.folder)
    if not failure or run.failed_step() is None:
        return failure
    norms: dict[str, dict[str, Any]] = {}
    for step in list[int | str]([*run.checkpoints.steps(), FAILED]):
        with contextlib.suppress(DamagedError):
            arrays = _leaves(run.checkpoints.weights(step))
            norms[str(step)] = {k: np.linalg.norm(v.astype(np.float64)) for k, v in arrays.items()}
    *earlier, failed = norms.values() if FAILED in norms else [{}]

    def change(name: str) -> float:
        before = earlier[-1].get(name, 1) if earlier else 1
        return abs(math.log((failed[name] + _TINY) / (before + _TINY)))

    suspects = (failure["blamed"] or "").split(", ")
    blamed = [name for name in failed if any(f"/{each}/" in f"/{name}/" for each in suspects)]
    names = (failure["non_finite"] or blamed or sorted(failed, key=change, reverse=True))[:_ARRAYS]
    modules = dict.fromkeys(name.removeprefix("params/").partition("/")[0] for name in names)
    keys = ["loss", *(f"{norm}.{module}" for module in [*modules][:2] for norm in NORMS)]
    rows = [{k.removeprefix("train."): v for k, v in row.items()} for row in run.history()[-_ROWS:]]
    rows.append(failure["training"] | {"step": failure["step"]})
    return failure | {
        "arrays": {
            k: {step: as_evidence(each.get(k)) for step, each in norms.items()} for k in names
        },
        "history": [{key: row[key] for key in ("step", *keys) if key in row} for row in rows],
    }


def _learned(saved: SavedRun, instruction: str | None) -> dict[str, Any]:
    try:
        return {} if saved.missing else saved.explain(instruction)
    except (ArithmeticError, LookupError, ValueError):
        if saved.failure and saved.failure.get("step") == saved.step:
            return {}  # A failing state may be too broken to explain itself.
        raise


def describe_array(array: np.ndarray) -> dict[str, Any]:
    """Returns an array's shape and dtype, the size of its finite entries, and how many are not."""
    finite = np.abs(array[np.isfinite(array)].astype(np.float64))
    return {
        "shape": list(array.shape),
        "dtype": str(array.dtype),
        "norm": np.linalg.norm(finite),
        "max_abs": finite.max(initial=0),
        "non_finite": array.size - finite.size,
    }


def dead_units(weights: np.ndarray) -> int | None:
    """Counts the places along the last axis of a matrix or kernel whose weights have vanished."""
    if weights.ndim < 2 or weights.dtype.kind != "f":
        return None
    return int((np.abs(weights).reshape(-1, weights.shape[-1]).max(axis=0) < _DEAD).sum())


def compare_runs(ours: SavedRun, theirs: SavedRun) -> dict[str, Any]:
    """Returns the config fields, the metrics and the weights of the two, ours first."""
    left, right = _leaves(ours.weights), _leaves(theirs.weights)
    before, after = ours.validation, theirs.validation
    changed = differences(ours.config, theirs.config)
    return as_json(
        {
            "run": str(theirs.folder),
            "step": theirs.step,
            "config": changed,
            "validation": {name: (before.get(name), after.get(name)) for name in before | after},
            "parameters": {
                name: _compare(left.get(name), right.get(name)) for name in left | right
            },
        }
    )


def as_json(value: Any) -> Any:
    """Returns `value` with lists for arrays, and `None` for what is not finite, as JSON has it."""
    if hasattr(value, "tolist"):
        return as_json(value.tolist())
    if isinstance(value, Mapping):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _compare(ours: np.ndarray | None, theirs: np.ndarray | None) -> dict[str, Any]:
    shapes = [None if each is None else list(each.shape) for each in (ours, theirs)]
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return {"shapes": shapes, "distance": None, "relative": None, "max_abs": None}
    change = np.asarray(ours, np.float64) - theirs
    distance, size = np.linalg.norm(change), max(np.linalg.norm(ours), np.linalg.norm(theirs))
    relative = distance / size if size else 0.0
    return {
        "shapes": shapes,
        "distance": distance,
        "relative": relative,
        "max_abs": np.abs(change).max(),
    }


def _leaves(tree: Any) -> dict[str, np.ndarray]:
    return {k: np.asarray(v) for k, v in traverse_util.flatten_dict(tree, sep="/").items()}
