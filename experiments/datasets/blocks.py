"""The ISI blocks data."""

from experiments.datasets.caching import cached_tasks
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.published import Published
from spatial import Task, read_blocks

_UPSTREAM = "ybisk/GroundedLanguage/753072850d05ffe1669bec8c105b289e00f8bd95/Data"


class Blocks(Published):
    """Bisk, Yuret and Marcu (2016), with crowd workers' instructions. No licence stated."""

    folder = "blocks"

    def files(self) -> list[RemoteFile]:
        return read_manifest(MANIFESTS / "blocks.sha256", _UPSTREAM)

    def load_tasks(self) -> dict[str, list[Task]]:
        root = self.source()
        return cached_tasks("blocks-1", [root / f.path for f in self.files()], root, read_blocks)
