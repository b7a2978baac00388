"""Times one side of a benchmark in a process of its own.

So neither side's threads or memory burden the other, and each has the accelerator to itself.
"""

import contextlib
import multiprocessing
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

Answer = dict[str, Any]  # Numbers and NumPy arrays, by name.


class Entry(NamedTuple):
    """One side of a benchmark, ready to start.

    Attributes:
        run: Does the work once, and waits for the device.
        answer: From the first run's result to what the two sides must agree on. It is not timed.
        device_bytes: Returns the most memory that it has held on an accelerator, if it uses one.
        close: Ends any processes that it has started.
        figures: Returns what else it has measured of its last run, by name.
    """

    run: Callable[[], Any]
    answer: Callable[[Any], Answer]
    device_bytes: Callable[[], int | None] = lambda: None
    close: Callable[[], Any] = lambda: None
    figures: Callable[[], dict[str, float]] = dict


class Measurement(NamedTuple):
    """The seconds of the first run and of a run in each later round, and the peaks of memory."""

    answer: Answer
    first: float
    rounds: list[float]
    host_bytes: int
    device_bytes: int | None
    figures: dict[str, float]

    @property
    def seconds(self) -> float:
        """The median time of a run, after the first."""
        return statistics.median(self.rounds)

    @property
    def compile_seconds(self) -> float:
        """What the first run took beyond that: tracing, compiling and warming up."""
        return max(self.first - self.seconds, 0.0)


def measure(
    side: str, inputs: Any, rounds: int, runs: int, precision: str = "highest"
) -> Measurement:
    """Times `rounds` of `runs` each. `side` names a function from `inputs` to an `Entry`."""
    prepare = pkgutil.resolve_name(side)
    with _at_precision(precision), contextlib.closing(prepare(inputs)) as entry:
        return _time(entry, rounds, runs)


def _at_precision(precision: str) -> contextlib.AbstractContextManager[Any]:
    """Sets whichever libraries the side has imported, so that both sides round alike."""
    if torch := sys.modules.get("torch"):
        torch.backends.cuda.matmul.allow_tf32 = precision != "highest"
        torch.backends.cudnn.allow_tf32 = precision != "highest"
    jax = sys.modules.get("jax")
    return jax.default_matmul_precision(precision) if jax else contextlib.nullcontext()


def _time(entry: Entry, rounds: int, runs: int) -> Measurement:
    start = time.perf_counter()
    result = entry.run()
    first = time.perf_counter() - start
    answer = {name: np.array(value) for name, value in entry.answer(result).items()}

    def time_round() -> float:
        start = time.perf_counter()
        for _ in range(runs):
            entry.run()
        return (time.perf_counter() - start) / runs

    times = [time_round() for _ in range(rounds)]
    return Measurement(
        answer, first, times, _peak_resident_bytes(), entry.device_bytes(), entry.figures()
    )


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `function(*arguments)`. Unlike a spawned process, it inherits no peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def _peak_resident_bytes() -> int:
    """Of this process, or of the largest command that it ran."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return max(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024)
