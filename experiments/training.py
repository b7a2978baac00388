"""The training loop that every system shares: advance, check, log, save, and resume."""

import contextlib
import logging
import math
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
from ml_collections import ConfigDict
from tqdm import tqdm

from experiments.config import differences, flatten, resolve
from experiments.errors import RunError, UsageError
from experiments.runs.folder import Run, is_run
from experiments.runs.logs import MetricLog
from experiments.systems import find_system
from experiments.systems.interface import Experiment

_LOG = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, float]:
    """Trains `config` in `workdir`, or resumes it there. Returns the last validation metrics.

    Raises:
        UsageError: Or `spatial.InputError`, on a bad config or data, before anything is written.
        RunError: If the run diverges or collapses. Its earlier checkpoints stay.
    """
    config = resolve(flatten(config))
    return run_experiment(find_system(config.system)(config), Path(workdir))


def run_experiment(experiment: Experiment, folder: Path) -> dict[str, float]:
    """Does what `train` does, for an experiment that is built already."""
    with _sole_writer(folder):
        run = Run(folder) if is_run(folder) else Run.create(folder, experiment)
        _check_resumable(run, experiment)
        step = max(run.checkpoints.steps(), default=0)
        if step < experiment.length:
            _train_from(step, run, experiment)
        else:
            _LOG.info("%s has already finished its %d steps.", folder, step)
        return run.checkpoints.metrics(experiment.length)


def _train_from(step: int, run: Run, experiment: Experiment) -> None:
    if step:
        _LOG.info("Resuming %s from step %d.", run.folder, step)
        state = run.checkpoints.state(step, like=experiment.abstract_state())
    else:
        state = experiment.init()
    run.record_launch(experiment, step)
    config, length, objective = experiment.config, experiment.length, experiment.objective

    with (
        contextlib.closing(MetricLog(run.folder, step)) as log,
        tqdm(desc="train", initial=step, total=length, unit="step", dynamic_ncols=True) as bar,
    ):
        while step < length:
            periods = (config.log.every, config.checkpoint.every)
            count = min(length - step, *(period - step % period for period in periods))
            state, training = experiment.advance(state, count)
            step += count

            broken = [
                f"the {k} is NaN or infinite" for k, v in training.items() if not math.isfinite(v)
            ]
            if problem := broken[0] if broken else experiment.diagnose(state):
                raise RunError(
                    f"Training stopped at step {step}: {problem}. That step was not saved. "
                    "Try another seed or, for a learner, a lower train.learning_rate, "
                    "in a new workdir."
                )

            validation = experiment.evaluate(state)
            log.write(step, flatten({"train": training, "validation": validation}))
            if step % config.checkpoint.every == 0 or step == length:
                run.checkpoints.save(step, state, experiment.weights(state), validation)
                run.checkpoints.prune(config.checkpoint.keep, objective)
            shown = training | {k: v for k, v in validation.items() if k == objective.metric}
            bar.set_postfix(shown, refresh=False)
            bar.update(count)


def _check_resumable(run: Run, experiment: Experiment) -> None:
    changes = differences(run.config, experiment.config)
    field = experiment.length_field
    if field in changes and changes[field][1] > changes[field][0]:
        del changes[field]
    if changes:
        listing = "".join(
            f"\n  {k}: {old!r} in the run, {new!r} now" for k, (old, new) in changes.items()
        )
        raise UsageError(
            f"{run.folder} holds a run with another config:{listing}\n"
            f"Choose a new workdir, or resume with --config={run.folder / 'config.json'}."
            + (f" Only {field} may grow." if field else "")
        )
    for split, checksum in experiment.checksums.items():
        if run.checksums.get(split) != checksum:
            raise UsageError(
                f"The {split} data has changed since {run.folder} was started. "
                "Restore it, or choose a new workdir."
            )


@contextlib.contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    """Locks `folder`. The system releases the lock however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            yield
    except filelock.Timeout:
        raise UsageError(
            f"Another process is training in {folder}. Wait for it, or choose another workdir."
        ) from None
