"""Writes and reads one Orbax checkpoint. This is the only module that talks to Orbax.

Orbax's `Checkpointer` and its policies are not used, since it creates its folder when it is opened
and belongs to the main thread. Reading a run must write nothing, and a sweep saves from threads.
"""

import contextlib
import dataclasses
import errno
import json
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
import zstandard
from etils import epath
from flax import serialization
from orbax.checkpoint import v1 as ocp

from experiments.errors import DamagedError, RunError
from experiments.launch import hosts
from experiments.storage.files import is_remote

Result = TypeVar("Result")

CONTENTS = "contents"  # The file of an item that is saved as bytes.

_COMMITTED = "commit_success.txt"  # In a bucket, which cannot rename, Orbax writes this last.
_METADATA = "_CHECKPOINT_METADATA"
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
_PASSING = re.compile(r"UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|PERMISSION_DENIED|UNAUTH")
_PAUSE = 0.2  # Seconds before a second try.
_ORBAX = threading.Lock()  # It numbers a process's operations with one counter.


def pack(tree: Any) -> bytes:
    """Returns a pytree as compressed nested dictionaries, with a checksum.

    Orbax spends a millisecond on each array, which for a small model is most of a save.
    """
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    return compressor.compress(serialization.to_bytes(tree))


def unpack(packed: bytes) -> Any:
    """Returns the nested dictionaries of NumPy arrays that `pack` made of a pytree."""
    return jax.tree.map(np.array, serialization.msgpack_restore(zstandard.decompress(packed)))


def write(path: epath.Path, items: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
    """Writes trees of arrays, or bytes, whole or not at all. Every process must call this."""
    # In a distributed launch, Orbax waits for all processes and writes only process 0's arrays.
    hosts.unjoined_if_apart(_write, path, items, metadata)


def finished_steps(folder: epath.Path) -> list[int]:
    """Returns the numbers of the checkpoints in `folder`. An unfinished one has a longer name."""
    try:
        paths = [path for path in folder.iterdir() if path.name.isdecimal()]
    except FileNotFoundError:
        return []
    return sorted(int(p.name) for p in paths if not is_remote(p) or (p / _COMMITTED).exists())


def withdraw(path: epath.Path, name: str) -> epath.Path:
    """Makes a checkpoint stop counting as finished, at a stroke, and returns where it now is."""
    if not is_remote(path):
        return path.replace(path.parent / name)
    (path / _COMMITTED).unlink()
    return path


def delete(path: epath.Path) -> None:
    """Deletes a checkpoint, so that it is never read half deleted."""
    withdraw(path, f"{path.name}.deleting").rmtree()


def read_metadata(path: epath.Path) -> dict[str, Any]:
    """Orbax's reader takes a disk's fault for a missing file, and opens every array too."""
    return json.loads((path / _METADATA).read_bytes())["custom_metadata"]


def read_tree(path: epath.Path, name: str) -> Any:
    """Returns an item as NumPy arrays, whether or not it was packed."""
    if (packed := path / name / CONTENTS).exists():
        return unpack(packed.read_bytes())
    with _ORBAX, _this_process_only():
        stored = ocp.metadata(path, name).metadata
        targets = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), stored)
        return ocp.load(path, targets, checkpointable_name=name)


def checked_read(path: epath.Path, read: Callable[[], Result]) -> Result:
    """Raises `DamagedError` only if a second try fails too, and not for the machine's sake."""
    with contextlib.suppress(Exception):
        return read()
    time.sleep(_PAUSE)
    try:
        return read()
    except Exception as error:  # Orbax and TensorStore report damage in many ways.
        if fault := _machine_fault(error, path):
            raise fault from error
        cause = first_line(error.__cause__ or error)
        raise DamagedError(f"The checkpoint {path} cannot be read ({cause}).") from error


@dataclasses.dataclass
class _Bytes:
    """An item that is one file. Implements Orbax's `StatefulCheckpointable`."""

    contents: bytes

    async def save(self, directory: Any) -> Awaitable[None]:
        async def write_file() -> None:
            folder = await directory.await_creation()
            if hosts.is_leader():
                (folder / CONTENTS).write_bytes(self.contents)

        return write_file()

    async def load(self, directory: epath.Path) -> Awaitable[None]:
        async def read_file() -> None:
            self.contents = (directory / CONTENTS).read_bytes()

        return read_file()


def _write(path: epath.Path, items: dict[str, Any], metadata: dict[str, Any]) -> None:
    items = {name: _Bytes(x) if isinstance(x, bytes) else x for name, x in items.items()}
    try:
        with _ORBAX:
            ocp.save_checkpointables(path, items, overwrite=True, custom_metadata=metadata)
    except (OSError, ValueError) as error:
        raise _machine_fault(error, path) or error from error.__cause__


def _machine_fault(error: BaseException, path: epath.Path) -> BaseException | None:
    """Returns the error of the disk, the network, the memory or the device behind `error`."""
    cause = error.__cause__ or error.__context__
    if isinstance(error, MemoryError | RuntimeError) and not cause:  # JAX's errors are such.
        return RunError(f"{path} could not be loaded ({first_line(error)}). It was left as it is.")
    # TensorStore puts the system's error, or a remote store's status, in the text.
    code = re.search(r"(?:OS error |os_error_code=')(\d+)", str(error))
    number = error.errno if isinstance(error, OSError) else int(code[1]) if code else None
    if isinstance(error, FileNotFoundError | NotADirectoryError) or number in _ABSENT:
        return None
    if number or isinstance(error, OSError) or _PASSING.search(str(error)):
        return OSError(number, os.strerror(number) if number else first_line(error), str(path))
    return _machine_fault(cause, path) if cause else None


def first_line(error: BaseException) -> str:
    """Returns the start of an error's message, which in Orbax may fill pages."""
    return str(error).partition("\n")[0][:200]


def _this_process_only() -> Any:
    """Lets one process read a step without waiting for the others."""
    context, process = ocp.Context(), hosts.process_index()
    context.multiprocessing.primary_host = process
    context.multiprocessing.active_processes = {process}
    context.multiprocessing.barrier_sync_key_prefix = f"process-{process}"
    return context
