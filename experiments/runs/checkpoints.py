"""Saves and restores a run's steps. This is the only module that talks to Orbax.

A step holds `weights`, which is all that predicting needs, and `state`, to resume from. Both are
stored as nested dictionaries, so the format does not depend on the names of our classes.

Orbax's `Checkpointer` and its policies are not used, since it creates its folder when it is opened
and belongs to the main thread. Reading a run must write nothing, and a sweep saves from threads.
"""

import contextlib
import errno
import functools
import itertools
import json
import logging
import math
import os
import re
import threading
import time
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import chex
import jax
import numpy as np
from etils import epath
from flax import serialization
from orbax.checkpoint import v1 as ocp

from experiments.errors import DamagedError, RunError, UsageError
from experiments.launch import hosts
from experiments.storage.files import Location, absolute, is_remote
from experiments.storage.migrations import FORMAT_VERSION, upgrade_arrays
from experiments.systems.base import Objective

_LOG = logging.getLogger(__name__)
_COMMITTED = "commit_success.txt"  # In a bucket, which cannot rename, Orbax writes this last.
_METADATA = "_CHECKPOINT_METADATA"
_CHECKSUMS = "crc32"  # There, beside the metrics. Orbax does not notice a changed byte of an array.
_ONLY_WHILE_BEST = "only_while_best"  # Beside them too.
_FORMAT = "format_version"  # And this.
_UNFINISHED = ("*.orbax-checkpoint-tmp*", "*.deleting")
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
_PASSING = re.compile(r"UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|PERMISSION_DENIED|UNAUTH")
_PAUSE = 0.2  # Seconds before a second try.
_ORBAX = threading.Lock()  # It numbers a process's operations with one counter.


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
        return _best(self._metadata_by_step(), objective)

    def save(
        self,
        step: int,
        state: Any,
        weights: Any,
        metrics: Mapping[str, float],
        only_while_best: bool = False,
    ) -> None:
        """Writes a step, whole or not at all, and waits for it. Every process must call this."""
        items = jax.device_get(serialization.to_state_dict({"state": state, "weights": weights}))
        metadata: dict[str, Any] = {**metrics, _ONLY_WHILE_BEST: only_while_best}
        metadata[_FORMAT] = FORMAT_VERSION
        metadata[_CHECKSUMS] = {name: _checksum(each) for name, each in items.items()}
        # In a distributed launch, Orbax waits for all processes and writes only process 0's arrays.
        hosts.unjoined_if_apart(_write, self._folder / str(step), items, metadata)

    def prune(self, keep: int, objective: Objective) -> None:
        """Deletes all but the best step, and the latest `keep` that were not saved as the best."""
        try:
            saved = self._metadata_by_step()
        except OSError as error:
            _LOG.warning("Keeping every checkpoint for now, since one cannot be read: %s", error)
            return
        regular = [step for step, each in saved.items() if not each.get(_ONLY_WHILE_BEST)]
        for step in saved.keys() - {*regular[-keep:], max(saved), _best(saved, objective)}:
            self._withdraw(step, f"{step}.deleting").rmtree()  # Or it might be read half deleted.

    def weights(self, step: int) -> Any:
        """Returns a step's weights as NumPy arrays, whichever devices saved them."""
        return self._load(step, "weights")

    def state(self, step: int, like: Any) -> Any:
        """Returns a step's state. It must have the tree, shapes and dtypes of `like`, if given."""
        state = self._load(step, "state")
        if like is None:
            return state
        try:
            state = serialization.from_state_dict(like, state)
            chex.assert_trees_all_equal_shapes_and_dtypes(state, like)
        except (AssertionError, LookupError, ValueError) as error:
            raise UsageError(
                f"The checkpoint {self._folder / str(step)} does not fit the model and the learner "
                f"as they are now ({_first_line(error)}). Restore their code, or use a new workdir."
            ) from error
        return jax.device_put(state)

    def _metadata_by_step(self) -> dict[int, dict[str, Any]]:
        """A damaged step has none."""
        found: dict[int, dict[str, Any]] = {step: {} for step in self.steps()}
        for step in found:
            with contextlib.suppress(DamagedError):
                found[step] = self._metadata(step)
        return found

    def _metadata(self, step: int) -> dict[str, Any]:
        """Orbax's reader takes a disk's fault for a missing file, and opens every array too."""
        return self._read(
            step, lambda path: json.loads((path / _METADATA).read_bytes())["custom_metadata"]
        )

    def _load(self, step: int, name: str) -> Any:
        metadata = self._metadata(step)
        expected = metadata.get(_CHECKSUMS, {}).get(name)

        def load(path: epath.Path) -> Any:
            stored = ocp.metadata(path, name).metadata
            targets = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), stored)
            loaded = ocp.load(path, targets, checkpointable_name=name)
            if expected not in (None, _checksum(loaded)):
                raise ValueError(f"the checksum of its {name} has changed")
            return loaded

        return upgrade_arrays(self._read(step, load), metadata.get(_FORMAT, 1))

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

    def _read(self, step: int, read: Callable[[epath.Path], Any]) -> Any:
        """Raises `DamagedError` only if a second try fails too, and not for the machine's sake."""
        path, context = self._folder / str(step), _this_process_only()
        with contextlib.suppress(Exception), _ORBAX, context:
            return read(path)
        time.sleep(_PAUSE)
        try:
            with _ORBAX, context:
                return read(path)
        except Exception as error:  # Orbax and TensorStore report damage in many ways.
            if fault := _machine_fault(error, path):
                raise fault from error
            cause = _first_line(error.__cause__ or error)
            raise DamagedError(f"The checkpoint {path} cannot be read ({cause}).") from error


def _best(metadata: dict[int, dict[str, Any]], objective: Objective) -> int | None:
    losses = {step: objective.loss(each) for step, each in reversed(metadata.items())}
    return min((s for s in losses if losses[s] < math.inf), key=losses.__getitem__, default=None)


def _write(path: epath.Path, items: dict[str, Any], metadata: dict[str, Any]) -> None:
    try:
        with _ORBAX:
            ocp.save_checkpointables(path, items, overwrite=True, custom_metadata=metadata)
    except ValueError as error:
        raise _machine_fault(error, path) or error from error.__cause__


def _machine_fault(error: BaseException, path: epath.Path) -> BaseException | None:
    """Returns the error of the disk, the network, the memory or the device behind `error`."""
    cause = error.__cause__ or error.__context__
    if isinstance(error, MemoryError | RuntimeError) and not cause:  # JAX's errors are such.
        return RunError(f"{path} could not be loaded ({_first_line(error)}). It was left as it is.")
    # TensorStore puts the system's error, or a remote store's status, in the text.
    code = re.search(r"(?:OS error |os_error_code=')(\d+)", str(error))
    number = error.errno if isinstance(error, OSError) else int(code[1]) if code else None
    if isinstance(error, FileNotFoundError | NotADirectoryError) or number in _ABSENT:
        return None
    if number or isinstance(error, OSError) or _PASSING.search(str(error)):
        return OSError(number, os.strerror(number) if number else _first_line(error), str(path))
    return _machine_fault(cause, path) if cause else None


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]


def _this_process_only() -> Any:
    """Lets one process read a step without waiting for the others."""
    context, process = ocp.Context(), hosts.process_index()
    context.multiprocessing.primary_host = process
    context.multiprocessing.active_processes = {process}
    context.multiprocessing.barrier_sync_key_prefix = f"process-{process}"
    return context


def _checksum(tree: Any) -> int:
    arrays = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))
    return functools.reduce(lambda total, each: zlib.crc32(each, total), arrays, 0)
