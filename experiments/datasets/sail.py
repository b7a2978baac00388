"""The SAIL route instructions."""

import dataclasses
import zlib
from typing import ClassVar

from experiments.datasets.fetching import MANIFESTS, RemoteFile, read_manifest
from experiments.datasets.published import Published
from spatial import Task, read_sail
from spatial.data.sail import MAPS
from spatial.errors import require_choice

_UPSTREAM = "jacobandreas/instructions/db989222ff1f2785594c008ec8da3a92b26e9678/data/sail"
_VALIDATION = 10  # One paragraph in so many, of those on the training maps.


@dataclasses.dataclass(frozen=True)
class Sail(Published):
    """MacMahon, Stankiewicz and Kuipers (2006), as split by Chen and Mooney. No licence stated.

    Attributes:
        test_map: `grid`, `jelly` or `l`. The other two are trained on.
    """

    test_map: str = "grid"

    folder = "sail"
    suffix: ClassVar[str] = ""

    @property
    def name(self) -> str:
        return f"sail{self.suffix.lower()}"

    def validate(self) -> None:
        require_choice("test_map", self.test_map, MAPS)

    def files(self) -> list[RemoteFile]:
        listed = read_manifest(MANIFESTS / f"{self.name}.sha256", _UPSTREAM)
        return [file._replace(path=file.path.partition("/")[2]) for file in listed]

    def load_tasks(self) -> dict[str, list[Task]]:
        """Returns single sentences."""
        return self._split(read_sail(self.source(), f"SingleSentence{self.suffix}"))

    def load_paragraphs(self) -> dict[str, list[Task]]:
        """Returns whole instructions, each in the split of its sentences."""
        return self._split(read_sail(self.source(), f"Paragraph{self.suffix}"))

    def _split(self, tasks: list[Task]) -> dict[str, list[Task]]:
        splits: dict[str, list[Task]] = {"train": [], "validation": [], "test": []}
        for task in tasks:
            name = "train" if zlib.crc32(str(task.map).encode()) % _VALIDATION else "validation"
            splits["test" if task.group == self.test_map else name].append(task)
        return splits


class MandarinSail(Sail):
    """SAIL's route instructions in Lu Guo's Mandarin translation. No licence stated."""

    suffix = "_Mandarin"
