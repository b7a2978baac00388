"""Saves and restores a run's steps. This is the only module that talks to Orbax.

A step holds `weights`, which is all that predicting needs, and `state`, to resume from. Both are
stored as nested dictionaries, so the format does not depend on the names of our classes.
"""

import contextlib
import functools
import itertools
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import chex
import jax
import numpy as np
from etils import epath
from flax import serialization
from orbax.checkpoint import v1 as ocp

from experiments.errors import DamagedError
from experiments.files import Location, absolute, is_remote
from experiments.systems.base import Objective

_LOG = logging.getLogger(__name__)
_COMMITTED = "commit_success.txt"  # In a bucket, which cannot rename, Orbax writes this last.
_CHECKSUMS = "crc32"  # Beside the metrics. Orbax does not notice a changed byte of an array.
_UNFINISHED = ("*.orbax-checkpoint-tmp*", "*.deleting")


class Checkpoints:
    """The steps saved in one folder. Reading changes nothing there."""

    def __init__(self, folder: Location) -> None:
        self._folder = absolute(folder)  # Orbax refuses relative paths.

    def steps(self) -> list[int]:
        """Returns the finished steps, in order."""
        paths = self._folder.iterdir() if self._folder.exists() else []
        return sorted(int(path.name) for path in paths if self._is_finished(path))

    def latest_whole(self, read: Callable[[int], Any]) -> tuple[int, Any]:
        """Returns the latest step that `read` finds no damage in, and what it read there."""
        steps = self.steps()
        while True:
            step = steps.pop()
            try:
                return step, read(step)
            except DamagedError as error:
                if not steps:
                    raise DamagedError(
                        f"{error} There is no earlier one. Restore it, or train in a new workdir."
                    ) from error
                _LOG.warning("%s Falling back on the step before it.", error)

    def resumable(self) -> int:
        """Returns the step to resume from, or 0. Every process must call this."""
        if not self.steps():
            return 0
        return self.latest_whole(lambda step: (self.weights(step), self._load(step, "state")))[0]

    def clear_after(self, step: int) -> None:
        """Deletes what a kill left unfinished, and sets later steps aside as `STEP.damaged`."""
        for pattern in _UNFINISHED:
            for path in self._folder.glob(pattern):
                path.rmtree()
        for damaged in (each for each in self.steps() if each > step):
            names = (f"{damaged}.damaged{'-again' * count}" for count in itertools.count())
            self._withdraw(damaged, next(n for n in names if not (self._folder / n).exists()))

    def best(self, objective: Objective) -> int | None:
        """Returns the step with the best `objective`, the latest among equals, if any has it."""
        scores = {}
        for step in reversed(self.steps()):
            with contextlib.suppress(DamagedError, KeyError):
                scores[step] = self._metadata(step)[objective.metric]
        return (max if objective.maximize else min)(scores, key=scores.__getitem__, default=None)

    def save(self, step: int, state: Any, weights: Any, metrics: Mapping[str, float]) -> None:
        """Writes a step, whole or not at all, and waits for it. Every process must call this."""
        items = jax.device_get(serialization.to_state_dict({"state": state, "weights": weights}))
        metadata = {**metrics, _CHECKSUMS: {name: _checksum(each) for name, each in items.items()}}
        path = self._folder / str(step)
        try:
            ocp.save_checkpointables(path, items, overwrite=True, custom_metadata=metadata)
        except ValueError as error:  # TensorStore's, with the system's error in its text.
            if not (code := re.search(r"OS error (\d+)|os_error_code='(\d+)", str(error))):
                raise
            number = int(code[1] or code[2])
            raise OSError(number, os.strerror(number), str(path)) from error

    def prune(self, keep: int, objective: Objective) -> None:
        """Deletes all but the latest `keep` steps and the best."""
        for step in set(self.steps()[:-keep]) - {self.best(objective)}:
            self._withdraw(step, f"{step}.deleting").rmtree()  # Or it might be read half deleted.

    def weights(self, step: int) -> Any:
        """Returns a step's weights as NumPy arrays, whichever devices saved them."""
        return self._load(step, "weights")

    def state(self, step: int, like: Any) -> Any:
        """Returns a step's state. It must have the tree, shapes and dtypes of `like`, if given."""
        state = self._load(step, "state")
        if like is None:
            return state
        with self._reading(step):
            state = serialization.from_state_dict(like, state)
            chex.assert_trees_all_equal_shapes_and_dtypes(state, like)
        return jax.device_put(state)

    def _metadata(self, step: int) -> dict[str, Any]:
        with self._reading(step) as path:
            return dict(ocp.checkpointables_metadata(path).custom_metadata or {})

    def _load(self, step: int, name: str) -> Any:
        expected = self._metadata(step).get(_CHECKSUMS, {}).get(name)
        with self._reading(step) as path:
            stored = ocp.metadata(path, name).metadata
            targets = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), stored)
            loaded = ocp.load(path, targets, checkpointable_name=name)
            if expected not in (None, _checksum(loaded)):
                raise ValueError(f"the checksum of its {name} has changed")
        return loaded

    def _withdraw(self, step: int, name: str) -> epath.Path:
        """Makes a step stop counting as finished, at a stroke, and returns where it now is."""
        path = self._folder / str(step)
        if not is_remote(path):
            return path.replace(self._folder / name)
        (path / _COMMITTED).unlink()
        return path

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
            raise DamagedError(f"The checkpoint {path} cannot be read ({cause}).") from error


def _this_process_only() -> Any:
    """Lets one process read a step without waiting for the others."""
    context, process = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host = process
    context.multiprocessing.active_processes = {process}
    return context


def _checksum(tree: Any) -> int:
    arrays = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))
    return functools.reduce(lambda total, each: zlib.crc32(each, total), arrays, 0)
