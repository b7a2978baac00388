"""Downloads a data set from GitHub: whole and verified, or not at all."""

import contextlib
import functools
import hashlib
import shutil
import tempfile
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.request import url2pathname

from tqdm.contrib.concurrent import thread_map

from experiments.errors import UsageError
from experiments.storage.files import write_bytes
from experiments.storage.folders import cache_folder

GITHUB = "https://raw.githubusercontent.com"
MANIFESTS = Path(__file__).parent / "manifests"

_RETRIES, _TIMEOUT = 4, 30.0
_BUSY = (429, 500, 502, 503, 504)


class RemoteFile(NamedTuple):
    """A file of a data set."""

    source: str  # OWNER/NAME/COMMIT/PATH.
    path: str  # In the data set's folder.
    fault: Callable[[bytes], str | None]  # What is wrong with these contents, if anything.


def pinned(source: str, path: str, checksum: str) -> RemoteFile:
    """Returns the file whose SHA-256 must be `checksum`."""

    def fault(contents: bytes) -> str | None:
        matches = hashlib.sha256(contents).hexdigest() == checksum
        return None if matches else "does not match its pinned checksum"

    return RemoteFile(source, path, fault)


def read_manifest(manifest: Path, folder: str) -> list[RemoteFile]:
    """Returns the files under the upstream `folder` that `manifest` lists, as `sha256sum` does."""
    lines = manifest.read_text(encoding="utf-8").splitlines()
    return [pinned(f"{folder}/{path}", path, checksum) for checksum, path in map(str.split, lines)]


def verify(files: Sequence[RemoteFile], folder: Path) -> None:
    """Raises `UsageError` if one of `files` is in `folder` and is not as it should be."""
    for file in files:
        path = folder / file.path
        if path.exists() and (fault := file.fault(path.read_bytes())):
            raise UsageError(f"{path} is there already, but {fault}. Move it away and fetch again.")


def fetch(files: Sequence[RemoteFile], destination: Path, mirror: str = GITHUB) -> None:
    """Adds those of `files` that `destination` lacks, once all have come from `MIRROR/SOURCE`.

    Until then they wait in the cache, where a later call finds them.
    """
    if not mirror.startswith(("http://", "https://", "file://")):
        raise UsageError(f"The mirror {mirror!r} is not a URL. Begin it with https:// or http://.")
    verify(files, destination)
    missing = [file for file in files if not (destination / file.path).exists()]
    destination.parent.mkdir(parents=True, exist_ok=True)
    waiting = cache_folder() / "downloads" / destination.name
    download = functools.partial(_download, mirror.rstrip("/"), waiting)
    thread_map(
        download, missing, max_workers=4, desc=destination.name, unit="file", mininterval=0.5
    )
    with tempfile.TemporaryDirectory(prefix=".fetching-", dir=destination.parent) as staging:
        (staged := Path(staging, destination.name)).mkdir()
        for file in missing:
            write_bytes(staged / file.path, (waiting / file.path).read_bytes())
        _move_into(staged, destination)
    shutil.rmtree(waiting, ignore_errors=True)


def _move_into(staged: Path, destination: Path) -> None:
    if not destination.exists():
        staged.replace(destination)
        return
    for path in sorted(staged.iterdir()):
        _move_into(path, destination / path.name)


def _download(mirror: str, folder: Path, file: RemoteFile) -> None:
    url, path = f"{mirror}/{urllib.parse.quote(file.source)}", folder / file.path
    if path.exists() and not file.fault(path.read_bytes()):
        return
    try:
        cause = file.fault(contents := _read(url))
    except OSError as error:
        cause = f"could not be downloaded ({error})"
    if cause:
        raise UsageError(
            f"{url} {cause}. Check the connection and fetch again, which gets only the files that "
            "have not come yet, or give another source with --mirror=URL."
        )
    write_bytes(path, contents)


def _read(url: str) -> bytes:
    """Tries again after a broken connection or a busy server, and waits as long as that asks."""
    if url.startswith("file:"):
        return Path(url2pathname(urllib.parse.urlsplit(url).path)).read_bytes()
    import requests  # noqa: PLC0415  It is slow to import.
    from urllib3 import Retry  # noqa: PLC0415

    retry = Retry(_RETRIES, backoff_factor=0.5, status_forcelist=_BUSY)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        for _ in range(_RETRIES):  # `Retry` does not cover a body that is cut short.
            with contextlib.suppress(requests.exceptions.ChunkedEncodingError):
                response = session.get(url, timeout=_TIMEOUT)
                response.raise_for_status()
                return response.content
    raise OSError("it was cut short each time")
