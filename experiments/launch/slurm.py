"""Submits work as a Slurm job array through submitit, which is the `slurm` extra."""

import contextlib
import dataclasses
import os
import shutil
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from experiments.errors import Stopped, UsageError
from experiments.imports import import_extra
from experiments.launch.sbatch import read_parameters
from experiments.launch.signals import request_stop
from experiments.storage.files import Location, is_remote

_DEFAULTS = {"job_name": "groundlab", "time": 240, "cpus_per_task": 2, "signal_delay_s": 90}
_WAITED_SHARE = 2 / 3
_MOST_TIMEOUTS = 20  # A job that runs out of time is queued again, this often at most.


@dataclasses.dataclass(frozen=True)
class _Requeued:
    """Work that resumes by itself, so that submitit need only run it again after pre-emption."""

    work: Callable[[], Any]
    notice: float  # The seconds between Slurm's warning and the end of the job.

    def __call__(self) -> None:
        """Holds back submitit's handler, which requeues and exits, until training has saved."""
        warning = signal.Signals[f"SIG{import_extra('submitit', 'slurm').JobEnvironment.USR_SIG}"]
        requeue = signal.getsignal(warning)
        # A chunk may be too long to wait for, and a job that is killed is not queued again.
        deadline = threading.Timer(self.notice * _WAITED_SHARE, os.kill, (os.getpid(), warning))

        def save_first(number: int, _: object) -> None:
            signal.signal(warning, requeue)
            request_stop(number)
            deadline.start()

        signal.signal(warning, save_first)
        # This comes with pre-emption too, but alone it may mean that the job was cancelled.
        signal.signal(signal.SIGTERM, lambda number, _: request_stop(number))
        try:
            while not self._finishes():
                if deadline.ident:
                    deadline.cancel()
                    signal.raise_signal(warning)
        finally:
            deadline.cancel()

    def _finishes(self) -> bool:
        with contextlib.suppress(Stopped):
            self.work()
            return True
        return False

    def checkpoint(self) -> Any:
        return import_extra("submitit.helpers", "slurm").DelayedSubmission(self)


def make_executor(folder: Location, parameters: Mapping[str, str], platform: str | None) -> Any:
    """Returns an executor that keeps its files in `folder`. It writes and submits nothing yet."""
    submitit = import_extra("submitit", "slurm")
    if is_remote(folder):
        raise UsageError("Slurm needs a workdir on the cluster's shared disk, not in a bucket.")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UsageError("There is no sbatch or srun here. Submit from the cluster's login node.")
    executor = submitit.SlurmExecutor(folder, max_num_timeout=_MOST_TIMEOUTS)
    given = read_parameters(parameters, platform)
    try:
        executor.update_parameters(**_DEFAULTS | given)
    except (ValueError, TypeError, AssertionError) as error:
        raise UsageError(f"A --slurm parameter is wrong: {error}") from None
    return executor


def submit(executor: Any, jobs: Sequence[Callable[[], Any]]) -> list[str]:
    """Submits `jobs` as one array, and returns their ids. Each must be safe to run again."""
    failure = import_extra("submitit.core.utils", "slurm").FailedJobError
    notice = executor.parameters["signal_delay_s"]
    try:
        return [job.job_id for job in executor.submit_array([_Requeued(j, notice) for j in jobs])]
    except failure as error:
        raise UsageError(f"Slurm refused the jobs: {str(error).strip()}") from None
