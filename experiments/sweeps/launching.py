"""Starts or resumes a sweep: here, or as a Slurm job array."""

import contextlib
import dataclasses
import functools
import json
import logging
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from etils import epath

from experiments.config import override, read_config, read_sweep, resolve
from experiments.errors import RunError, UsageError
from experiments.imports import search_folders
from experiments.launch import hosts, slurm
from experiments.launch.runtime import Runtime, log_to_stderr
from experiments.registry import flatten
from experiments.runs.sharing import delete_unused
from experiments.storage.files import Location, absolute, sole_writer
from experiments.sweeps.folder import Sweep, Trial
from experiments.sweeps.jobs import Job, has_work, plan
from experiments.sweeps.pruning import choose_pruner, is_at_rung, judge_rung
from experiments.sweeps.results import find_objective, trial_result, write_results
from experiments.sweeps.scheduling import default_parallel, run_jobs
from experiments.sweeps.search import Search, suggest
from experiments.sweeps.space import Point, as_points, require_few_trials
from experiments.sweeps.worker import Worker

_POLL_SECONDS = 1.0


def fill_devices() -> int:
    """Returns the `parallel` that suits this host. It starts the backend."""
    hosts.require_joined()
    return default_parallel(jax.default_backend(), jax.local_device_count())


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `experiments.sweep`, and the three things to do with them."""

    name_or_file: Location
    workdir: Location
    grid: Any
    overrides: Mapping[str, Any]
    search: Search | None
    metric: str | None
    parallel: int
    rank: str | None = None
    prune: str | None = None

    def run(self) -> None:
        """Trains every trial in this process, or in all the processes of a distributed launch."""
        seen = set[str]()
        with contextlib.ExitStack() as stack, Worker() as worker:

            @functools.cache  # Process 0 keeps the sweep in memory, and the others read it.
            def claimed() -> Sweep:
                planned, first_jobs = self.dry_run()  # A mistake must not leave a folder behind.
                worker.check_data(planned)
                if first_jobs:
                    worker.check(planned, first_jobs[0])
                stack.enter_context(self._lock())
                worker.settle(stored := self._open())
                return stored

            # In an adaptive search, or with pruning, a round depends on the rounds before it.
            while jobs := hosts.by_leader(lambda: self._next_round(claimed(), worker, seen)):
                stored = claimed() if hosts.is_leader() else Sweep(self.workdir)
                self._run_round(stored, worker, [Job(tuple(names), n) for names, n in jobs])
            hosts.by_leader(lambda: _conclude(claimed()))

    def dry_run(self) -> tuple[Sweep, list[Job]]:
        """Returns the sweep as it would be, and its first jobs. It writes nothing."""
        if self.parallel < 1:
            raise UsageError(f"--parallel is {self.parallel}. It must be 1 or more.")
        stored = self._open()
        return stored, self._plan(stored, self._extend(stored, seen=set()))

    def submit(self, parameters: Mapping[str, str], runtime: Runtime) -> list[str]:
        """Submits the jobs as an array, and returns their ids. It starts no backend."""
        if self.search and self.search.method != "random":
            raise UsageError(
                "An adaptive search needs each round's results. Run it inside one job."
            )
        planned, _ = self.dry_run()  # A mistake must not leave a folder behind.
        if planned.pruner != "none":
            raise UsageError("Pruning needs every trial's results. Run the sweep inside one job.")
        folder = absolute(self.workdir)
        executor = slurm.make_executor(folder / "slurm", parameters, runtime.platform)
        with self._lock():
            stored, jobs = self.dry_run()
            stored.save()
            write_results(stored)
            beside = search_folders(".")
            work = [functools.partial(_run_job, str(folder), job, runtime, beside) for job in jobs]
            return slurm.submit(executor, work) if work else []

    def _run_round(self, stored: Sweep, worker: Worker, jobs: Sequence[Job]) -> None:
        """Each process takes its share of the jobs, so that no program spans two hosts."""
        is_alone = hosts.is_alone()
        own = jobs[jax.process_index() :: jax.process_count()]
        with hosts.apart():
            work = functools.partial(worker.run, stored)
            run_jobs(own, work, jax.local_devices(), self.parallel)
        # The others may take hours more, which a collective would not wait for.
        theirs = stored.named([name for job in jobs for name in job.trials])
        while not is_alone and (
            theirs := [t for t in theirs if t.status() == "pending" and has_work(stored, t)]
        ):
            time.sleep(_POLL_SECONDS)
        hosts.greatest(0)

    def _lock(self) -> contextlib.AbstractContextManager[None]:
        return sole_writer(epath.Path(self.workdir))

    def _next_round(self, stored: Sweep, worker: Worker, seen: set[str]) -> list[tuple[Any, ...]]:
        """Returns the next jobs. `seen` has the trials that were tried since their last rung."""
        jobs, has_judged = list[Job](), True
        while has_judged and not jobs:
            trials = self._extend(stored, seen)
            if has_judged := judge_rung(stored, trials):
                seen -= {trial.name for trial in trials if trial.status() == "pending"}
            jobs = self._plan(stored, [trial for trial in trials if trial.name not in seen])
            stored.save()
        worker.settle(stored)
        seen.update(name for job in jobs for name in job.trials)
        return [dataclasses.astuple(job) for job in jobs]

    def _plan(self, stored: Sweep, trials: Sequence[Trial]) -> list[Job]:
        jobs = plan(stored, trials, self.parallel, 1 if hosts.is_alone() else jax.process_count())
        stored.widths |= {name: job.width for job in jobs for name in job.trials}
        return jobs

    @functools.cached_property
    def _points(self) -> list[Point]:
        given = self.grid or (None if self.search else read_sweep(self.name_or_file))
        grid = as_points(given) if given else [{}]
        if not self.grid and given:  # An override fixes a field that the file would sweep.
            grid = [{k: v for k, v in point.items() if k not in self.overrides} for point in grid]
        return grid

    def _open(self) -> Sweep:
        """Returns the stored sweep, with this request's config, metric and pruner."""
        searched = self.search.fields if self.search else []
        swept = [*dict.fromkeys(field for point in self._points for field in point), *searched]
        for field in swept:
            if field == "system" or field in self.overrides or swept.count(field) > 1:
                raise UsageError(f"{field} is swept, and also set some other way. Choose one.")

        stored = Sweep(self.workdir)
        fields = override(read_config(self.name_or_file), self.overrides)
        stored.rebase(json.loads(json.dumps(fields, default=str)), swept)
        objective = find_objective(fields.get("system", ""), self.metric or stored.metric)
        stored.metric, stored.rank = objective.metric, self.rank or stored.rank
        if stored.rank not in ("last", "best"):
            raise UsageError(f"rank is {stored.rank!r}. It must be last or best.")
        choose_pruner(stored, self.prune)
        return stored

    def _extend(self, stored: Sweep, seen: set[str]) -> list[Trial]:
        """Returns this request's trials, and adds those that are new."""
        search, grid = self.search, self._points
        trials = self._extend_search(stored, search, grid, seen) if search else stored.add(grid)
        if unused := self.overrides.keys() - {k for trial in trials for k in trial.fields}:
            raise UsageError(f"No trial's config has the field {min(unused)}. Leave it out.")
        return trials

    def _extend_search(
        self, stored: Sweep, search: Search, grid: Sequence[Point], seen: set[str]
    ) -> list[Trial]:
        """Draws another round of points once the earlier ones are done, if more are wanted."""
        require_few_trials(search.points * len(grid))
        space = json.loads(json.dumps(dataclasses.asdict(search) | {"points": None}))
        if stored.search.setdefault("space", space) != space:
            raise UsageError(f"{stored.folder} holds another search. Choose a new workdir.")
        points: list[Point] = stored.search.setdefault("points", [])
        defaults = flatten(resolve(override(stored.base, grid[0])))

        def trials_of(points: Sequence[Point]) -> list[Trial]:
            return stored.add([point | each for point in points for each in grid])

        def is_busy() -> bool:
            return any(
                is_at_rung(stored, trial) or (trial.name not in seen and has_work(stored, trial))
                for trial in trials_of(points)
            )

        adapts = search.method != "random"
        while (left := search.points - len(points)) > 0 and not (adapts and is_busy()):
            count = min(left, search.round_size(self.parallel // len(grid)))
            tried = [(p, _loss(stored, trials_of([p])) if adapts else None) for p in points]
            if not (drawn := suggest(search, defaults, tried, count)):
                break
            points += drawn
        return trials_of(points)


def _conclude(stored: Sweep) -> None:
    write_results(stored)
    if all(trial.status() in ("diverged", "crashed") for trial in stored.trials):
        failure = stored.trials[0].failure() or {}
        kind = UsageError if failure.get("cause") == "input" else RunError
        raise kind(f"Every trial failed. The first: {failure['message']}")


def _loss(stored: Sweep, trials: Sequence[Trial]) -> float | None:
    """Returns the trials' mean metric, signed so that lower is better, if they all finished."""
    objective = find_objective(stored.base["system"], stored.metric)
    results = [trial_result(stored, trial) for trial in trials]
    if any(result["status"] != "finished" for result in results):
        return None
    if not all(result["validation"] for result in results):
        raise UsageError("An adaptive search needs validation data. Give the config some.")
    return statistics.fmean(objective.loss(result["validation"]) for result in results)


def _run_job(folder: str, job: Job, runtime: Runtime, modules: Sequence[Location] = ()) -> None:
    log_to_stderr(logging.INFO)
    search_folders(*modules)
    runtime.start()
    with Worker() as worker:
        worker.check_data(stored := Sweep(folder))
        run_jobs([job], functools.partial(worker.run, stored), jax.local_devices(), job.width)
    write_results(stored)
    delete_unused(stored.folder)
