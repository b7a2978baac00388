"""Groups trials by the work that they can share, and runs each group."""

import collections
import contextlib
import dataclasses
import json
import logging
import threading
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.errors import BusyError, RunError, mistakes
from experiments.registry import flatten
from experiments.runs.active import ActiveRun, open_run
from experiments.runs.folder import Run, is_run
from experiments.runs.training import SingleRun, build_experiment, train_batch
from experiments.storage.files import write_json
from experiments.sweeps.folder import FAILURE, Sweep, Trial
from experiments.sweeps.pruning import is_at_rung, next_stop
from experiments.sweeps.results import write_results
from experiments.systems.base import System

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    """Trials of one family, by name. If `width` is above 1, they train in one program that wide."""

    trials: tuple[str, ...]
    width: int


def has_work(sweep: Sweep, trial: Trial) -> bool:
    """Returns whether the trial can train now. One that crashed is tried again."""
    return trial.status() in ("pending", "crashed") and not is_at_rung(sweep, trial)


def plan(sweep: Sweep, trials: Sequence[Trial], parallel: int, processes: int = 1) -> list[Job]:
    """Returns jobs for the trials that are left to do, up to their next rung if any.

    A family that stacks is cut into equal jobs of at most `parallel`, so that it compiles once.
    Where there are several `processes`, it is cut so that each can have a job.
    A trial keeps the width that it was first given, since another program would round otherwise.
    """
    families = collections.defaultdict(list)
    for trial in trials:
        if has_work(sweep, trial):
            kept = sweep.widths.get(trial.name, 0)
            period = trial.outline.stacks and trial.step() // trial.config.checkpoint.every
            place = period, kept if kept <= parallel else 0
            families[trial.outline.family, next_stop(sweep, trial), *place].append(trial)
    jobs = []
    for (*_, kept), family in families.items():
        stacks, names = family[0].outline.stacks, [trial.name for trial in family]
        count = -(-len(names) // (kept or parallel))
        count = count if kept else min(count + -count % processes, len(names))
        parts = np.array_split(names, count if stacks else 1)
        width = kept or (len(parts[0]) if stacks else 1)
        jobs += [Job(tuple(part.tolist()), width) for part in parts]
    return jobs


class Worker:
    """Runs a sweep's jobs in this process, reading their data once where it can."""

    def __init__(self) -> None:
        self._last: System | None = None
        self._building = threading.Lock()

    def check(self, sweep: Sweep, job: Job) -> None:
        """Raises now, before anything is written, if the data that all trials have is bad."""
        if not any(field.startswith(("data.", "init.")) for field in sweep.swept):
            first = next(trial for trial in sweep.trials if trial.name in job.trials)
            self._last = build_experiment(first.config, self._last, first.folder)

    def check_data(self, sweep: Sweep) -> None:
        """Raises if the data has changed since a trial began, since all are ranked together."""
        begun: dict[str, list[Trial]] = {}
        for trial in sweep.trials:
            data = {k: v for k, v in flatten(trial.config).items() if k.startswith("data.")}
            if is_run(trial.folder):
                begun.setdefault(json.dumps(data), []).append(trial)
        for trials in begun.values():
            self._last = build_experiment(trials[0].config, self._last, trials[0].folder)
            for trial in trials:
                Run(trial.folder).require_same_data(self._last)

    def run(self, sweep: Sweep, job: Job, devices: Sequence[Any]) -> None:
        """Trains the trials to their next stop. One that fails is recorded, and the rest go on."""
        trials = [trial for trial in sweep.trials if trial.name in job.trials]
        for group in [trials] if job.width > 1 else [[trial] for trial in trials]:
            self._attempt(sweep, group, job.width, devices)
        with self._building:
            write_results(sweep)

    def _attempt(
        self, sweep: Sweep, trials: Sequence[Trial], width: int, devices: Sequence[Any]
    ) -> None:
        try:
            self._train(sweep, trials, width, devices)
        except OSError:  # A disk's fault is no trial's.
            raise
        except Exception as error:
            if len(trials) > 1:  # Alone, each shows whose fault it was, and needs less memory.
                _LOG.warning("Those trials failed together (%s). Trying each.", _summary(error))
                for trial in trials:
                    self._attempt(sweep, [trial], 1, devices)
            elif isinstance(error, BusyError):
                _LOG.warning("Leaving %s to the process that is training it.", trials[0].name)
            else:
                _record_failure(trials[0], "crashed", error)

    def _train(
        self, sweep: Sweep, trials: Sequence[Trial], width: int, devices: Sequence[Any]
    ) -> None:
        with contextlib.ExitStack() as stack:
            by_step: dict[int, dict[ActiveRun, Trial]] = collections.defaultdict(dict)
            for trial in trials:
                if has_work(sweep, trial):
                    active = stack.enter_context(open_run(self._build(sweep, trial), trial.folder))
                    (trial.folder / FAILURE).unlink(missing_ok=True)
                    by_step[active.step][active] = trial
            # A kill leaves each trial at a step of its own. Those behind catch up first.
            ahead = max(by_step) if len(by_step) > 1 else None
            for members in (each for step, each in by_step.items() if step != ahead):
                first, *others = (active.experiment for active in members)
                batch = SingleRun(first) if width == 1 else first.stacked(others, width, devices)
                names = [trial.name for trial in members.values()]
                label = names[0] + (f" and {len(others)} more" if others else "")
                until = ahead or next_stop(sweep, trials[0])
                for active, error in train_batch(batch, list(members), label, until=until):
                    _record_failure(members[active], "diverged", error)
        if ahead:
            self._train(sweep, trials, width, devices)

    def _build(self, sweep: Sweep, trial: Trial) -> System:
        with self._building:
            self._last = experiment = build_experiment(trial.config, self._last, trial.folder)
        experiment.swept = sweep.swept
        for other in () if trial.outline.stacks else sweep.trials:
            if other is not trial and other.outline.family == trial.outline.family and other.step():
                run = Run(other.folder)
                experiment.borrow(run.config, run.load)
        return experiment


def _record_failure(trial: Trial, status: str, error: Exception) -> None:
    record = {"status": status, "message": _summary(error)}
    if isinstance(error, mistakes()):
        record["cause"] = "input"
    elif not isinstance(error, RunError):
        record["traceback"] = "".join(traceback.format_exception(error))
    write_json(trial.folder / FAILURE, record)
    _LOG.warning("%s %s: %s", trial.name, status, record["message"])


def _summary(error: Exception) -> str:
    if isinstance(error, (*mistakes(), RunError)):
        return str(error)
    return f"{type(error).__name__}: {error}".partition("\n")[0]
