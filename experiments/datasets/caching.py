"""Keeps what a slow reader gives, until its files change."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from experiments.storage.files import write_text
from experiments.storage.folders import cache_folder
from spatial import Task

Value = TypeVar("Value")

_LOG = logging.getLogger(__name__)


def cached(
    name: str, sources: Sequence[Path], read: Callable[[], Any], parse: Callable[[Any], Value]
) -> Value:
    """Returns `parse(read())`. `read` gives JSON values, and runs only if the cache lacks them.

    `name` should hold a version, to be raised when the reader's output changes.
    """
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in sources]
    cache = cache_folder() / f"{name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}.json"
    try:
        return parse(json.loads(cache.read_bytes()))
    except (OSError, ValueError, LookupError, TypeError):
        text = json.dumps(read())
    try:
        write_text(cache, text)
    except OSError as error:
        _LOG.warning(
            "Not caching the data set (%s). Set GROUNDLAB_CACHE to a writable folder.", error
        )
    return parse(json.loads(text))


def cached_tasks(
    name: str, sources: Sequence[Path], root: Path, reader: Callable[[Path], dict[str, list[Task]]]
) -> dict[str, list[Task]]:
    """Returns `reader(root)`, the tasks of each split, through the cache."""

    def read() -> dict[str, Any]:
        _LOG.info("Reading %s", root)
        return {split: [t.to_record() for t in tasks] for split, tasks in reader(root).items()}

    def parse(stored: Any) -> dict[str, list[Task]]:
        return {s: [*map(Task.from_record, stored[s])] for s in ("train", "validation", "test")}

    return cached(name, sources, read, parse)
