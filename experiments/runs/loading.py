"""Loads a run, for use from Python."""

import functools
from typing import Any

from experiments.files import Location
from experiments.launch.runtime import share_gpu_memory
from experiments.runs.folder import Run
from experiments.systems.base import System


class SavedRun:
    """A run at one step. It needs neither the data set nor the devices that trained it.

    Attributes:
        folder: Where it is.
        config: Every field.
        step: The step that was loaded.
        steps: Every saved step.
        launches: For each launch, its first step, versions, git commit and devices.
        history: The metrics of each logged step. `pandas.DataFrame` takes it as it is.
        weights: What predicts, as nested dictionaries of NumPy arrays.
        missing: The error, if a component cannot be imported. `model` and `explain` raise it.
    """

    def __init__(self, workdir: Location, step: int | str | None = None) -> None:
        share_gpu_memory()
        self._run = run = Run(workdir, tolerant=True)
        self.missing = run.missing
        self.folder, self.config, self.launches = run.folder, run.config, run.launches
        self._trained = run.load(step)
        self.step, self.weights = self._trained.step, self._trained.weights
        self.steps, self.history = run.checkpoints.steps(), run.history()

    @functools.cached_property
    def model(self) -> Any:
        """A `spatial.Agent` or an `alignment.Aligner`."""
        return self._system.restore(self._trained)

    @functools.cached_property
    def state(self) -> Any:
        """What training resumes from, such as the optimizer's state, in the form of `weights`."""
        return self._run.checkpoints.state(self.step, like=None)

    def explain(self, instruction: str | None = None) -> dict[str, Any]:
        """Returns what the model has learned, as `groundlab inspect` shows it."""
        return self._system.explain(self._trained, instruction)

    @property
    def _system(self) -> type[System]:
        if self.missing:
            raise self.missing
        return self._run.system

    def __repr__(self) -> str:
        return f"SavedRun({str(self.folder)!r}, step={self.step})"


def load_run(workdir: Location, step: int | str | None = None) -> SavedRun:
    """Returns the run in `workdir` at a saved step: a number, `"best"`, or else the latest."""
    return SavedRun(workdir, step)
