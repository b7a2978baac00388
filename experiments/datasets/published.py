"""What a published data set has: files upstream, and a folder here."""

import abc
import dataclasses
from pathlib import Path
from typing import ClassVar

from experiments.datasets import fetching
from experiments.errors import UsageError
from experiments.storage.folders import data_folder


@dataclasses.dataclass(frozen=True)
class Published(abc.ABC):
    """A data set that `groundlab data fetch` downloads. Its docstring's first line credits it."""

    folder: ClassVar[str]
    terms: ClassVar[str] = ""
    optional: ClassVar[tuple[str, ...]] = ()  # Files without which it still loads.

    @property
    def name(self) -> str:
        """What `groundlab data` calls it."""
        return self.folder

    @abc.abstractmethod
    def files(self) -> list[fetching.RemoteFile]:
        """Returns what to download."""

    def locate(self) -> Path | None:
        """Returns its folder, if that has every file that it needs."""
        folder, needed = (
            data_folder() / self.folder,
            {file.path for file in self.files()} - {*self.optional},
        )
        return folder if all((folder / path).is_file() for path in needed) else None

    def verify(self, source: Path) -> None:
        """Raises `UsageError` unless the copy at `source` is as it should be."""
        fetching.verify(self.files(), source)

    def source(self) -> Path:
        """Returns where it is, or says how to get it."""
        if (source := self.locate()) is None:
            raise UsageError(
                f"The data set {self.name} is not in {data_folder()}, or not all of it. Run "
                f"`groundlab data fetch {self.name}`, or set GROUNDLAB_DATA to a folder with it."
            )
        return source
