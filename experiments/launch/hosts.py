"""Keeps the processes of a distributed run in step. With one process, none of this costs anything.

Every process runs the same code on the same data. Process 0 alone writes and logs, and what
depends on the state of the workdir is decided there and sent to the others.
"""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from experiments.errors import UsageError


def is_alone() -> bool:
    """Returns whether this is the only process. It does not start a backend to find out."""
    return not jax.distributed.is_initialized() or jax.process_count() == 1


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


def all_devices(axis: str, needed: int | None = None) -> Mesh:
    """Returns a mesh with one axis over all devices, or if this process is alone, those needed."""
    return Mesh(np.array(jax.devices()[: needed if is_alone() else None]), (axis,))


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


def _broadcast(value: Any) -> Any:
    sent = np.frombuffer(json.dumps(value).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(sent))))
    received = multihost_utils.broadcast_one_to_all(np.resize(sent, size))
    return json.loads(np.asarray(received, np.uint8).tobytes())
