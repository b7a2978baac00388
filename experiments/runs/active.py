"""A run while it trains: opened or created, locked, checked, logged and saved."""

import contextlib
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

from etils import epath

from experiments.config import free_changes, require_same
from experiments.errors import RunError
from experiments.launch import hosts
from experiments.registry import flatten
from experiments.runs import sharing
from experiments.runs.backlog import Backlog, Records, Snapshot
from experiments.runs.checkpoints import describe_step, restore, steps_to_keep
from experiments.runs.failures import FAILED, FAILURE, describe_divergence, write_failure
from experiments.runs.folder import Run, is_run
from experiments.runs.logs import MetricLog, validation_of
from experiments.runs.mirror import Mirror
from experiments.runs.scores import delete_scores, write_scores
from experiments.runs.serialization import unpack
from experiments.storage.files import absolute, sole_writer
from experiments.systems.base import PER_EXAMPLE, System, Validation
from spatial.learning.norms import is_norm

_LOG = logging.getLogger(__name__)


class ActiveRun:
    """While entered, holds an experiment's folder: a new run, or one that it can resume.

    Only process 0 writes there. Metrics are logged at once, and the rest waits for `write`.

    Attributes:
        step: The last that was recorded.
        validation: The metrics of that step, if it was recorded in this launch.
    """

    def __init__(self, experiment: System, folder: epath.Path) -> None:
        self.experiment, self.folder = experiment, folder
        self.validation: dict[str, float] = {}
        self._snapshots: dict[int, Snapshot] = {}
        self._scores: dict[int, Records] = {}
        self._best_steps: dict[str, tuple[float, int]] = {}  # By metric, with the loss first.
        self._best_loss = math.inf  # Among the checkpoints.
        self._failure: tuple[dict[str, Any], Snapshot] | None = None
        self._log: MetricLog | None = None
        self._mirror: Mirror | None = None

    def __enter__(self) -> Self:
        hosts.require_joined()
        with contextlib.ExitStack() as cleanup:
            hosts.by_leader(lambda: self._claim(cleanup))
            if not hasattr(self, "run"):  # In every process but the first.
                self.run = Run(self.folder)
            self.step = self._kept = self.run.checkpoints.resumable()
            hosts.by_leader(lambda: None)  # All must have read before anything is moved.
            hosts.by_leader(lambda: self.run.checkpoints.clear_after(self.step))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)

    @property
    def backlog(self) -> Backlog:
        """What it has yet to write."""
        return Backlog({**self._snapshots}, {**self._scores})

    def state(self, like: Any) -> Any:
        """Returns the state to go on from, as the pytree `like`."""
        if held := self._snapshots.get(self.step):
            return restore(unpack(held.packed("state")), like)
        _LOG.info("Resuming %s from step %d.", self.folder, self.step)
        return self.run.checkpoints.state(self.step, like)

    def start(self) -> None:
        """Notes the launch and opens the logs, once."""
        if not self._log:
            self._best_loss = self.experiment.objective().loss(hosts.by_leader(self._open_logs))

    def record(
        self, step: int, training: Mapping[str, float], found: Validation, state: Callable[[], Any]
    ) -> None:
        """Logs a step, and keeps its `state` if that is due or the best so far.

        Raises:
            RunError: If the run has diverged or collapsed. `write` then records that.
        """
        if problem := _find_broken(training) or found.problem:
            failed = state()
            record = describe_divergence(self.experiment, step, failed, problem, training)
            weights = self.experiment.weights(failed)
            self._failure = record, Snapshot.take(describe_step({}), failed, weights)
            if self._mirror:
                self._mirror.has_failed = True
            raise RunError(f"{record['message']} `groundlab inspect {self.folder}` has more.")
        self.validation = hosts.by_leader(lambda: self._score_and_log(step, training, found))
        self.step, loss = step, self.experiment.objective().loss(self.validation)
        is_best, self._best_loss = loss < self._best_loss, min(loss, self._best_loss)
        is_due = step % self.experiment.config.checkpoint.every == 0
        if (is_due := is_due or step == self.experiment.length) or is_best:
            self.keep(state(), only_while_best=not is_due)

    def keep(self, state: Any, only_while_best: bool = False) -> None:
        """Holds the step that was last recorded, once, and lets go of those that it replaces."""
        if self._kept == self.step:
            return
        metadata, self._kept = describe_step(self.validation, only_while_best), self.step
        held = self._snapshots
        held[self.step] = Snapshot.take(metadata, state, self.experiment.weights(state))
        kept = steps_to_keep({step: each.metadata for step, each in held.items()}, *self._retention)
        self._snapshots = {step: each for step, each in held.items() if step in kept}

    def write(self) -> None:
        """Writes the backlog in its own folder. Every process must call this."""
        backlog, self._snapshots, self._scores = self.backlog, {}, {}
        write_scores(self.folder, backlog.scores)
        for step, snapshot in backlog.steps.items():
            self.run.checkpoints.save(step, snapshot)
        hosts.by_leader(lambda: self._delete_replaced(backlog))
        if self._failure:
            record, failed = self._failure
            self.run.checkpoints.save(FAILED, failed)
            hosts.by_leader(lambda: write_failure(self.folder, **record))

    def track(self) -> None:
        """Keeps the tracker in `log.to`, if any, up to date until the run is closed."""
        if self.experiment.config.log.to != "none":
            self._mirror = self._cleanup.enter_context(Mirror(self.run, self.experiment.length))

    @property
    def _retention(self) -> tuple[Any, ...]:
        return self.experiment.config.checkpoint.keep, self.experiment.objective()

    def _claim(self, cleanup: contextlib.ExitStack) -> None:
        cleanup.enter_context(sole_writer(self.folder))
        if is_run(self.folder):
            self.run = Run(self.folder)
            _check_resumable(self.run, self.experiment)
            take_back(self.run)
        else:
            self.run = Run.create(self.folder, self.experiment)

    def _open_logs(self) -> dict[str, float]:
        """Returns the validation metrics of the best checkpoint."""
        self.run.record_launch(self.experiment, self.step)
        (self.folder / FAILURE).unlink(missing_ok=True)
        self.run.checkpoints.delete_failed()
        self._log = MetricLog(self.folder, self.step)
        self.track()
        by_step = {row["step"]: validation_of(row) for row in self.run.history()}
        for step, validation in by_step.items():
            self._note_best(step, validation)
        saved = (by_step.get(step, {}) for step in self.run.checkpoints.steps())
        return min(saved, key=self.experiment.objective().loss, default={})

    def _score_and_log(
        self, step: int, training: Mapping[str, float], found: Validation
    ) -> dict[str, float]:
        validation = dict(found.evaluate())
        records = validation.pop(PER_EXAMPLE, [])
        validation = {name: float(value) for name, value in validation.items()}
        assert self._log, "`start` comes first."
        self._log.write(step, flatten({"train": training, "validation": validation}))
        self._note_best(step, validation)
        if records:
            held, kept = self._scores | {step: Records(records)}, self._scored_steps(step)
            self._scores = {each: held[each] for each in held if each in kept}
        if self._mirror:
            self._mirror.update()
        return validation

    def _note_best(self, step: int, validation: Mapping[str, float]) -> None:
        for objective in self.experiment.objectives:
            loss, best = objective.loss(validation), self._best_steps.get(objective.metric)
            if math.isfinite(loss) and (not best or loss <= best[0]):
                self._best_steps[objective.metric] = loss, step

    def _scored_steps(self, latest: int) -> set[int]:
        return {latest, *(step for _, step in self._best_steps.values())}

    def _delete_replaced(self, written: Backlog) -> None:
        if written.scores:
            delete_scores(self.folder, but=self._scored_steps(self.step))
        if written.steps:
            self.run.checkpoints.prune(*self._retention)
            sharing.stop_sharing(self.folder)


def take_back(run: Run) -> None:
    """Writes in a trial's own folder what a job that was stopped holds of it. Lock it first."""
    if not sharing.is_shared(run.folder):
        return
    backlog, own = sharing.shared_backlog(absolute(run.folder)), run.checkpoints.own_steps()
    # A trial that has written a later step has written all that it needs.
    if max(own, default=0) < max(backlog.steps, default=0):
        write_scores(run.folder, backlog.scores)
        for step in sorted(backlog.steps.keys() - own):
            run.checkpoints.save(step, backlog.steps[step])
    run.checkpoints.prune(run.config.checkpoint.keep, run.system.objective())
    sharing.stop_sharing(run.folder)


def _find_broken(training: Mapping[str, float]) -> str | None:
    """A norm comes last, and may overflow in a run that is sound."""
    for name, value in sorted(training.items(), key=lambda item: is_norm(item[0])):
        if math.isnan(value) or (math.isinf(value) and not is_norm(name)):
            return f"the {name} is NaN or infinite"
    return None


def _check_resumable(run: Run, experiment: System) -> None:
    free = free_changes(run.config, experiment.config)
    require_same(
        run.config,
        experiment.config,
        f"{run.folder} holds a run",
        f"Choose a new workdir, or resume with --config={run.folder / 'config.json'}.",
        ignored=[name for name in free if experiment.checksums or name not in experiment.paths],
    )
    run.note_changed_code()
    run.require_same_data(experiment)
    if free:
        run.reconfigure(experiment.config)
