"""A run while it trains: opened or created, locked, checked, logged and saved."""

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath

from experiments.config import free_changes, require_same
from experiments.errors import RunError
from experiments.files import sole_writer
from experiments.launch import hosts
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run
from experiments.runs.logs import MetricLog
from experiments.runs.mirror import Mirror
from experiments.systems.base import System

_LOG = logging.getLogger(__name__)


class ActiveRun:
    """An experiment in its run folder. Only process 0 writes there. Get one from `open_run`."""

    def __init__(
        self, experiment: System, run: Run, step: int, cleanup: contextlib.ExitStack
    ) -> None:
        self.experiment, self.run, self.step = experiment, run, step
        self._cleanup, self._saved = cleanup, step
        self._log: MetricLog | None = None
        self._mirror: Mirror | None = None

    def start(self) -> Any:
        """Returns the state to train from, and notes the launch."""
        if self.step:
            _LOG.info("Resuming %s from step %d.", self.run.folder, self.step)
            state = self.run.checkpoints.state(self.step, like=self.experiment.abstract_state())
        else:
            state = self.experiment.init()
        hosts.by_leader(self._open_logs)
        return state

    def record(self, step: int, state: Any, training: Mapping[str, float]) -> dict[str, float]:
        """Checks, scores, logs and perhaps saves `state`. Returns the validation metrics.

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
        if step % self.experiment.config.checkpoint.every == 0 or step == self.experiment.length:
            self.save(state, validation)
        return validation

    def save(self, state: Any, validation: Mapping[str, float]) -> None:
        """Saves the step that was last recorded, once. Without metrics, it is never the best."""
        if self._saved != self.step:
            experiment, checkpoints, self._saved = self.experiment, self.run.checkpoints, self.step
            checkpoints.save(self.step, state, experiment.weights(state), validation)
            keep = experiment.config.checkpoint.keep
            hosts.by_leader(lambda: checkpoints.prune(keep, experiment.objective()))

    def track(self) -> None:
        """Keeps the tracker in `log.to`, if any, up to date until the run is closed."""
        if self.experiment.config.log.to != "none":
            self._mirror = self._cleanup.enter_context(Mirror(self.run, self.experiment.length))

    def _open_logs(self) -> None:
        self.run.record_launch(self.experiment, self.step)
        log = MetricLog(self.run.folder, self.step)
        self._log = self._cleanup.enter_context(contextlib.closing(log))
        self.track()

    def _score_and_log(self, state: Any, training: Mapping[str, float]) -> dict[str, float]:
        validation = self.experiment.evaluate(self.experiment.weights(state))
        validation = {name: float(value) for name, value in validation.items()}
        assert self._log, "`start` comes first."
        self._log.write(self.step, flatten({"train": training, "validation": validation}))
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
        experiment.resume(run.read_assets())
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
    if not run.checkpoints.steps() and (history := run.history()):
        _LOG.warning(
            "%s reached step %d, but has no checkpoint. Training again from step 0.",
            run.folder,
            history[-1]["step"],
        )
