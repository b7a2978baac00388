"""The benchmarks, and the comparison of each with its peer. Nothing here starts a backend."""

import dataclasses
import importlib.util
import pkgutil
from typing import Any

import jax
import numpy as np

from experiments.bench.measuring import Measurement, in_fresh_process, measure
from experiments.errors import RunError, UsageError


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """Two ways to do one job. Functions go by name, so that each process imports only its own.

    Attributes:
        peer: What the other way is.
        inputs: A function from `size` to what both sides are given.
        ours: A function from those inputs to an `Entry`.
        theirs: The same, for the peer.
        size: Of the job.
        tolerance: By how much each part of the answers may differ, as a root mean square.
        needs: The peer's library.
        rounds: How many times are taken, after the first run.
        runs: In each round.
        steps: In each run. Times are for one step.
    """

    peer: str
    inputs: str
    ours: str
    theirs: str
    size: int
    tolerance: float
    needs: str = "numpy"
    rounds: int = 7
    runs: int = 1
    steps: int = 1


BENCHMARKS = {
    "reward_epoch": Benchmark(
        "batched PyTorch",
        "learning:reward_inputs",
        "learning:reward_epoch",
        "peers.value_map:reward_epoch",
        size=160,
        tolerance=0.02,  # Rounding errors grow from one update to the next.
        needs="torch",
        rounds=3,
        runs=20,  # One of which copies the target network.
    ),
    "supervised_step": Benchmark(
        "batched PyTorch",
        "learning:supervised_inputs",
        "learning:supervised_step",
        "peers.value_map:supervised_step",
        size=64,  # Over more steps, rounding errors grow as large as a wrong setting's effect.
        tolerance=0.01,
        needs="torch",
        runs=12,
        steps=20,
    ),
    "value_iteration": Benchmark(
        "vectorized NumPy",
        "learning:value_iteration_inputs",
        "learning:value_iteration",
        "peers.value_iteration:value_iteration",
        size=160,
        tolerance=1e-5,
        runs=30,
    ),
    "trellis": Benchmark(
        "hmmlearn's Viterbi",
        "aligning:trellis_inputs",
        "aligning:trellis",
        "peers.viterbi:trellis",
        size=4096,
        tolerance=1e-4,
        needs="hmmlearn",
        runs=5,
    ),
    "exemplar_svms": Benchmark(
        "LIBLINEAR",
        "aligning:exemplar_inputs",
        "aligning:exemplar_svms",
        "peers.liblinear:exemplar_svms",
        size=30,
        tolerance=1e-3,
        needs="sklearn",
        rounds=5,
    ),
    "sweep": Benchmark(
        "separate train commands",
        "commands:sweep_inputs",
        "commands:sweep",
        "commands:separate_commands",
        size=16,
        tolerance=0.02,
        rounds=1,
    ),
}


def require_peer(name: str) -> None:
    """Raises `UsageError` unless there is such a benchmark, and its peer is installed."""
    if name not in BENCHMARKS:
        raise UsageError(f"There is no benchmark {name!r}. Choose one of: {', '.join(BENCHMARKS)}.")
    if not importlib.util.find_spec(needs := BENCHMARKS[name].needs):
        raise UsageError(
            f"{name} needs {needs}, which is not installed. Install the extra that has it: "
            "pip install 'groundlab[bench]'."
        )


def compare(name: str, benchmark: Benchmark, precision: str = "highest") -> dict[str, Any]:
    """Times both sides, back to back. Raises `RunError` if their answers differ.

    The answers are compared at the highest precision. TF32 and bfloat16 part the two sides by as
    much as a wrong setting would.
    """
    inputs = in_fresh_process(_call, f"{__package__}.{benchmark.inputs}", benchmark.size)

    def both(*settings: Any) -> list[Measurement]:
        sides = (f"{__package__}.{side}" for side in (benchmark.ours, benchmark.theirs))
        return [in_fresh_process(measure, side, inputs, *settings) for side in sides]

    ours, theirs = both(benchmark.rounds, benchmark.runs, precision)
    exact, reference = (ours, theirs) if precision == "highest" else both(0, 0, "highest")
    differences = {
        part: float(np.sqrt(np.mean(np.square(value - reference.answer[part]))))
        for part, value in exact.answer.items()
    }
    if not all(each <= benchmark.tolerance for each in differences.values()):
        raise RunError(
            f"{name} and {benchmark.peer} give different answers, so their times mean nothing: "
            f"{differences}, where {benchmark.tolerance} is allowed."
        )
    return {
        "name": name,
        "peer": benchmark.peer,
        "ratio": theirs.seconds / ours.seconds,
        **describe(ours, benchmark.steps),
        **{f"peer_{key}": value for key, value in describe(theirs, benchmark.steps).items()},
        "differences": differences,
    }


def describe(measured: Measurement, steps: int = 1) -> dict[str, Any]:
    """Returns the figures of one side, as JSON values."""
    return {
        "seconds": measured.seconds / steps,
        "spread": [pick(measured.rounds) / steps for pick in (min, max)],
        "compile_seconds": measured.compile_seconds,
        "peak_bytes": measured.host_bytes,
        "peak_device_bytes": measured.device_bytes,
    }


def _call(function: str, *arguments: Any) -> Any:
    with jax.default_matmul_precision("highest"):  # Inputs include the first epoch's draws.
        return pkgutil.resolve_name(function)(*arguments)
