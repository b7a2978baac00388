"""A sweep folder: a manifest of trials, and a run folder for each. See docs/sweeping.md."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from experiments.config import free_changes, override, require_same, resolve
from experiments.errors import UsageError
from experiments.registry import fingerprint, flatten
from experiments.runs.checkpoints import Checkpoints
from experiments.runs.failures import read_failure
from experiments.runs.folder import CHECKPOINTS, Run, is_run
from experiments.storage.files import Location, read_json, write_json
from experiments.storage.migrations import FORMAT_VERSION, require_readable, upgrade_config
from experiments.sweeps.space import Point, require_few_trials
from experiments.systems import SYSTEM
from experiments.systems.base import Outline

MANIFEST, RESULTS = "sweep.json", "results.csv"


@dataclasses.dataclass(frozen=True)
class Trial:
    """A config, and the folder in which it runs. Nothing here starts a backend."""

    folder: epath.Path
    config: ConfigDict

    @functools.cached_property
    def name(self) -> str:
        return self.folder.name

    @functools.cached_property
    def fields(self) -> dict[str, Any]:
        """The config, by dotted name."""
        return flatten(self.config)

    @functools.cached_property
    def key(self) -> str:
        """What it has in common only with a repeat of itself."""
        return fingerprint(self.fields)

    @functools.cached_property
    def outline(self) -> Outline:
        return SYSTEM.find(self.config.system).outline(self.config)

    @functools.cached_property
    def run(self) -> Run:
        """The run in its folder, which exists once the trial has started."""
        return Run(self.folder)

    @functools.cached_property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / CHECKPOINTS)

    def failure(self) -> dict[str, Any] | None:
        """Returns the `status` and the `message` with which it stopped, if it did."""
        return read_failure(self.folder)

    def step(self) -> int:
        """Returns its latest saved step, or 0."""
        return max(self._checkpoints.steps(), default=0)

    def status(self) -> str:
        """Returns `finished`, `pruned`, `diverged`, `crashed` or `pending`."""
        if self.step() >= self.outline.length:
            return "finished"
        return failure["status"] if (failure := self.failure()) else "pending"


class Sweep:
    """The trials in a folder. It changes there only on `save`.

    Attributes:
        base: The fields that the config file and the overrides set.
        swept: The fields that points have set, in order.
        metric: The validation metric that ranks the trials.
        rank: Which step of a trial it is read at: `last` or `best`.
        pruner: `none`, `median` or `halving`.
        rungs_passed: By a trial's name, how often the pruner has judged it.
        search: What a search has to remember, if there is one.
        widths: By a trial's name, how many trials its program holds.
    """

    def __init__(self, folder: Location) -> None:
        self.folder = epath.Path(folder)
        stored = read_json(self.folder / MANIFEST) if is_sweep(self.folder) else {}
        require_readable(folder, stored.get("format_version", FORMAT_VERSION))
        self.base: dict[str, Any] = upgrade_config(stored.get("base", {}))
        self.swept: list[str] = stored.get("swept", [])
        self.metric: str | None = stored.get("metric")
        self.rank: str = stored.get("rank", "last")
        self.pruner: str = stored.get("pruner", "none")
        self.rungs_passed: dict[str, int] = stored.get("rungs_passed", {})
        self.search: dict[str, Any] = stored.get("search", {})
        self.widths: dict[str, int] = stored.get("widths", {})
        self._by_point: dict[str, Trial] = {}
        self.trials = [
            Trial(self.folder / name, resolve(upgrade_config(fields)))
            for name, fields in stored.get("trials", {}).items()
        ]

    def rebase(self, base: Mapping[str, Any], swept: Sequence[str]) -> None:
        """Takes a new launch's config, which may differ only in length and in what it sweeps."""
        if not self.base and any(
            (self.folder / name).exists() for name in (RESULTS, "run.json", _name(0))
        ):
            raise UsageError(f"{self.folder} holds a run or other results. Choose another workdir.")
        if not any(is_run(trial.folder) for trial in self.trials):  # There is nothing to lose.
            self.trials, self.swept, self.metric, self.search = [], [], None, {}
            self.rank, self.pruner, self.rungs_passed, self.widths = "last", "none", {}, {}
        self.swept = list(dict.fromkeys([*self.swept, *swept]))
        if self.trials:
            self._check_base(base, swept)
        self.base, self._by_point = dict(base), {}

    def add(self, points: Sequence[Point]) -> list[Trial]:
        """Returns the trial of each point, without repeats. One that is new is added."""
        require_few_trials(len(points))
        known = {trial.key: trial for trial in self.trials}
        for point in (each for each in points if repr(each) not in self._by_point):
            new = Trial(self.folder / _name(len(self.trials)), resolve(override(self.base, point)))
            _ = new.outline  # It checks the settings.
            if new.key not in known:
                self.trials.append(new)
            self._by_point[repr(point)] = known.setdefault(new.key, new)
        return list({t.name: t for t in (self._by_point[repr(each)] for each in points)}.values())

    def named(self, names: Collection[str]) -> list[Trial]:
        """Returns the trials that have these names, in the sweep's order."""
        wanted = set(names)
        return [trial for trial in self.trials if trial.name in wanted]

    def save(self) -> None:
        """Writes the manifest."""
        manifest = {
            "format_version": FORMAT_VERSION,
            "base": self.base,
            "swept": self.swept,
            "metric": self.metric,
            "rank": self.rank,
            "pruner": self.pruner,
            "rungs_passed": self.rungs_passed,
            "search": self.search,
            "widths": self.widths,
            "trials": {trial.name: trial.fields for trial in self.trials},
        }
        write_json(self.folder / MANIFEST, manifest)

    def point(self, trial: Trial) -> Point:
        """Returns the trial's value of each swept field that it has."""
        return {name: trial.fields[name] for name in self.swept if name in trial.fields}

    def _check_base(self, base: Mapping[str, Any], swept: Sequence[str]) -> None:
        # A base may set fields that exist only once a point has chosen, say, the model.
        sample = self.point(self.trials[0])
        old, new = (resolve(override(each, sample)) for each in (self.base, base))
        free = {k: v for k, v in free_changes(old, new).items() if k not in self.swept}
        require_same(
            old, new, f"{self.folder} holds a sweep", "Choose a new workdir.", [*swept, *free]
        )
        if (field := SYSTEM.find(new.system).length_field) and field not in self.swept:
            free[field] = flatten(new)[field]
        self.trials = [Trial(t.folder, resolve(t.fields | free)) for t in self.trials]


def is_sweep(folder: epath.Path) -> bool:
    """Returns whether a sweep has been created in `folder`."""
    return (folder / MANIFEST).exists()


def find_results(folder: epath.Path) -> list[epath.Path]:
    """Returns `folder` if it is a run or a sweep, and otherwise those that it holds."""
    for paths in ([folder], sorted(folder.iterdir())) if folder.is_dir() else ():
        if found := [path for path in paths if path.is_dir() and (is_run(path) or is_sweep(path))]:
            return found
    raise UsageError(f"{folder} holds no run or sweep. Give a --workdir, or a folder of them.")


def _name(number: int) -> str:
    return f"trial-{number:03d}"
