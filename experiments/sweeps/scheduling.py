"""Runs a sweep's jobs side by side, each on devices of its own."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax

from experiments.launch.signals import holding_signals
from experiments.sweeps.jobs import Job

_LEAST_PARALLEL = 16
_TRIALS_TO_FILL = 256  # An accelerator. The models are so small that a narrower program idles it.


def default_parallel(platform: str | None, devices: int) -> int:
    """Returns how many trials at once keep a host's devices busy."""
    return max(_LEAST_PARALLEL, devices * (1 if platform in (None, "cpu") else _TRIALS_TO_FILL))


def devices_needed(width: int, available: int) -> int:
    """Returns the fewest devices on which a job is as quick as on all, and so pads the least."""
    return -(-width // -(-width // available))


def run_jobs(
    jobs: Sequence[Job],
    work: Callable[[Job, Sequence[Any]], None],
    devices: Sequence[Any],
    parallel: int,
) -> None:
    """Calls `work` with each job and its devices, once those are free and `parallel` allows.

    After a signal or an error, no job starts, and those that have started are waited for.
    """
    needs = [devices_needed(job.width, len(devices)) for job in jobs]
    if len(jobs) < 2 or sum(sorted(needs)[:2]) > len(devices):  # No two fit at once.
        for job, count in zip(jobs, needs, strict=True):
            work(job, devices[:count])
        return

    waiting, free, room = list(zip(jobs, needs, strict=True)), list(devices), parallel
    ended: queue.SimpleQueue[tuple[Job, list[Any]]] = queue.SimpleQueue()
    errors: list[BaseException] = []

    def run(job: Job, own: list[Any]) -> None:
        try:
            with jax.default_device(own[0]):
                work(job, own)
        except BaseException as error:
            errors.append(error)
        finally:
            ended.put((job, own))

    with holding_signals() as signals:
        while len(free) < len(devices) or (waiting and not (errors or signals)):
            fitting = [(job, n) for job, n in waiting if n <= len(free) and job.width <= room]
            if fitting and not (errors or signals):
                job, count = waiting.pop(waiting.index(fitting[0]))
                own, free, room = free[:count], free[count:], room - job.width
                threading.Thread(target=run, args=(job, own), daemon=True).start()
            else:
                job, own = ended.get()
                free, room = sorted(free + own, key=devices.index), room + job.width
    if errors:
        raise errors[0]
