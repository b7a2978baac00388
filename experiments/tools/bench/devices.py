"""What the benchmarks ask of JAX's device."""

import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from experiments.launch.cores import count_cores
from experiments.tools.bench.measuring import Answer, Entry

_SIDE = 2048


def jax_entry(run: Callable[[], Any], answer: Callable[[Any], Answer]) -> Entry:
    """Returns an entry that waits for its results, and that knows its device's memory."""
    return Entry(lambda: jax.block_until_ready(run()), answer, _peak_bytes)


def describe_machine() -> dict[str, Any]:
    """Returns the device, and as its arithmetic peak the rate of a large float32 matrix product."""
    matrix, square = jnp.ones((_SIDE, _SIDE)), jax.jit(lambda x: jnp.dot(x, x, precision="highest"))
    seconds = min(timeit.repeat(lambda: square(matrix).block_until_ready(), number=1, repeat=10))
    return {
        "device": jax.local_devices()[0].device_kind,
        "cores": count_cores(),
        "jax": jax.__version__,
        "peak_gflops": 2 * _SIDE**3 / seconds / 1e9,
    }


def _peak_bytes() -> int | None:
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
