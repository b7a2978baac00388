"""Trains a sweep's jobs in this process."""

import collections
import contextlib
import json
import logging
import math
import resource
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from typing import Any, Self

from experiments.errors import BusyError, RunError, mistakes
from experiments.launch import hosts
from experiments.runs import sharing
from experiments.runs.active import ActiveRun, take_back
from experiments.runs.failures import write_failure
from experiments.runs.folder import Run, is_run
from experiments.runs.training import SingleRun, build_experiment, train_batch
from experiments.storage.files import sole_writer
from experiments.sweeps.folder import Sweep, Trial
from experiments.sweeps.jobs import Job, has_work
from experiments.sweeps.memory import is_out_of_memory, trials_that_fit
from experiments.sweeps.pruning import next_stop
from experiments.sweeps.results import write_results
from experiments.systems.base import System

_LOG = logging.getLogger(__name__)
_NARROW = 8  # A job this wide is tried without first working out whether it fits.
_MOST_WAITING = 1024  # Trials that stay in memory at a rung. The rest wait on disk.
_OPEN_FILES = 16_384  # An open run holds its lock, and many systems allow only 1,024 unless asked.
_RESULTS_SHARE = 0.02  # Of the time, for keeping the table of results up to date.


class Worker:
    """While entered, runs jobs. It reads their data once if it can, and holds those at a rung."""

    def __init__(self) -> None:
        self._last: System | None = None
        self._open: dict[str, ActiveRun] = {}
        self._widest: dict[str, int] = {}  # That fits in memory, by family.
        self._building = threading.Lock()
        self._holds, self._results_due = hosts.is_alone(), 0.0

    def __enter__(self) -> Self:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        return self

    def __exit__(self, *error: Any) -> None:
        self._close(list(self._open), *error)

    def check(self, sweep: Sweep, job: Job) -> None:
        """Raises now, before anything is written, if the data that all trials have is bad."""
        if not any(field.startswith(("data.", "init.")) for field in sweep.swept):
            first, *_ = sweep.named(job.trials)
            self._last = build_experiment(first.config, self._last, first.folder)

    def check_data(self, sweep: Sweep) -> None:
        """Raises if the data has changed since a trial began, since all are ranked together."""
        begun: dict[str, list[Trial]] = {}
        for trial in sweep.trials:
            data = {k: v for k, v in trial.fields.items() if k.startswith("data.")}
            if is_run(trial.folder):
                begun.setdefault(json.dumps(data), []).append(trial)
        for trials in begun.values():
            self._last = build_experiment(trials[0].config, self._last, trials[0].folder)
            for trial in trials:
                trial.run.require_same_data(self._last)

    def settle(self, sweep: Sweep) -> None:
        """Writes in their own folders the trials that were pruned, or that a stopped job left."""
        for trial in sweep.trials:
            if active := self._open.get(trial.name):
                if trial.failure():
                    active.write()
                    self._close([trial.name])
            elif sharing.is_shared(trial.folder):
                with contextlib.suppress(BusyError), sole_writer(trial.folder):
                    take_back(trial.run)
        sharing.delete_unused(sweep.folder)

    def run(self, sweep: Sweep, job: Job, devices: Sequence[Any]) -> None:
        """Trains the trials to their next stop. One that fails is recorded, and the rest go on."""
        self._attempt(sweep, sweep.named(job.trials), job.width, devices)
        with self._building:
            if (start := time.monotonic()) > self._results_due:
                write_results(sweep)
                self._results_due = start + (time.monotonic() - start) / _RESULTS_SHARE

    def _attempt(
        self, sweep: Sweep, trials: Sequence[Trial], width: int, devices: Sequence[Any]
    ) -> None:
        """Trains `trials` in groups of `width`, or of fewer if memory is short."""
        while trials:
            group = trials[:width]
            try:
                width = self._fit(sweep, trials[0], width, devices)
                self._train(sweep, group := trials[:width], width, devices[:width])
            except OSError:  # A disk's fault is no trial's.
                raise
            except Exception as error:
                self._close([trial.name for trial in group], type(error), error, None)
                if width > 1 and is_out_of_memory(error):
                    self._widest[trials[0].outline.family] = width = math.ceil(width / 2)
                    _LOG.warning("Memory ran out. Trying %d trials at once.", width)
                    continue
                if len(group) > 1:  # Alone, each shows whose fault it was.
                    _LOG.warning("Those trials failed together (%s). Trying each.", _summary(error))
                    self._attempt(sweep, group, 1, devices)
                elif isinstance(error, BusyError):
                    _LOG.warning("Leaving %s to the process that is training it.", group[0].name)
                else:
                    _record_crash(group[0], error)
            trials = trials[len(group) :]

    def _fit(self, sweep: Sweep, trial: Trial, width: int, devices: Sequence[Any]) -> int:
        """Returns `width` or, if memory has no room for so many, that of its fewest equal parts."""
        family = trial.outline.family
        if width > _NARROW and family not in self._widest:
            size = self._build(sweep, trial).trial_bytes()
            self._widest[family] = trials_that_fit(size, devices) if size else sys.maxsize
        parts = math.ceil(width / self._widest.get(family, width))
        return math.ceil(width / parts)

    def _train(
        self, sweep: Sweep, trials: Sequence[Trial], width: int, devices: Sequence[Any]
    ) -> None:
        by_step: dict[int, dict[ActiveRun, Trial]] = collections.defaultdict(dict)
        for trial in (each for each in trials if has_work(sweep, each)):
            if trial.name not in self._open:
                active = ActiveRun(self._build(sweep, trial), trial.folder)
                self._open[trial.name] = active.__enter__()
            by_step[self._open[trial.name].step][self._open[trial.name]] = trial
        for members in by_step.values():  # There are several only if a checkpoint was damaged.
            first, *others = (active.experiment for active in members)
            batch = SingleRun(first) if width == 1 else first.stacked(others, width, devices)
            label = next(iter(members.values())).name + f" and {len(others)} more" * bool(others)
            until = next_stop(sweep, trials[0])
            with sharing.JobCheckpoints(sweep.folder) as job:
                shared = job if width > 1 else None
                for active, error in train_batch(batch, [*members], label, None, until, shared):
                    _LOG.warning("%s diverged: %s", members.pop(active).name, error)
                    self._close([active.folder.name])
            if until == first.length or not self._holds or len(self._open) > _MOST_WAITING:
                for active in members:
                    active.write()
                self._close([trial.name for trial in members.values()])

    def _close(self, names: Sequence[str], *error: Any) -> None:
        for active in filter(None, (self._open.pop(name, None) for name in names)):
            active.__exit__(*error or (None, None, None))

    def _build(self, sweep: Sweep, trial: Trial) -> System:
        with self._building:
            self._last = experiment = build_experiment(trial.config, self._last, trial.folder)
        experiment.swept = sweep.swept
        for other in () if trial.outline.stacks else sweep.trials:
            if other is not trial and other.outline.family == trial.outline.family and other.step():
                run = Run(other.folder)
                experiment.borrow(run.config, run.load)
        return experiment


def _record_crash(trial: Trial, error: Exception) -> None:
    more = {}
    if isinstance(error, mistakes()):
        more["cause"] = "input"
    elif not isinstance(error, RunError):
        more["traceback"] = "".join(traceback.format_exception(error))
    write_failure(trial.folder, "crashed", _summary(error), **more)
    _LOG.warning("%s crashed: %s", trial.name, _summary(error))


def _summary(error: Exception) -> str:
    if isinstance(error, (*mistakes(), RunError)):
        return str(error)
    return f"{type(error).__name__}: {error}".partition("\n")[0]
