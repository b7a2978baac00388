"""The benchmarks, and the comparison of each with its peers. Nothing here starts a backend."""

import dataclasses
import importlib.util
import pkgutil
from typing import Any, NamedTuple

import jax
import numpy as np

from experiments.errors import RunError, UsageError
from experiments.tools.bench.measuring import Measurement, in_fresh_process, measure


class Peer(NamedTuple):
    """Another way to do a benchmark's job.

    Attributes:
        name: What it is.
        side: A function from the inputs to an `Entry`.
        needs: Its library.
    """

    name: str
    side: str
    needs: str = "numpy"


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """Several ways to do one job. Functions go by name, so that each process imports only its own.

    Attributes:
        inputs: A function from `size` to what every side is given.
        ours: A function from those inputs to an `Entry`.
        peers: The ratio is to the fastest.
        size: Of the job.
        tolerance: By how much each part of the answers may differ, as a root mean square.
        rounds: How many times are taken, after the first run.
        runs: In each round.
        steps: In each run. Times are for one step.
    """

    inputs: str
    ours: str
    peers: tuple[Peer, ...]
    size: int
    tolerance: float
    rounds: int = 7
    runs: int = 1
    steps: int = 1

    def lacking(self) -> list[str]:
        """Returns the peers' libraries that are not installed."""
        return [peer.needs for peer in self.peers if not importlib.util.find_spec(peer.needs)]


def _torch(module: str, job: str) -> tuple[Peer, ...]:
    return (
        Peer("eager PyTorch", f"peers.{module}:{job}", "torch"),
        Peer("compiled PyTorch", f"peers.{module}:compiled_{job}", "torch"),
    )


def _numba(job: str) -> tuple[Peer, ...]:
    return (Peer("parallel Numba", f"peers.numba_loops:{job}", "numba"),)


BENCHMARKS = {
    "reward_epoch": Benchmark(
        "learning:reward_inputs",
        "learning:reward_epoch",
        _torch("value_map", "reward_epoch"),
        size=160,
        tolerance=0.02,  # Rounding errors grow from one update to the next.
        rounds=3,
        runs=20,  # One of which copies the target network.
    ),
    "supervised_step": Benchmark(
        "learning:supervised_inputs",
        "learning:supervised_step",
        _torch("value_map", "supervised_step"),
        size=64,  # Over more steps, rounding errors grow as large as a wrong setting's effect.
        tolerance=0.01,
        runs=12,
        steps=20,
    ),
    "planner_step": Benchmark(
        "planning:inputs",
        "planning:planner_step",
        _torch("planner", "planner_step"),
        size=64,
        tolerance=1e-5,
        runs=3,
        steps=20,
    ),
    "value_iteration": Benchmark(
        "learning:value_iteration_inputs",
        "learning:value_iteration",
        _numba("value_iteration"),
        size=160,
        tolerance=1e-5,
        runs=30,
    ),
    "env_steps": Benchmark(
        "stepping:inputs",
        "stepping:env_steps",
        (Peer("navix", "peers.navix_room:env_steps", "navix"),),
        size=1024,
        tolerance=0.0,  # The worlds differ, so there is no answer to compare.
        runs=3,
        steps=128,
    ),
    "trellis": Benchmark(
        "aligning:trellis_inputs",
        "aligning:trellis",
        _numba("trellis"),
        size=4096,
        tolerance=1e-4,
        runs=20,
    ),
    "forward_backward": Benchmark(
        "aligning:chain_inputs",
        "aligning:smoothing",
        _numba("forward_backward"),
        size=32,
        tolerance=1e-4,
        runs=10,
    ),
    "exemplar_svms": Benchmark(
        "aligning:exemplar_inputs",
        "aligning:exemplar_svms",
        (Peer("LIBLINEAR on all cores", "peers.liblinear:exemplar_svms", "sklearn"),),
        size=30,
        tolerance=1e-3,
        rounds=5,
    ),
    "sweep": Benchmark(
        "sweeping:inputs",
        "sweeping:sweep",
        (Peer("bare train_trials", "sweeping:bare"),),
        size=16,
        tolerance=1e-3,
        rounds=1,
    ),
}


def require_peer(name: str) -> None:
    """Raises `UsageError` unless there is such a benchmark, and its peers are installed."""
    if name not in BENCHMARKS:
        raise UsageError(f"There is no benchmark {name!r}. Choose one of: {', '.join(BENCHMARKS)}.")
    if lacking := BENCHMARKS[name].lacking():
        raise UsageError(
            f"{name} needs {lacking[0]}, which is not installed. Install the extra that has it: "
            "pip install 'groundlab[bench]'."
        )


def compare(name: str, benchmark: Benchmark, precision: str = "highest") -> dict[str, Any]:
    """Times every side, back to back. Raises `RunError` if their answers differ.

    The answers are compared at the highest precision. TF32 and bfloat16 part the two sides by as
    much as a wrong setting would.
    """
    inputs = in_fresh_process(_call, f"{__package__}.{benchmark.inputs}", benchmark.size)

    def every_side(*settings: Any) -> list[Measurement]:
        sides = (benchmark.ours, *(peer.side for peer in benchmark.peers))
        return [in_fresh_process(measure, f"{__package__}.{s}", inputs, *settings) for s in sides]

    ours, *timed = every_side(benchmark.rounds, benchmark.runs, precision)
    exact, *references = (ours, *timed) if precision == "highest" else every_side(0, 0, "highest")
    peers = []
    for peer, theirs, reference in zip(benchmark.peers, timed, references, strict=True):
        differences = {
            part: float(np.sqrt(np.mean(np.square(value - exact.answer[part]))))
            for part, value in reference.answer.items()
        }
        if not all(each <= benchmark.tolerance for each in differences.values()):
            raise RunError(
                f"{name} and {peer.name} give different answers, so their times mean nothing: "
                f"{differences}, where {benchmark.tolerance} is allowed."
            )
        peers.append((peer.name, describe(theirs, benchmark.steps), differences))
    fastest, figures, differences = min(peers, key=lambda peer: peer[1]["seconds"])
    own = describe(ours, benchmark.steps)
    return {
        "name": name,
        "peer": fastest,
        "ratio": figures["seconds"] / own["seconds"],
        **own,
        **{f"peer_{key}": value for key, value in figures.items()},
        "differences": differences,
        "peers": [{"name": peer, **each} for peer, each, _ in peers],
    }


def describe(measured: Measurement, steps: int = 1) -> dict[str, Any]:
    """Returns the figures of one side, as JSON values."""
    return {
        "seconds": measured.seconds / steps,
        "spread": [pick(measured.rounds) / steps for pick in (min, max)],
        "compile_seconds": measured.compile_seconds,
        "peak_bytes": measured.host_bytes,
        "peak_device_bytes": measured.device_bytes,
        **measured.figures,
    }


def _call(function: str, *arguments: Any) -> Any:
    with jax.default_matmul_precision("highest"):  # Inputs include the first epoch's draws.
        return pkgutil.resolve_name(function)(*arguments)
