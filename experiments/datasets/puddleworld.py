"""Puddle World, as a folder or an archive."""

from pathlib import Path

from experiments.datasets.caching import cached_tasks
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.published import Published
from experiments.errors import UsageError
from experiments.storage.folders import data_folder
from spatial import Task, read_puddleworld
from spatial.data.archives import members

MANIFEST = MANIFESTS / "puddleworld.sha256"

# The authors' own link to the maps has died once. This fork holds the maps and the instructions.
_UPSTREAM = "alanamarzoev/spatial-reasoning/fb504fbe77a0d74e460af421d23bf06f5ff1e5ca/data"
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


class PuddleWorld(Published):
    """Janner, Narasimhan and Barzilay (2018), with crowd workers' instructions. MIT licence."""

    folder = "puddleworld"

    def files(self) -> list[RemoteFile]:
        return read_manifest(MANIFEST, _UPSTREAM)

    def locate(self) -> Path | None:
        """Returns the folder `puddleworld`, or else an archive inside it or by its name."""
        folder = data_folder() / "puddleworld"
        if any(folder.rglob("local.p")):
            return folder
        candidates = [*sorted(folder.glob("*")), *sorted(folder.parent.glob("puddleworld.*"))]
        return next((path for path in candidates if path.name.endswith(_ARCHIVES)), None)

    def verify(self, source: Path) -> None:
        """Raises `UsageError` unless `source` holds every upstream file, unchanged."""
        wanted = {file.path: file for file in self.files()}
        intact = {
            path
            for name, contents in members(source, ".p")
            for path, file in wanted.items()
            if f"/{name}".endswith(f"/{path}") and not file.fault(contents)
        }
        if faulty := [path for path in wanted if path not in intact]:
            raise UsageError(
                f"{source} is there already, but its {faulty[0]} is missing or fails its checksum. "
                "Move it away, then fetch again."
            )

    def load_tasks(self) -> dict[str, list[Task]]:
        """Returns the tasks of each split. The pickles are read again only when they change."""
        source = self.source()
        sources = sorted(source.rglob("*.p")) if source.is_dir() else [source]
        return cached_tasks("puddleworld-1", sources, source, read_puddleworld)
