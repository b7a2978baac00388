"""Saves and restores a run's steps.

A step holds `weights`, which is all that predicting needs, and `state`, to resume from. Both are
stored as nested dictionaries, so the format does not depend on the names of our classes.
"""

import contextlib
import functools
import itertools
import logging
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import chex
import jax
import numpy as np
from flax.serialization import from_state_dict

from experiments.errors import DamagedError, UsageError
from experiments.runs import serialization, sharing
from experiments.runs.backlog import Snapshot
from experiments.runs.failures import FAILED
from experiments.storage.files import Location, absolute
from experiments.storage.migrations import FORMAT_VERSION, upgrade_arrays
from experiments.systems.base import Objective

Metadata = dict[str, Any]  # A step's validation metrics, and the keys below.

_LOG = logging.getLogger(__name__)
_CHECKSUMS = "crc32"  # Orbax does not notice a changed byte of an array.
_ONLY_WHILE_BEST = "only_while_best"
_FORMAT = "format_version"
_UNFINISHED = ("*.orbax-checkpoint-tmp*", "*.deleting")


class Checkpoints:
    """The steps saved in one folder, or for it by a sweep's job. Reading changes nothing."""

    def __init__(self, folder: Location) -> None:
        self._folder = absolute(folder)  # Orbax refuses relative paths.

    def steps(self) -> list[int]:
        """Returns the finished steps, in order."""
        return sorted({*sharing.shared_steps(self._folder.parent), *self.own_steps()})

    def own_steps(self) -> list[int]:
        """Returns those that are in this folder."""
        return serialization.finished_steps(self._folder)

    def latest_whole(self, read: Callable[[int], Any]) -> tuple[int, Any]:
        """Returns the latest step that `read` finds no damage in, and what it read there."""
        untried, tried = self.steps(), set[int]()
        while True:
            tried.add(step := untried[-1])
            try:
                return step, read(step)
            except DamagedError as error:
                steps = self.steps()  # A run that is training may have moved on.
                if not (untried := [each for each in steps if each not in tried]):
                    raise DamagedError(
                        f"{error} There is no earlier one. Restore it, or train in a new workdir."
                    ) from error
                if step in steps:
                    _LOG.warning("%s Falling back on the step before it.", error)

    def resumable(self) -> int:
        """Returns the step to resume from, or 0. Every process must call this."""
        if not self.steps():
            return 0
        return self.latest_whole(lambda step: (self.weights(step), self.state(step)))[0]

    def clear_after(self, step: int) -> None:
        """Deletes what a kill left unfinished, and sets later steps aside as `STEP.damaged`."""
        for pattern in _UNFINISHED:
            for path in self._folder.glob(pattern):
                path.rmtree()
        for damaged in (each for each in self.own_steps() if each > step):
            names = (f"{damaged}.damaged{'-again' * count}" for count in itertools.count())
            free = next(name for name in names if not (self._folder / name).exists())
            serialization.withdraw(self._folder / str(damaged), free)

    def best(self, objective: Objective) -> int | None:
        """Returns the step with the best `objective`, the latest among equals, if any has it."""
        return _best(self._metadata_by_step(self.steps()), objective)

    def save(self, step: int | str, snapshot: Snapshot) -> None:
        """Writes a step, whole or not at all, and waits for it. Every process must call this."""
        weights = serialization.unpack(snapshot.packed("weights"))
        items = {"state": snapshot.packed("state"), "weights": weights}
        metadata = snapshot.metadata | {_CHECKSUMS: {"weights": _checksum(weights)}}
        serialization.write(self._folder / str(step), items, metadata)

    def prune(self, keep: int, objective: Objective) -> None:
        """Deletes the steps that `steps_to_keep` leaves out."""
        try:
            saved = self._metadata_by_step(self.own_steps())
        except OSError as error:
            _LOG.warning("Keeping every checkpoint for now, since one cannot be read: %s", error)
            return
        for step in saved.keys() - steps_to_keep(saved, keep, objective):
            serialization.delete(self._folder / str(step))

    def has_failed(self) -> bool:
        """Returns whether there is a state under the name `FAILED`, which `steps` never lists."""
        return (self._folder / FAILED).exists()

    def delete_failed(self) -> None:
        """Deletes that state, if there is one."""
        if self.has_failed():
            (self._folder / FAILED).rmtree()

    def weights(self, step: int | str) -> Any:
        """Returns a step's weights as NumPy arrays, whichever devices saved them."""
        return self._load(step, "weights")

    def state(self, step: int | str, like: Any = None) -> Any:
        """Returns a step's state. It must have the tree, shapes and dtypes of `like`, if given."""
        state = self._load(step, "state")
        try:
            return restore(state, like)
        except (AssertionError, LookupError, ValueError) as error:
            raise UsageError(
                f"The checkpoint {self._folder / str(step)} does not fit the model and the learner "
                f"as they are now ({serialization.first_line(error)}). "
                "Restore their code, or use a new workdir."
            ) from error

    def _metadata_by_step(self, steps: list[int]) -> dict[int, Metadata]:
        """A damaged step has none."""
        found: dict[int, Metadata] = {step: {} for step in steps}
        for step in steps:
            read = functools.partial(self._metadata, step)
            with contextlib.suppress(DamagedError):
                found[step] = serialization.checked_read(self._folder / str(step), read)
        return found

    def _shared(self, step: int | str) -> Snapshot | None:
        if isinstance(step, str) or step in self.own_steps():
            return None
        return sharing.shared_backlog(self._folder.parent).steps.get(step)

    def _metadata(self, step: int) -> Metadata:
        shared = self._shared(step)
        return shared.metadata if shared else serialization.read_metadata(self._folder / str(step))

    def _load(self, step: int | str, name: str) -> Any:
        path = self._folder / str(step)

        def load() -> Any:
            if shared := self._shared(step):
                metadata, tree = shared.metadata, serialization.unpack(shared.packed(name))
            else:
                metadata = serialization.read_metadata(path)
                tree = serialization.read_tree(path, name)
            if metadata.get(_CHECKSUMS, {}).get(name) not in (None, _checksum(tree)):
                raise ValueError(f"the checksum of its {name} has changed")
            return upgrade_arrays(tree, metadata.get(_FORMAT, 1))

        return serialization.checked_read(path, load)


def describe_step(metrics: Mapping[str, float], only_while_best: bool = False) -> Metadata:
    """Returns the metadata of a step that has these validation metrics."""
    return {**metrics, _ONLY_WHILE_BEST: only_while_best, _FORMAT: FORMAT_VERSION}


def steps_to_keep(saved: Mapping[int, Metadata], keep: int, objective: Objective) -> set[int]:
    """Returns the last step, the best, and the latest `keep` that were not saved as the best."""
    regular = [step for step, each in saved.items() if not each.get(_ONLY_WHILE_BEST)]
    return saved.keys() & {*regular[-keep:], max(saved, default=0), _best(saved, objective)}


def restore(state: Any, like: Any) -> Any:
    """Returns stored dictionaries as the pytree `like`, if there is one, and on the device."""
    if like is None:
        return state
    state = from_state_dict(like, state)
    chex.assert_trees_all_equal_shapes_and_dtypes(state, like)
    return jax.device_put(state)


def _best(metadata: Mapping[int, Metadata], objective: Objective) -> int | None:
    losses = {step: objective.loss(metadata[step]) for step in sorted(metadata, reverse=True)}
    return min((s for s in losses if losses[s] < math.inf), key=losses.__getitem__, default=None)


def _checksum(tree: Any) -> int:
    arrays = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))
    return functools.reduce(lambda total, each: zlib.crc32(each, total), arrays, 0)
