"""Writes files so that a reader finds the old contents or the new, never a part."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from etils import epath

from experiments.errors import BusyError, UsageError

Location = str | os.PathLike[str]  # On this machine, or in a bucket such as gs://name/folder.

_NEAR = 4  # How many folders up from a run its project may be.


def is_remote(path: Location) -> bool:
    """Returns whether `path` is in a bucket."""
    return "://" in os.fspath(path)


def absolute(path: Location) -> epath.Path:
    """Returns a path that means the same from any working folder."""
    return epath.Path(path) if is_remote(path) else epath.Path(path).expanduser().resolve()


def find_moved(old: str, folder: Location) -> Path | None:
    """If the path `old` is gone, returns its longest tail that exists near `folder`."""
    if is_remote(folder) or not Path(old).is_absolute() or Path(old).exists():
        return None
    parts, parents = Path(old).parts, Path(folder).resolve().parents[:_NEAR]
    tails = (Path(*parts[first:]) for first in range(1, len(parts)))
    return next(
        (parent / tail for tail in tails for parent in parents if (parent / tail).exists()), None
    )


def write_bytes(location: Location, contents: bytes) -> None:
    """Replaces a file in one step, making its folder if need be."""
    if is_remote(location):  # An object appears only once all of it is there.
        epath.Path(location).write_bytes(contents)
        return
    path = Path(location)
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        path.write_bytes(contents)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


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


def require_format(folder: Location, version: object, readable: int) -> None:
    """Raises `UsageError` unless `folder` has the format version that this release reads."""
    if version != readable:
        raise UsageError(
            f"{folder} has format version {version}, and this release reads {readable}. "
            "Upgrade groundlab."
        )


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
