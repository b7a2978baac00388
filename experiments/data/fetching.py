"""Downloads a data set from a pinned commit: whole and verified, or not at all."""

import dataclasses
import hashlib
import http.client
import tempfile
import urllib.request
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from experiments.errors import UsageError

GITHUB = "https://raw.githubusercontent.com"

_ATTEMPTS = 3
_CONNECTIONS = 4
_TIMEOUT_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class Upstream:
    """Files in a folder of a GitHub repository, at one commit.

    Attributes:
        repository: `OWNER/NAME`.
        commit: The full hash.
        folder: The folder in the repository that becomes the data set's.
        manifest: Each file's SHA-256 and its path in that folder, as `sha256sum` lists them.
    """

    repository: str
    commit: str
    folder: str
    manifest: Path

    def checksums(self) -> dict[str, str]:
        """Returns each file's SHA-256, by path."""
        lines = self.manifest.read_text(encoding="utf-8").splitlines()
        return {path: digest for digest, path in map(str.split, lines)}


def fetch(upstream: Upstream, destination: Path, mirror: str = GITHUB) -> None:
    """Downloads each `MIRROR/OWNER/NAME/COMMIT/PATH` into `destination`, a new or empty folder."""
    if not mirror.startswith(("http://", "https://", "file://")):
        raise UsageError(f"The mirror {mirror!r} is not a URL. Begin it with https:// or http://.")
    if destination.exists() and any(destination.iterdir()):
        raise UsageError(f"{destination} holds other files. Move them away, then fetch again.")
    base = "/".join([mirror.rstrip("/"), upstream.repository, upstream.commit, upstream.folder])
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetching-", dir=destination.parent) as staging:
        staged = Path(staging, destination.name)
        _download_all(base, upstream.checksums(), staged)
        staged.replace(destination)


def _download_all(base: str, checksums: Mapping[str, str], folder: Path) -> None:
    def save(path: str) -> None:
        contents = _download(f"{base}/{path}", checksums[path])
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(contents)

    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        with tqdm(desc=folder.name, total=len(checksums), unit="file", mininterval=0.5) as bar:
            for _ in pool.map(save, checksums):
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)


def _download(url: str, checksum: str) -> bytes:
    for _ in range(_ATTEMPTS):
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                contents: bytes = response.read()
        except (OSError, http.client.HTTPException) as error:
            cause = f"could not be downloaded ({error})"
            continue
        if hashlib.sha256(contents).hexdigest() == checksum:
            return contents
        cause = "does not match its pinned checksum"
    raise UsageError(
        f"{url} {cause}. Nothing was kept. Check the connection and fetch again, "
        "or give another source with --mirror=URL."
    )
