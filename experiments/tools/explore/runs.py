"""The runs on offer, and what is kept of them between requests."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import msgspec
from etils import epath

from experiments.errors import UsageError
from experiments.formatting import format_value
from experiments.registry import flatten
from experiments.runs.folder import Run, is_run
from experiments.sweeps.folder import Sweep, find_results, is_sweep
from experiments.systems.base import Trained

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

INPUT = "input"  # Among the splits, the name of the user's own file.
PAGE_SIZE = 25


class Checkpoint(msgspec.Struct, frozen=True):
    """A run, by its place among those on offer, at one of its steps."""

    run: int
    step: int


def remember(size: int) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Is `functools.lru_cache`, but a thread waits for the result that another is working out."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        cached: Any = functools.lru_cache(size)(function)
        lock = threading.Lock()

        def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with lock:
                return cached(*args, **kwargs)

        return locked

    return decorate


class Runs:
    """The runs in some folders, and the trials of the sweeps there, that have a checkpoint.

    Attributes:
        by_name: A trial's name has its swept fields in it.
        file: The user's own examples, if there are any.
        encoding: Of that file.
    """

    def __init__(
        self, folders: Sequence[epath.Path], file: Path | None = None, encoding: str = ""
    ) -> None:
        self.by_name = {name: run for each in folders for name, run in _open(each).items()}
        self.file, self.encoding, self._folders = file, encoding, folders
        parent, *others = {run.folder.parent for run in self.by_name.values()}
        self._shared = "" if others else f"{parent}/"  # Names leave this out.
        self.load = remember(64)(self._load)
        self.restore = remember(64)(self._restore)

    def __getitem__(self, index: int) -> Run:
        if index not in range(len(self.by_name)):
            raise UsageError(f"There is no run {index} here. Reload the page.")
        return [*self.by_name.values()][index]

    def examples(self, source: str) -> str | Path:
        """Returns the split or the file that `System.score` takes. A request never names a path."""
        if source not in self._sources():
            raise UsageError(f"There are no {source} examples. Reload the page.")
        return self.file if self.file and source == INPUT else source

    def version(self, source: str) -> tuple[int, int] | None:
        """Returns what changes when the user's file does, for the key of a cache."""
        if not isinstance(examples := self.examples(source), Path):
            return None
        return (status := examples.stat()).st_mtime_ns, status.st_size

    def describe(self) -> dict[str, Any]:
        """Returns what the page starts from, with the trials and steps that are saved by now."""
        found = {name: run for each in self._folders for name, run in _open(each).items()}
        self.by_name = self.by_name | found  # A run keeps its place.
        return {
            "runs": [_describe(k.removeprefix(self._shared), v) for k, v in self.by_name.items()],
            "sources": [*self._sources().items()],
            "side_by_side": len(self._folders) > 1,
        }

    def _sources(self) -> dict[str, str]:
        own = {INPUT: self.file.name} if self.file else {}
        return own | {split: split for split in ("validation", "train", "test")}

    def _load(self, at: Checkpoint) -> Trained:
        return self[at.run].load(at.step)

    def _restore(self, at: Checkpoint) -> Any:
        return self[at.run].system.restore(self.load(at))


def paginate(items: Sequence[Any], page: int) -> dict[str, Any]:
    """Returns the `items` of that page, or of the nearest page that there is."""
    pages = max(1, -(-len(items) // PAGE_SIZE))
    page = min(max(page, 0), pages - 1)
    shown = items[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
    return {"items": shown, "page": page, "pages": pages, "count": len(items)}


def matches(search: str, *texts: object) -> bool:
    """Returns whether every word of `search` is in one of `texts`, in any letter case."""
    text = " ".join(map(str, texts)).casefold()
    return all(word in text for word in search.casefold().split())


def _describe(name: str, run: Run) -> dict[str, Any]:
    metric = run.system.objective().metric
    logged = f"validation.{metric}"
    return {
        "name": name,
        "view": run.system.view,
        "steps": run.checkpoints.steps(),
        "metric": metric,
        "curve": [(row["step"], row[logged]) for row in run.history() if logged in row],
        "config": flatten(run.config),
    }


def _open(folder: epath.Path) -> dict[str, Run]:
    """Returns what has a checkpoint in a run, a sweep, or a folder of them, by name."""
    found = find_results(folder)
    runs = {name: Run(path) for each in found for name, path in _name_runs(each) if is_run(path)}
    if saved := {name: run for name, run in runs.items() if run.checkpoints.steps()}:
        return saved
    raise UsageError(f"{folder} has no checkpoint yet. Train it further first.")


def _name_runs(folder: epath.Path) -> Iterator[tuple[str, epath.Path]]:
    if not is_sweep(folder):
        yield str(folder), folder
        return
    for trial in (sweep := Sweep(folder)).trials:
        point = (f"{field}={format_value(value)}" for field, value in sweep.point(trial).items())
        yield " ".join([str(trial.folder), *point]), trial.folder
