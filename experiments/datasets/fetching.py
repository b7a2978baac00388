"""Downloads a data set from GitHub: whole and verified, or not at all."""

import hashlib
import tempfile
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlretrieve

from tqdm.contrib.concurrent import thread_map

from experiments.errors import UsageError

GITHUB = "https://raw.githubusercontent.com"
MANIFESTS = Path(__file__).parent / "manifests"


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
    """Adds those of `files` that `destination` lacks, once all have come from `MIRROR/SOURCE`."""
    if not mirror.startswith(("http://", "https://", "file://")):
        raise UsageError(f"The mirror {mirror!r} is not a URL. Begin it with https:// or http://.")
    verify(files, destination)
    missing = [file for file in files if not (destination / file.path).exists()]
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetching-", dir=destination.parent) as staging:
        (staged := Path(staging, destination.name)).mkdir()
        _download(mirror.rstrip("/"), missing, staged)
        _move_into(staged, destination)


def _move_into(staged: Path, destination: Path) -> None:
    if not destination.exists():
        staged.replace(destination)
        return
    for path in sorted(staged.iterdir()):
        _move_into(path, destination / path.name)


def _download(mirror: str, files: Sequence[RemoteFile], folder: Path) -> None:
    import pooch  # noqa: PLC0415  It is slow to import.

    pooch.get_logger().setLevel("WARNING")
    urls = {file.path: f"{mirror}/{urllib.parse.quote(file.source)}" for file in files}
    store = pooch.Pooch(folder, "", dict.fromkeys(urls), urls, retry_if_failed=2)
    copy = None if mirror.startswith("http") else lambda url, to, _: urlretrieve(url, to)

    def download(file: RemoteFile) -> None:
        try:
            cause = file.fault(Path(store.fetch(file.path, downloader=copy)).read_bytes())
        except OSError as error:
            cause = f"could not be downloaded ({error})"
        if cause:
            raise UsageError(
                f"{urls[file.path]} {cause}. Nothing was kept. Check the connection and fetch "
                "again, or give another source with --mirror=URL."
            )

    for path in urls:  # pooch's threads would race to make them.
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    thread_map(download, files, max_workers=4, desc=folder.name, unit="file", mininterval=0.5)
