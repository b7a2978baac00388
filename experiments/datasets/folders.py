"""The folders for data sets, which may be read-only, and for what is derived from them."""

import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from experiments.errors import UsageError


def data_folder() -> Path:
    """Returns `$GROUNDLAB_DATA`, or a folder in the user's cache."""
    return _folder("GROUNDLAB_DATA", "data")


def cache_folder() -> Path:
    """Returns `$GROUNDLAB_CACHE`, or a folder in the user's cache. It is safe to delete."""
    return _folder("GROUNDLAB_CACHE", "derived")


def complete_folder(name: str, paths: Iterable[str]) -> Path | None:
    """Returns the data set's folder, if it has all these files."""
    folder = data_folder() / name
    return folder if all((folder / path).is_file() for path in paths) else None


def missing_data_set(name: str) -> UsageError:
    """Returns the error for a data set that is absent, or there in part."""
    return UsageError(
        f"The data set {name} is not in {data_folder()}, or not all of it. "
        f"Run `groundlab data fetch {name}`, or set GROUNDLAB_DATA to a folder that has it."
    )


def _folder(variable: str, name: str) -> Path:
    chosen = os.environ.get(variable) or platformdirs.user_cache_path("groundlab") / name
    return Path(chosen).expanduser().resolve()
