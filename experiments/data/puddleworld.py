"""Finds Puddle World in the data folder, checks it, and caches what is read from it."""

import hashlib
import json
import logging
from pathlib import Path

from experiments.data.fetching import Upstream
from experiments.data.folders import cache_folder, data_folder
from experiments.errors import UsageError
from experiments.files import write_text
from spatial import Task, read_puddleworld
from spatial.data.archives import members

# The authors' own link to the maps has died once. This fork holds the maps and the instructions.
UPSTREAM = Upstream(
    repository="alanamarzoev/spatial-reasoning",
    commit="fb504fbe77a0d74e460af421d23bf06f5ff1e5ca",
    folder="data",
    manifest=Path(__file__).parent / "manifests" / "puddleworld.sha256",
)

_LOG = logging.getLogger(__name__)
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_CACHE_VERSION = 1  # Raise it when the reader's output changes.


def locate() -> Path | None:
    """Returns the folder `puddleworld`, or else an archive inside it or by its name."""
    folder = data_folder() / "puddleworld"
    if any(folder.rglob("local.p")):
        return folder
    candidates = [*sorted(folder.glob("*")), *sorted(folder.parent.glob("puddleworld.*"))]
    return next((path for path in candidates if path.name.endswith(_ARCHIVES)), None)


def verify(source: Path) -> None:
    """Raises `UsageError` unless `source` holds every upstream file, unchanged."""
    found = [(f"/{p}", hashlib.sha256(data).hexdigest()) for p, data in members(source, ".p")]
    for path, checksum in UPSTREAM.checksums().items():
        if not any(name.endswith(f"/{path}") and digest == checksum for name, digest in found):
            raise UsageError(
                f"{source} is there already, but its {path} is missing or fails its checksum. "
                "Move it away, then fetch again."
            )


def load() -> dict[str, list[Task]]:
    """Returns the tasks of each split. The pickles are read again only when they change."""
    source = locate()
    if source is None:
        raise UsageError(
            f"The data set puddleworld is not in {data_folder()}. "
            "Run `groundlab data fetch puddleworld`, "
            "or set GROUNDLAB_DATA to a folder that has it."
        )
    cache = cache_folder() / f"puddleworld-{_fingerprint(source)}.json"
    try:
        cached = json.loads(cache.read_bytes())
        return {
            s: [Task.from_record(r) for r in cached[s]] for s in ("train", "validation", "test")
        }
    except (OSError, ValueError, LookupError, TypeError):
        _LOG.info("Reading %s", source)
    splits = read_puddleworld(source)
    try:
        write_text(cache, json.dumps(splits, default=Task.to_record))
    except OSError as error:
        _LOG.warning(
            "Not caching the data set (%s). Set GROUNDLAB_CACHE to a writable folder.", error
        )
    return splits


def _fingerprint(source: Path) -> str:
    files = sorted(source.rglob("*.p")) if source.is_dir() else [source]
    stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr((_CACHE_VERSION, stamps)).encode()).hexdigest()[:16]
