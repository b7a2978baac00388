"""A run while it trains: opened or created, locked, checked, logged and saved."""

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
from etils import epath

from experiments.config import free_changes, require_same
from experiments.errors import RunError
from experiments.launch import hosts
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run
from experiments.runs.logs import MetricLog
from experiments.runs.mirror import Mirror
from experiments.runs.scores import keep_scores
from experiments.storage.files import sole_writer
from experiments.systems.base import PER_EXAMPLE, System

_LOG = logging.getLogger(__name__)


class ActiveRun:
    """An experiment in its run folder. Only process 0 writes there. Get one from `open_run`."""

    def __init__(
        self, experiment: System, run: Run, step: int, cleanup: contextlib.ExitStack
    ) -> None:
        self.experiment, self.run, self.step = experiment, run, step
        self._cleanup, self._saved = cleanup, step
        self._best_loss = math.inf
        self._log: MetricLog | None = None
        self._mirror: Mirror | None = None

    def start(self) -> Any:
        """Returns the state to train from, and notes the launch."""
        if self.step:
            _LOG.info("Resuming %s from step %d.", self.run.folder, self.step)
            state = self.run.checkpoints.state(self.step, like=self.experiment.abstract_state())
            self._best_loss = self.experiment.objective().loss(hosts.by_leader(self._best_saved))
        else:
            state = self.experiment.init()
        hosts.by_leader(self._open_logs)
        return state

    def record(self, step: int, state: Any, training: Mapping[str, float]) -> dict[str, float]:
        """Checks, scores and logs `state`, and saves it if it is due or the best so far.

        Returns:
            The validation metrics.

        Raises:
            RunError: If the run has diverged or collapsed. Nothing is written then.
        """
        broken = [
            f"the {k} is NaN or infinite" for k, v in training.items() if not math.isfinite(v)
        ]
        if problem := broken[0] if broken else self.experiment.diagnose(state):
            if self._mirror:
                self._mirror.has_failed = True
            raise RunError(
                f"Training stopped at step {step}: {problem}. That step was not saved. "
                "Try another seed or, for a learner, a lower train.learning_rate, in a new workdir."
            )
        self.step = step
        validation = hosts.by_leader(lambda: self._score_and_log(state, training))
        loss = self.experiment.objective().loss(validation)
        is_best, self._best_loss = loss < self._best_loss, min(loss, self._best_loss)
        is_due = step % self.experiment.config.checkpoint.every == 0
        if (is_due := is_due or step == self.experiment.length) or is_best:
            self.save(state, validation, only_while_best=not is_due)
        return validation

    def save(
        self, state: Any, validation: Mapping[str, float], only_while_best: bool = False
    ) -> None:
        """Saves the step that was last recorded, once."""
        if self._saved != self.step:
            experiment, checkpoints, self._saved = self.experiment, self.run.checkpoints, self.step
            weights = experiment.weights(state)
            checkpoints.save(self.step, state, weights, validation, only_while_best)
            keep = experiment.config.checkpoint.keep
            hosts.by_leader(lambda: checkpoints.prune(keep, experiment.objective()))

    def track(self) -> None:
        """Keeps the tracker in `log.to`, if any, up to date until the run is closed."""
        if self.experiment.config.log.to != "none":
            self._mirror = self._cleanup.enter_context(Mirror(self.run, self.experiment.length))

    def _best_saved(self) -> dict[str, float]:
        saved = map(self.run.validation, self.run.checkpoints.steps())
        return min(saved, key=self.experiment.objective().loss)

    def _open_logs(self) -> None:
        self.run.record_launch(self.experiment, self.step)
        log = MetricLog(self.run.folder, self.step)
        self._log = self._cleanup.enter_context(contextlib.closing(log))
        self.track()

    def _score_and_log(self, state: Any, training: Mapping[str, float]) -> dict[str, float]:
        validation = dict(self.experiment.evaluate(self.experiment.weights(state)))
        records = validation.pop(PER_EXAMPLE, [])
        validation = {name: float(value) for name, value in validation.items()}
        assert self._log, "`start` comes first."
        self._log.write(self.step, flatten({"train": training, "validation": validation}))
        if records:
            keep_scores(self.run.folder, self.step, records, self.experiment.objectives)
        if self._mirror:
            self._mirror.update()
        return validation


@contextlib.contextmanager
def open_run(experiment: System, folder: epath.Path) -> Iterator[ActiveRun]:
    """Locks `folder`, and creates its run or checks that `experiment` can resume it."""
    hosts.require_joined()
    with contextlib.ExitStack() as cleanup:

        def claim() -> None:
            cleanup.enter_context(sole_writer(folder))
            run = Run(folder) if is_run(folder) else Run.create(folder, experiment)
            _check_resumable(run, experiment)

        hosts.by_leader(claim)
        run = Run(folder)
        if run.launches and not jax.config.values["jax_default_matmul_precision"]:
            cleanup.enter_context(jax.default_matmul_precision(run.launches[-1].get("precision")))
        step = run.checkpoints.resumable()
        hosts.by_leader(lambda: None)  # All must have read before anything is moved.
        hosts.by_leader(lambda: run.checkpoints.clear_after(step))
        yield ActiveRun(experiment, run, step, cleanup)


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
