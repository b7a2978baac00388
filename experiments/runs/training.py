"""The training loop that every system shares, for one run or for a batch of trials."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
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
from experiments.runs.active import ActiveRun
from experiments.runs.folder import Run, is_run
from experiments.runs.heartbeat import Heartbeat
from experiments.runs.logs import TENSORBOARD
from experiments.runs.sharing import JobCheckpoints
from experiments.runs.trackers import require_tracker
from experiments.storage.files import Location, is_remote
from experiments.systems import SYSTEM
from experiments.systems.base import System, TrialBatch
from spatial.learning.norms import is_norm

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
    with ActiveRun(experiment, epath.Path(workdir)) as active:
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
    job: JobCheckpoints | None = None,
) -> Iterator[tuple[ActiveRun, RunError]]:
    """Trains runs that are at one step and share a schedule. Yields each that fails, as it does.

    With `until`, they are saved at that step and go no further.
    With a `job` they are saved there, and in their own folders only as they end or are stopped.
    """
    first, going = runs[0], dict(enumerate(runs))
    step, experiment, config = first.step, first.experiment, first.experiment.config
    stop, quiet = until or experiment.length, not hosts.is_leader()
    with _inheriting_precision(first.run), contextlib.ExitStack() as stack:
        _start(batch, runs)
        signals, muted = stack.enter_context(holding_signals()), quiet or _is_muted()
        bar = stack.enter_context(
            tqdm(desc=label, initial=step, total=stop, unit="step", disable=muted)
        )
        heartbeat = stack.enter_context(Heartbeat([] if quiet else [run.folder for run in runs]))
        while step < stop and going:
            count = _chunk(step, stop, (config.log.every, config.checkpoint.every), profile)
            with _tracing(first.folder, enabled=step + 1 == profile and not quiet):
                training = batch.advance(count)
            step += count
            found = experiment.validate_trials(batch, {i: r.experiment for i, r in going.items()})
            for index, active in list(going.items()):
                state = functools.partial(batch.state, index)
                try:
                    active.record(step, training[index], found[index], state)
                except RunError as error:
                    _write([active], job)
                    yield going.pop(index), error
            if len(runs) == 1:
                metric = experiment.objective().metric
                shown = {k: v for k, v in training[0].items() if not is_norm(k)}
                shown |= {k: v for k, v in first.validation.items() if k == metric}
                bar.set_postfix(shown, refresh=False)
            bar.update(count)
            heartbeat.advance(count)

            received, is_last = hosts.greatest(max(signals, default=0)), step == experiment.length
            if is_pause := bool(received) or step == stop:
                for index, active in going.items():
                    active.keep(batch.state(index))
            if job and going and not is_last and (is_pause or step % config.checkpoint.every == 0):
                job.save(step, {active.folder.name: active.backlog for active in going.values()})
            if received or is_last or not job:
                _write(going.values(), job)
            if received:
                raise Stopped(received)


def _start(batch: TrialBatch, runs: Sequence[ActiveRun]) -> None:
    first = runs[0].experiment
    if runs[0].step:
        like = first.abstract_state()
        batch.load([active.state(like) for active in runs])
    else:
        first.init_trials(batch, [active.experiment for active in runs])
    for active in runs:
        active.start()
    _LOG.info("Training on %s.", batch.devices)


def _write(runs: Iterable[ActiveRun], job: JobCheckpoints | None) -> None:
    if job:
        job.wait()  # Or its save might point a run to it again.
    for active in runs:
        active.write()


def _inheriting_precision(run: Run) -> contextlib.AbstractContextManager[Any]:
    if run.launches and not jax.config.values["jax_default_matmul_precision"]:
        return jax.default_matmul_precision(run.launches[-1].get("precision"))
    return contextlib.nullcontext()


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
