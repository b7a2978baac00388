"""Keeps the processes of a distributed run in step. With one process, none of this costs anything.

Every process runs the same code on the same data. Process 0 alone writes and logs, and what
depends on the state of the workdir is decided there and sent to the others.
"""

import contextlib
import functools
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from experiments.errors import UsageError

_APART, _STARTING = threading.Event(), threading.Lock()


def is_alone() -> bool:
    """Returns whether no other process takes part. It does not start a backend to find out."""
    return _APART.is_set() or not jax.distributed.is_initialized() or jax.process_count() == 1


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """Lets each process do work of its own, as though it were the only one."""
    _APART.set()
    try:
        yield
    finally:
        _APART.clear()


def unjoined_if_apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function`. While `apart` from others, it does so in a child that knows of none."""
    if _APART.is_set() and jax.distributed.is_initialized():
        with _STARTING:
            child = _child()
        return child.submit(function, *arguments).result()
    return function(*arguments)


def process_index() -> int:
    """Returns which process this is. It starts the backend, and says so if that fails."""
    try:
        return jax.process_index()
    except (RuntimeError, AssertionError) as error:
        platforms = jax.config.values["jax_platforms"]
        raise UsageError(
            f"JAX cannot start its backend ({str(error).strip() or platforms}). "
            "Check the driver and JAX_PLATFORMS, or use the CPU. `groundlab doctor` says more."
        ) from None


def require_joined() -> None:
    """A TPU slice's backend spans its hosts unasked, and each would take itself for the leader."""
    process_index()
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise UsageError(
            f"These devices span {jax.process_count()} hosts. Run the command on each with "
            "--distributed, or from Python call jax.distributed.initialize() first."
        )


def is_leader() -> bool:
    """Returns whether this is the process that writes."""
    return is_alone() or jax.process_index() == 0


def by_leader(action: Callable[[], Any]) -> Any:
    """Runs `action` in process 0, and gives every process its JSON result, or an error."""
    if is_alone():
        return action()
    failure = None
    try:
        message = {"result": action() if is_leader() else None}
    except Exception as error:  # It must be sent too, or the others would wait for ever.
        failure, message = error, {"error": str(error)}
    # One call for both: on JAX 0.12, a CPU collective that is made from different lines hangs.
    message = _broadcast(message)
    if failure:
        raise failure
    if "error" in message:
        raise UsageError(f"Process 0 stopped: {message['error']}")
    return message["result"]


def greatest(number: int) -> int:
    """Returns the greatest `number` that any process has."""
    return number if is_alone() else int(multihost_utils.process_allgather(np.int32(number)).max())


def mesh_of(devices: Sequence[jax.Device], axis: str) -> Mesh:
    """Returns a mesh with one axis."""
    return Mesh(np.array(devices), (axis,))


def place(tree: Any, mesh: Mesh, split: bool) -> Any:
    """Puts arrays that every process has on `mesh`: split along their first axis, or copied."""
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if split else PartitionSpec())
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__),
        jax.tree.map(np.asarray, tree),
    )


def local_copy(tree: Any) -> Any:
    """Returns this process's first copy of arrays that are the same on every device."""
    return jax.tree.map(lambda array: array.addressable_data(0), tree)


@functools.cache
def _child() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_child)


def _start_child() -> None:
    """It takes no accelerator, and ends with its parent, who still needs it after a signal."""
    jax.config.update("jax_platforms", "cpu")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: parent.join() or os._exit(0), daemon=True).start()


def _broadcast(value: Any) -> Any:
    sent = np.frombuffer(json.dumps(value).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(sent))))
    received = multihost_utils.broadcast_one_to_all(np.resize(sent, size))
    return json.loads(np.asarray(received, np.uint8).tobytes())
