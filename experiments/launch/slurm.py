"""Submits work as a Slurm job array through submitit, which is the `slurm` extra."""

import dataclasses
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from experiments.errors import UsageError
from experiments.files import Location, is_remote
from experiments.imports import import_extra
from experiments.launch.sbatch import read_parameters

_DEFAULTS = {"job_name": "groundlab", "time": 240, "cpus_per_task": 2}
_MOST_TIMEOUTS = 20  # A job that runs out of time is queued again, this often at most.


@dataclasses.dataclass(frozen=True)
class _Requeued:
    """Work that resumes by itself, so that submitit need only run it again after pre-emption."""

    work: Callable[[], Any]

    def __call__(self) -> None:
        self.work()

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
    try:
        return [job.job_id for job in executor.submit_array([_Requeued(job) for job in jobs])]
    except failure as error:
        raise UsageError(f"Slurm refused the jobs: {str(error).strip()}") from None
