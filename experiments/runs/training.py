"""The training loop that every system shares, for one run or for a cohort that advances as one."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict
from tqdm import tqdm

from experiments.config import flatten, resolve
from experiments.errors import RunError, Stopped, UsageError
from experiments.files import Location, is_remote
from experiments.launch import hosts
from experiments.launch.signals import holding_signals
from experiments.runs.active import Trainee, open_trainee
from experiments.runs.folder import Run
from experiments.runs.logs import TENSORBOARD
from experiments.systems import find_system
from experiments.systems.interface import Cohort, Experiment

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
    experiment = build_experiment(resolve(flatten(config)))
    return run_experiment(experiment, workdir, shard_batch or not hosts.is_alone(), profile)


def build_experiment(config: ConfigDict, like: Experiment | None = None) -> Experiment:
    """Returns the experiment of `config`, which shares its data with `like` if it can."""
    start = Run(config.init.run).load(config.init.step or None) if config.init.run else None
    if start:
        start.require_system(config.system, "Give another as init.run.")
    return find_system(config.system)(config, start, like)


def run_experiment(
    experiment: Experiment, workdir: Location, shard_batch: bool = False, profile: int | None = None
) -> dict[str, float]:
    """Does what `train` does, for an experiment that is built already."""
    cohort = experiment.sharded() if shard_batch else Solo(experiment)
    if profile is not None and (is_remote(workdir) or not 0 < profile <= experiment.length):
        raise UsageError(
            f"--profile needs a step from 1 to {experiment.length}, and a local workdir."
        )
    with open_trainee(experiment, epath.Path(workdir)) as trainee:
        if profile is not None and profile <= trainee.step:
            _LOG.warning("Step %d is done already, so there will be no trace of it.", profile)
        if trainee.step >= experiment.length:
            _LOG.info("%s has already finished its %d steps.", workdir, trainee.step)
        else:
            for _, error in train_cohort(cohort, [trainee], "train", profile):
                raise error
        return trainee.run.validation(experiment.length)


def train_cohort(
    cohort: Cohort, trainees: Sequence[Trainee], label: str, profile: int | None = None
) -> Iterator[tuple[Trainee, RunError]]:
    """Trains runs that are at one step and share a schedule. Yields each that fails, as it does."""
    first = trainees[0]
    step, length, config = first.step, first.experiment.length, first.experiment.config
    cohort.load([trainee.start() for trainee in trainees])
    _LOG.info("Training on %s.", cohort.devices)
    going = dict(enumerate(trainees))
    metric, quiet = first.experiment.objective.metric, not hosts.is_leader()

    bar = tqdm(desc=label, initial=step, total=length, unit="step", disable=quiet)
    with holding_signals() as signals, bar:
        while step < length and going:
            count = _chunk(step, length, (config.log.every, config.checkpoint.every), profile)
            with _tracing(first.run.folder, enabled=step + 1 == profile and not quiet):
                training = cohort.advance(count)
            step += count
            for index, trainee in list(going.items()):
                try:
                    validation = trainee.record(step, cohort.state(index), training[index])
                except RunError as error:
                    yield going.pop(index), error
            if len(trainees) == 1 and going:
                shown = training[0] | {k: v for k, v in validation.items() if k == metric}
                bar.set_postfix(shown, refresh=False)
            bar.update(count)
            if received := hosts.greatest(max(signals, default=0)):
                for index, trainee in going.items():
                    trainee.save(cohort.state(index), validation={})
                raise Stopped(received)


class Solo:
    """One experiment on one device. Implements `Cohort`."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.devices = f"1 of {jax.device_count()} devices ({jax.local_devices()[0].device_kind})"

    def load(self, states: Sequence[Any]) -> None:
        (self._state,) = states

    def advance(self, steps: int) -> list[dict[str, float]]:
        self._state, metrics = self._experiment.advance(self._state, steps)
        return [metrics]

    def state(self, index: int) -> Any:
        return self._state


def _chunk(step: int, length: int, periods: Sequence[int], profile: int | None) -> int:
    """Returns the steps until the next stop. A step to profile is a chunk of its own."""
    stops = [length, *(step + period - step % period for period in periods)]
    stops += [] if profile is None else [profile - 1, profile]
    return min(stop for stop in stops if stop > step) - step


def _tracing(folder: epath.Path, enabled: bool) -> contextlib.AbstractContextManager[Any]:
    if not enabled:
        return contextlib.nullcontext()
    return jax.profiler.trace(os.fspath(folder / TENSORBOARD), create_perfetto_trace=True)
