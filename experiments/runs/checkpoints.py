"""Saves and restores a run's steps. This is the only module that talks to Orbax.

A step holds `weights`, which is all that predicting needs, and `state`, to resume from. Both are
stored as nested dictionaries, so the format does not depend on the names of our classes.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import chex
import jax
import numpy as np
from etils import epath
from flax import serialization
from orbax.checkpoint import v1 as ocp

from experiments.errors import UsageError
from experiments.files import Location, absolute, is_remote
from experiments.systems.interface import Objective

_COMMITTED = (
    "commit_success.txt"  # In a bucket, where folders cannot be renamed, Orbax writes this last.
)


class Checkpoints:
    """The steps saved in one folder. Reading changes nothing there."""

    def __init__(self, folder: Location) -> None:
        self._folder = absolute(folder)  # Orbax refuses relative paths.

    def steps(self) -> list[int]:
        """Returns the finished steps, in order."""
        paths = self._folder.iterdir() if self._folder.exists() else []
        return sorted(int(path.name) for path in paths if self._is_finished(path))

    def metrics(self, step: int) -> dict[str, float]:
        """Returns the validation metrics that were saved with `step`."""
        with self._reading(step) as path:
            return dict(ocp.checkpointables_metadata(path).custom_metadata or {})

    def best(self, objective: Objective) -> int | None:
        """Returns the step with the best `objective`, the latest among equals, if any has it."""
        scored = {step: self.metrics(step) for step in reversed(self.steps())}
        steps = [step for step, metrics in scored.items() if objective.metric in metrics]
        pick = max if objective.maximize else min
        return pick(steps, key=lambda step: scored[step][objective.metric], default=None)

    def save(self, step: int, state: Any, weights: Any, metrics: Mapping[str, float]) -> None:
        """Writes a step, whole or not at all, and waits for it. Every process must call this."""
        items = serialization.to_state_dict({"state": state, "weights": weights})
        path, metadata = self._folder / str(step), dict(metrics)
        ocp.save_checkpointables(
            path, jax.device_get(items), overwrite=True, custom_metadata=metadata
        )

    def prune(self, keep: int, objective: Objective) -> None:
        """Deletes all but the latest `keep` steps and the best."""
        for step in set(self.steps()[:-keep]) - {self.best(objective)}:
            path = self._folder / str(step)
            # First it stops counting as finished, or it might be read when half deleted.
            if is_remote(path):
                (path / _COMMITTED).unlink()
            else:
                path = path.replace(self._folder / f"{step}.deleting")
            path.rmtree()

    def weights(self, step: int) -> Any:
        """Returns a step's weights as NumPy arrays, whichever devices saved them."""
        with self._reading(step) as path:
            return _load_to_host(path, "weights")

    def state(self, step: int, like: Any) -> Any:
        """Returns a step's state. It must have the tree, shapes and dtypes of `like`, if given."""
        with self._reading(step) as path:
            if like is None:
                return _load_to_host(path, "state")
            state = serialization.from_state_dict(like, _load_to_host(path, "state"))
            chex.assert_trees_all_equal_shapes_and_dtypes(state, like)
        return jax.device_put(state)

    @staticmethod
    def _is_finished(path: epath.Path) -> bool:
        """On a disk, an unfinished step has a longer name."""
        return path.name.isdecimal() and (not is_remote(path) or (path / _COMMITTED).exists())

    @contextlib.contextmanager
    def _reading(self, step: int) -> Iterator[epath.Path]:
        path = self._folder / str(step)
        try:
            with _this_process_only():
                yield path
        except Exception as error:  # Orbax and TensorStore report damage in many ways.
            cause = str(error.__cause__ or error).partition("\n")[0][:200]
            raise UsageError(
                f"The checkpoint {path} cannot be read ({cause}). "
                "Move that folder away to fall back on the step before it."
            ) from error


def _this_process_only() -> Any:
    """Lets one process read a step without waiting for the others."""
    context, process = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host = process
    context.multiprocessing.active_processes = {process}
    return context


def _load_to_host(path: epath.Path, name: str) -> Any:
    stored = ocp.metadata(path, name).metadata
    targets = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), stored)
    return ocp.load(path, targets, checkpointable_name=name)
