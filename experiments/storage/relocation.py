"""Finds the files that a stored config names, after they have moved along with its folder."""

import functools
import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from experiments.storage.files import Location, is_remote, read_json

DIGESTS = "file_digests"  # In a run's manifest: the `digest` of each file, by its config field.

_NEAR = 4  # How many folders up from a run its project may be.
_warn_once = functools.cache(logging.getLogger(__name__).warning)


def digest(path: Path) -> str:
    """Returns the SHA-256 of a file, which is read again only if it has changed."""
    status = path.stat()
    return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache
def _digest(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def relocate(fields: Mapping[str, Any], folder: Location) -> dict[str, Any]:
    """Returns stored `fields`, with the paths that are gone replaced by ones near `folder`.

    All must have moved alike, and a file must have the digest that the run in `folder` recorded.
    Where there is none to check, its whole folder must be gone: a lone file was deleted, not moved.
    """
    paths = {
        name: Path(value)
        for name, value in fields.items()
        if name.startswith(("data.", "init.run")) and isinstance(value, str)
    }
    gone = {name: path for name, path in paths.items() if path.is_absolute() and not path.exists()}
    if not gone or is_remote(folder):
        return dict(fields)
    manifest = Path(folder, "run.json")
    digests = read_json(manifest).get(DIGESTS, {}) if manifest.exists() else {}

    def fits(name: str, candidate: Path) -> bool:
        if name in digests:
            return candidate.is_file() and digest(candidate) == digests[name]
        return candidate.exists() and not gone[name].parent.exists()

    def found_if_moved(old: Path, new: Path) -> dict[str, str]:
        moved = {k: new / p.relative_to(old) for k, p in gone.items() if p.is_relative_to(old)}
        return {name: str(path) for name, path in moved.items() if fits(name, path)}

    sources = dict.fromkeys(old for path in gone.values() for old in reversed(path.parents))
    targets = Path(folder).resolve().parents[:_NEAR]
    found = max(
        (found_if_moved(old, new) for old in sources for new in targets), key=len, default={}
    )
    for name, path in found.items():
        _warn_once(f"{fields[name]} is gone. Taking {path} for {name}.")
    return {**fields, **found}
