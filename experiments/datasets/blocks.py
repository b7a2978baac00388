"""The ISI blocks data."""

from typing import ClassVar

from experiments.datasets.caching import cached_tasks
from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.published import Published
from spatial import Move, Task, read_blocks, read_moves

_UPSTREAM = "ybisk/GroundedLanguage/753072850d05ffe1669bec8c105b289e00f8bd95/Data"


class Blocks(Published):
    """Bisk, Yuret and Marcu (2016), with crowd workers' instructions. No licence stated."""

    folder = "blocks"
    blank: ClassVar[bool] = False
    mover_defaults: ClassVar[dict[str, int]] = {"train.epochs": 5, "model.members": 2}

    @property
    def name(self) -> str:
        return "blocks_blank" if self.blank else "blocks"

    def files(self) -> list[RemoteFile]:
        return read_manifest(MANIFESTS / f"{self.name}.sha256", _UPSTREAM)

    def load_tasks(self) -> dict[str, list[Task]]:
        root = self.source()
        sources = [root / file.path for file in self.files()]
        return cached_tasks(f"{self.name}-1", sources, root, lambda at: read_blocks(at, self.blank))

    def load_moves(self) -> dict[str, list[Move]]:
        """Returns the moves of each split, in continuous coordinates."""
        return read_moves(self.source(), self.blank)


class BlankBlocks(Blocks):
    """Bisk, Yuret and Marcu's (2016) unmarked blocks, which are also stacked. No licence stated."""

    blank = True
    mover_defaults: ClassVar[dict[str, int]] = {"train.epochs": 16, "model.members": 3}
