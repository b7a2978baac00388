"""The training loop that every system shares, for one run or for a batch of trials."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict
from tqdm import tqdm

from experiments.config import resolve
from experiments.errors import RunError, Stopped, UsageError
from experiments.launch import hosts
from experiments.launch.signals import holding_signals
from experiments.registry import flatten
from experiments.runs.active import ActiveRun, open_run
from experiments.runs.folder import Run, is_run
from experiments.runs.heartbeat import Heartbeat
from experiments.runs.logs import TENSORBOARD
from experiments.runs.trackers import require_tracker
from experiments.storage.files import Location, is_remote
from experiments.systems import SYSTEM
from experiments.systems.base import System, TrialBatch

_LOG = logging.getLogger(__name__)


def train(
    config: ConfigDict, workdir: Location, *, shard_batch: bool = False, profile: int | None = None
) -> dict[str, float]:
    """Trains `config` in `workdir`, or resumes it there. Returns the last validation metrics.

    Args:
        config: From `load_config`.
        workdir: A folder, or a path in a bucket.
        shard_batch: Whether to split each batch over all devices. Several processes always do.
        profile: A step to trace with JAX's profiler, into the run's `tensorboard` folder.

    Raises:
        UsageError: Or a library's `InputError`, on a bad config or data. Nothing is written then.
        RunError: If the run diverges or collapses. Its earlier checkpoints stay.
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once the run has been saved.
    """
    experiment = build_experiment(resolve(flatten(config)), workdir=workdir)
    return run_experiment(experiment, workdir, shard_batch or not hosts.is_alone(), profile)


def build_experiment(
    config: ConfigDict, like: System | None = None, workdir: Location | None = None
) -> System:
    """Returns the experiment of `config`, to go on from any run in `workdir`.

    It shares its data with `like` if it can.
    """
    require_tracker(config)
    start = Run(config.init.run).load(config.init.step or None) if config.init.run else None
    if start and (system := start.config.system) != config.system:
        raise UsageError(f"That run is of the {system} system. Give another as init.run.")
    kind = SYSTEM.find(config.system)
    if workdir and is_run(epath.Path(workdir)) and (run := Run(workdir)).system is kind:
        return kind.resume(run.begun(), config, start, like)
    return kind(config, start, like)


def run_experiment(
    experiment: System, workdir: Location, shard_batch: bool = False, profile: int | None = None
) -> dict[str, float]:
    """Does what `train` does, for an experiment that is built already."""
    if shard_batch:
        experiment.sharded()  # If it cannot be, nothing must have been written.
    if profile is not None and (is_remote(workdir) or not 0 < profile <= experiment.length):
        raise UsageError(
            f"--profile needs a step from 1 to {experiment.length}, and a local workdir."
        )
    with open_run(experiment, epath.Path(workdir)) as active:
        if profile is not None and profile <= active.step:
            _LOG.warning("Step %d is done already, so there will be no trace of it.", profile)
        if active.step >= experiment.length:
            _LOG.info("%s has already finished its %d steps.", workdir, active.step)
            hosts.by_leader(active.track)  # The tracker may be new, or have been down.
        else:
            batch = experiment.sharded() if shard_batch else SingleRun(experiment)
            for _, error in train_batch(batch, [active], "train", profile):
                raise error
        return active.run.validation(experiment.length)


def train_batch(
    batch: TrialBatch,
    runs: Sequence[ActiveRun],
    label: str,
    profile: int | None = None,
    until: int | None = None,
) -> Iterator[tuple[ActiveRun, RunError]]:
    """Trains runs that are at one step and share a schedule. Yields each that fails, as it does.

    With `until`, they are saved at that step and go no further.
    """
    first = runs[0]
    step, config = first.step, first.experiment.config
    length = first.experiment.length if until is None else until
    batch.load([active.start() for active in runs])
    _LOG.info("Training on %s.", batch.devices)
    going = dict(enumerate(runs))
    metric, quiet = first.experiment.objective().metric, not hosts.is_leader()

    bar = tqdm(desc=label, initial=step, total=length, unit="step", disable=quiet or _is_muted())
    heartbeat = Heartbeat([] if quiet else [active.run.folder for active in runs])
    with holding_signals() as signals, bar, heartbeat:
        while step < length and going:
            count = _chunk(step, length, (config.log.every, config.checkpoint.every), profile)
            with _tracing(first.run.folder, enabled=step + 1 == profile and not quiet):
                training = batch.advance(count)
            step += count
            for index, active in list(going.items()):
                try:
                    validation = active.record(step, state := batch.state(index), training[index])
                    if step == length:
                        active.save(state, validation)
                except RunError as error:
                    yield going.pop(index), error
            if len(runs) == 1 and going:
                shown = training[0] | {k: v for k, v in validation.items() if k == metric}
                bar.set_postfix(shown, refresh=False)
            bar.update(count)
            heartbeat.advance(count)
            if received := hosts.greatest(max(signals, default=0)):
                for index, active in going.items():
                    active.save(batch.state(index), validation={})
                raise Stopped(received)


class SingleRun:
    """One experiment on one device. Implements `TrialBatch`."""

    def __init__(self, experiment: System) -> None:
        self._experiment = experiment
        device = jax.device_put(0).device
        self.devices = f"1 of {jax.device_count()} devices ({device})"

    def load(self, states: Sequence[Any]) -> None:
        (self._state,) = states

    def advance(self, steps: int) -> list[dict[str, float]]:
        self._state, metrics = self._experiment.advance(self._state, steps)
        return [{name: float(value) for name, value in metrics.items()}]

    def state(self, index: int) -> Any:
        return self._state


def _is_muted() -> bool:
    return _LOG.getEffectiveLevel() > logging.WARNING or bool(logging.root.manager.disable)


def _chunk(step: int, length: int, periods: Sequence[int], profile: int | None) -> int:
    """Returns the steps until the next stop. A step to profile is a chunk of its own."""
    stops = [length, *(step + period - step % period for period in periods)]
    stops += [] if profile is None else [profile - 1, profile]
    return min(stop for stop in stops if stop > step) - step


def _tracing(folder: epath.Path, enabled: bool) -> contextlib.AbstractContextManager[Any]:
    if not enabled:
        return contextlib.nullcontext()
    return jax.profiler.trace(os.fspath(folder / TENSORBOARD), create_perfetto_trace=True)
