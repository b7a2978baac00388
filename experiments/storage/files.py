"""Writes files so that a reader finds the old contents or the new, never a part."""

import contextlib
import glob
import json
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from etils import epath

from experiments.errors import BusyError, UsageError

Location = str | os.PathLike[str]  # On this machine, or in a bucket such as gs://name/folder.


def is_remote(path: Location) -> bool:
    """Returns whether `path` is in a bucket."""
    return "://" in os.fspath(path)


def absolute(path: Location) -> epath.Path:
    """Returns a path that means the same from any working folder."""
    return epath.Path(path) if is_remote(path) else epath.Path(path).expanduser().resolve()


def write_bytes(location: Location, contents: bytes) -> None:
    """Replaces a file in one step and keeps its permissions. Makes its folder if need be."""
    if is_remote(location):  # An object appears only once all of it is there.
        epath.Path(location).parent.mkdir(parents=True, exist_ok=True)
        epath.Path(location).write_bytes(contents)
        return
    path = Path(location)
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        path.write_bytes(contents)
        return
    path = path.resolve()
    try:
        while not _replace(path, contents):
            pass
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    # These are from writers that were killed. One that is still at work just tries again.
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        with contextlib.suppress(OSError):
            leftover.unlink()


def _replace(path: Path, contents: bytes) -> bool:
    """Returns false if another writer of `path` cleared our partial file away."""
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.stat() if path.exists() else None
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    mode = 0o600 if old else 0o666  # Nobody else may open it before it has the old permissions.
    with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        try:
            if old:
                with contextlib.suppress(OSError):  # Only a member can give a file to a group.
                    os.fchown(file.fileno(), -1, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
            partial.replace(path)
        except FileNotFoundError:
            return False
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
    return True


def append_bytes(location: Location, contents: bytes) -> None:
    """Adds to the end of a file, and does not wait for the disk. An object is written anew."""
    if is_remote(location):
        path = epath.Path(location)
        write_bytes(path, (path.read_bytes() if path.exists() else b"") + contents)
        return
    try:
        with Path(location).open("ab") as file:
            file.write(contents)
    except OSError as error:  # A failed write does not name its file.
        raise OSError(error.errno, error.strerror, os.fspath(location)) from None


def write_text(location: Location, text: str) -> None:
    """Replaces a file with `text` in UTF-8. Half an emoji, which JSON allows, becomes "?"."""
    write_bytes(location, text.encode(errors="replace"))


def write_json(location: Location, value: Any) -> None:
    """Replaces a file with `value` as indented JSON."""
    write_text(location, json.dumps(value, indent=2) + "\n")


def read_json(location: Location) -> Any:
    """Returns the object that one of our own JSON files holds."""
    try:
        return dict(json.loads(epath.Path(location).read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"{location} cannot be read ({error}). Restore it from a copy.") from None


@contextlib.contextmanager
def sole_writer(folder: epath.Path) -> Iterator[None]:
    """Makes and locks `folder`, until the process ends at the latest. A bucket has no locks."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            if not is_remote(folder):
                stack.enter_context(filelock.FileLock(Path(folder, ".lock"), blocking=False))
        except filelock.Timeout:
            raise BusyError(
                f"Another process is training in {folder}. Wait for it, or choose another workdir."
            ) from None
        yield
