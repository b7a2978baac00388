"""The checkpoints that the trials of a job share while they train.

A save costs about the same however little is in it. So a job saves the backlogs of all its trials
as one zip archive, in `jobs/ID/STEP` beside their folders, and each trial has a pointer to `ID`.
A trial that ends writes its backlog in its own folder, and drops the pointer.
"""

import contextlib
import functools
import io
import logging
import uuid
import zipfile
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from etils import epath

from experiments.errors import BusyError, DamagedError
from experiments.runs import serialization
from experiments.runs.backlog import Backlog
from experiments.storage.files import absolute, sole_writer, write_text

Result = TypeVar("Result")

_LOG = logging.getLogger(__name__)
_JOBS, _POINTER, _ARCHIVE = "jobs", "checkpoints/job.txt", "trials"
_KEPT = 2  # So that there is one to fall back on.


class JobCheckpoints:
    """While entered, saves a job's trials in the background, one save at a time.

    A thread does all of a save. Orbax's own would leave the packing and the pointers to this one.
    """

    def __init__(self, sweep: epath.Path) -> None:
        self._folder = absolute(sweep) / _JOBS / uuid.uuid4().hex[:12]
        self._saving: Future[None] | None = None
        self._cleanup = contextlib.ExitStack()
        self._thread = ThreadPoolExecutor(1, "checkpoints")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup, self._thread:
            self.wait()

    def save(self, step: int, backlogs: Mapping[str, Backlog]) -> None:
        """Starts to save the trials of these names."""
        self.wait()
        self._saving = self._thread.submit(self._write, step, backlogs)

    def wait(self) -> None:
        """Waits for any save, and raises its error."""
        if saving := self._saving:
            self._saving = None
            saving.result()

    def _write(self, step: int, backlogs: Mapping[str, Backlog]) -> None:
        with zipfile.ZipFile(contents := io.BytesIO(), "w") as archive:
            for name, backlog in backlogs.items():
                archive.writestr(name, backlog.to_bytes())
        if not (earlier := serialization.finished_steps(self._folder)):
            self._cleanup.callback(_delete_if_unused, self._folder)
            self._cleanup.enter_context(sole_writer(self._folder))
        steps = {name: sorted(backlog.steps) for name, backlog in backlogs.items()}
        serialization.write(self._folder / str(step), {_ARCHIVE: contents.getvalue()}, steps)
        for name in () if earlier else backlogs:
            write_text(self._folder.parents[1] / name / _POINTER, self._folder.name)
        for old in [*earlier, step][:-_KEPT]:
            serialization.delete(self._folder / str(old))


def shared_steps(trial: epath.Path) -> list[int]:
    """Returns the steps of a trial that a job holds."""
    return _read(trial, lambda path: _steps_by_trial(path).get(trial.name)) or []


def shared_backlog(trial: epath.Path) -> Backlog:
    """Returns what a job holds of a trial, which may be nothing."""

    def read(path: epath.Path) -> Backlog:
        with (path / _ARCHIVE / serialization.CONTENTS).open("rb") as file:
            return Backlog.from_bytes(zipfile.ZipFile(file).read(trial.name))

    return _read(trial, read) or Backlog()


def is_shared(trial: epath.Path) -> bool:
    """Returns whether a trial points to a job."""
    return (trial / _POINTER).exists()


def stop_sharing(trial: epath.Path) -> None:
    """Drops a trial's pointer, once its own folder has all that the job held of it."""
    (trial / _POINTER).unlink(missing_ok=True)


def delete_unused(sweep: epath.Path) -> None:
    """Deletes the checkpoints of jobs that have ended, and that no trial points to."""
    for job in (sweep / _JOBS).glob("*"):
        _delete_if_unused(absolute(job))
    with contextlib.suppress(OSError, ValueError):  # It stays unless it is empty.
        (sweep / _JOBS).rmdir()


def _delete_if_unused(job: epath.Path) -> None:
    with contextlib.suppress(BusyError, FileNotFoundError):
        with sole_writer(job):  # A job that has let go of its folder never comes back to it.
            paths = [job / str(step) for step in serialization.finished_steps(job)]
        try:
            names = [name for path in paths for name in _steps_by_trial(path)]
        except (FileNotFoundError, ValueError):  # It is damaged, so ask every trial.
            names = [path.name for path in job.parents[1].iterdir() if path.is_dir()]
        if all(_job_of(job.parents[1] / name) != job for name in names):
            job.rmtree()


def _job_of(trial: epath.Path) -> epath.Path | None:
    try:
        name = (trial / _POINTER).read_text()
    except FileNotFoundError:
        return None
    return trial.parent / _JOBS / name if name.isalnum() else None


def _read(trial: epath.Path, read: Callable[[epath.Path], Result]) -> Result | None:
    """Reads the latest whole checkpoint of the trial's job, which may be saving meanwhile."""
    tried: set[epath.Path] = set()
    while job := _job_of(trial):
        paths = [job / str(step) for step in serialization.finished_steps(job)]
        if not (untried := [path for path in paths if path not in tried]):
            break
        tried.add(path := untried[-1])
        try:
            return serialization.checked_read(path, functools.partial(read, path))
        except DamagedError as error:
            if path.exists():
                _LOG.warning("%s Falling back on the step before it.", error)
    return None


_steps_by_trial = functools.lru_cache(serialization.read_metadata)  # A checkpoint never changes.
