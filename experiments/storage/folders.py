"""The folders for data sets, which may be read-only, and for what is derived from them."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """Returns `$GROUNDLAB_DATA`, or a folder in the user's cache."""
    return _folder("GROUNDLAB_DATA", "data")


def cache_folder() -> Path:
    """Returns `$GROUNDLAB_CACHE`, or a folder in the user's cache. It is safe to delete."""
    return _folder("GROUNDLAB_CACHE", "derived")


def _folder(variable: str, name: str) -> Path:
    chosen = os.environ.get(variable) or platformdirs.user_cache_path("groundlab") / name
    return Path(chosen).expanduser().resolve()
