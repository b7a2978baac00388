"""Creates and opens run folders. docs/runs.md describes the format."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from experiments.config import resolve, restore_config
from experiments.errors import MissingError, UsageError
from experiments.registry import flatten, source_hashes
from experiments.runs.checkpoints import Checkpoints
from experiments.runs.failures import FAILED, FAILURE, read_failure
from experiments.runs.logs import METRICS, SUPERSEDED, read_history, validation_of
from experiments.runs.provenance import describe_launch
from experiments.runs.scores import SCORES
from experiments.storage.files import Location, read_json, write_json
from experiments.storage.migrations import FORMAT_VERSION, require_readable, upgrade_assets
from experiments.storage.relocation import DIGESTS, digest
from experiments.systems import SYSTEM
from experiments.systems.base import System, Trained

_LOG = logging.getLogger(__name__)
_MANIFEST, _CONFIG, CHECKPOINTS = "run.json", "config.json", "checkpoints"
_USUAL_ASSETS = ("vocabulary", "example", "features")  # Reserved before a run has named its own.


class Run:
    """An existing run folder. Opening it needs no data set and changes nothing.

    With `tolerant`, a component that cannot be imported is noted as `missing`, and not raised.
    """

    def __init__(self, folder: Location, tolerant: bool = False) -> None:
        self.folder = epath.Path(folder)
        if not is_run(self.folder):
            raise UsageError(
                f"{folder} is not a run folder: it has no {_MANIFEST} and {_CONFIG}. "
                "Give the --workdir of a `groundlab train`, or one trial's folder of a sweep."
            )
        self._manifest = self._read(_MANIFEST)
        require_readable(folder, self._manifest.get("format_version"))
        self.missing: MissingError | None = None
        try:
            self.config = resolve(restore_config(stored := self._read(_CONFIG), self.folder))
        except MissingError as error:
            if not tolerant:
                raise
            self.config, self.missing = ConfigDict(stored).lock(), error
        if lacking := {"data_checksums", "launches", "assets"} - self._manifest.keys():
            raise UsageError(
                f"{self.folder / _MANIFEST} lacks {min(lacking)}. Restore it from a copy."
            )
        self.checksums: dict[str, str] = self._manifest["data_checksums"]
        self.assets: list[str] = self._manifest["assets"]
        self.launches: list[dict[str, Any]] = self._manifest["launches"]
        self.checkpoints = Checkpoints(self.folder / CHECKPOINTS)

    @property
    def system(self) -> type[System]:
        return SYSTEM.named_in(self.config)

    @classmethod
    def create(cls, folder: epath.Path, experiment: System) -> "Run":
        """Starts a run in `folder`. It may hold other files, but none by a name that a run uses."""
        taken = [*own_paths(folder, experiment.assets), folder / "sweep.json"]
        if (folder.parent / "sweep.json").exists():  # A trial may have crashed before it began.
            taken.remove(folder / FAILURE)
        clashes = [path.name for path in taken if path.exists()]
        if clashes and not _was_being_created(folder):
            raise UsageError(
                f"{folder} is not a run folder, yet it holds {clashes[0]}. Choose another workdir."
            )
        manifest = {
            "format_version": FORMAT_VERSION,
            "data_checksums": experiment.checksums,
            "assets": list(experiment.assets),
            "launches": [],
        }
        write_json(folder / _MANIFEST, manifest)
        for name, value in experiment.assets.items():
            write_json(folder / f"{name}.json", value)
        write_json(folder / _CONFIG, experiment.config.to_dict())  # Last: this makes it a run.
        return cls(folder)

    def record_launch(self, experiment: System, step: int) -> None:
        """Notes that `experiment`, which may be longer than the stored one, trains from `step`."""
        launch = describe_launch(step) | {"components": source_hashes(experiment.config)}
        self.launches.append(launch)
        self._manifest["format_version"] = FORMAT_VERSION
        self.reconfigure(experiment.config)

    def reconfigure(self, config: ConfigDict) -> None:
        """Stores a config with which it can resume, and what its files are known by."""
        self.config, fields = config, flatten(config)
        if json.loads(json.dumps(nested := config.to_dict())) != self._read(_CONFIG):
            write_json(self.folder / _CONFIG, nested)
        paths = {name: Path(fields[name]) for name in self.system.paths}
        self.note(DIGESTS, {name: digest(path) for name, path in paths.items() if path.is_file()})

    def note(self, key: str, value: Any) -> None:
        """Keeps a JSON value in the manifest."""
        self._manifest[key] = value
        write_json(self.folder / _MANIFEST, self._manifest)

    def noted(self, key: str) -> Any:
        """Returns what `note` kept, or `None`."""
        return self._manifest.get(key)

    def require_same_data(self, experiment: System) -> None:
        """Raises `UsageError` unless `experiment` has the data that it was started with."""
        for name, checksum in experiment.checksums.items():
            if self.checksums.get(name, checksum) != checksum:
                raise UsageError(
                    f"The {name} data has changed since {self.folder} was started. "
                    "Restore it, or choose a new workdir."
                )

    def note_changed_code(self) -> None:
        """Warns of each component whose module has changed since the last launch."""
        before = self.launches[-1].get("components", {}) if self.launches else {}
        for name, source in source_hashes(self.config).items():
            if before.get(name, source) != source:
                _LOG.warning("The source of %s has changed since %s trained.", name, self.folder)

    def find_step(self, step: int | str | None) -> int:
        """Returns the step that a number, `best`, `failed` or `None`, the latest, stands for."""
        steps, failed = self.checkpoints.steps(), self.failed_step()
        if step == FAILED:
            if failed is None:
                raise UsageError(f"{self.folder} has kept no failing state. Leave out that --step.")
            return failed
        if not steps and failed:
            raise UsageError(
                f"{self.folder} diverged before its first checkpoint. Use --step=failed."
            )
        if not steps:
            raise UsageError(f"{self.folder} has no checkpoint yet. Train it further first.")
        choices = f"Choose from its steps: {', '.join(map(str, steps))}."
        if step is None:
            return steps[-1]
        if step == "best":
            if (best := self.checkpoints.best(self.system.objective())) is None:
                raise UsageError(f"{self.folder} has no validation data to be best on. {choices}")
            return best
        if str(step) not in map(str, steps):
            raise UsageError(f"{self.folder} has no checkpoint at step {step}. {choices}")
        return int(step)

    def failed_step(self) -> int | None:
        """Returns the step at which it diverged, if it has kept that state."""
        return (
            (read_failure(self.folder) or {}).get("step") if self.checkpoints.has_failed() else None
        )

    def load(self, step: int | str | None = None) -> Trained:
        """Returns the model as it was at `step`, as for `find_step`. `None` skips damaged steps."""
        found = self.find_step(step)
        self.note_changed_code()
        if step is None:
            found, weights = self.checkpoints.latest_whole(self.checkpoints.weights)
        else:
            weights = self.checkpoints.weights(FAILED if step == FAILED else found)
        return self.begun()._replace(step=found, weights=weights)

    def begun(self) -> Trained:
        """Returns what it stored as it began: everything but weights."""
        assets = {name: self._read(f"{name}.json") for name in self.assets}
        assets = upgrade_assets(self.config.system, assets)
        return Trained(self.config, assets, self.checksums, step=0, weights=None)

    def history(self) -> list[dict[str, Any]]:
        """Returns the metrics of each logged step."""
        return read_history(self.folder)

    def validation(self, step: int) -> dict[str, float]:
        """Returns the validation metrics that were logged at `step`. It starts no backend."""
        return validation_of(next((row for row in self.history() if row["step"] == step), {}))

    def _read(self, name: str) -> Any:
        return read_json(self.folder / name)


def is_run(folder: epath.Path) -> bool:
    """Returns whether a run has been created in `folder`."""
    return (folder / _MANIFEST).exists() and (folder / _CONFIG).exists()


def last_launch(folder: epath.Path) -> dict[str, Any]:
    """Returns the latest launch of the run in `folder`, or of a sweep's trials. It may be empty."""
    manifests = [folder / _MANIFEST] if is_run(folder) else folder.glob(f"trial-*/{_MANIFEST}")
    launches = [each for path in manifests for each in read_json(path).get("launches", [])[-1:]]
    return max(launches, key=lambda launch: launch["time"], default={})


def own_paths(folder: epath.Path, assets: Iterable[str]) -> list[epath.Path]:
    """Returns the paths at the top of `folder` that a run with these `assets` may write."""
    files = [f"{name}.json" for name in (*_USUAL_ASSETS, *assets)]
    names = (_MANIFEST, _CONFIG, METRICS, SUPERSEDED, SCORES, CHECKPOINTS, FAILURE, *files)
    return [folder / name for name in names]


def _was_being_created(folder: epath.Path) -> bool:
    """Returns whether `Run.create` was cut short in `folder`: a manifest, and no launch in it."""
    try:
        return bool(json.loads((folder / _MANIFEST).read_bytes())["launches"] == [])
    except (OSError, ValueError, LookupError, TypeError):
        return False
