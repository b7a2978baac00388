"""Loads a run, for use from Python."""

import functools
from typing import Any

import jax
import numpy as np

from experiments.launch.runtime import share_gpu_memory
from experiments.runs.failures import FAILED, read_failure
from experiments.runs.folder import Run
from experiments.storage.files import Location
from experiments.systems.base import System
from experiments.systems.weights import named_arrays


class SavedRun:
    """A run at one step. It needs neither the data set nor the devices that trained it.

    Attributes:
        folder: Where it is.
        config: Every field.
        step: The step that was loaded.
        steps: Every saved step.
        launches: For each launch, its first step, versions, git commit and devices.
        history: The metrics of each logged step. `pandas.DataFrame` takes it as it is.
        validation: The validation metrics of `step`.
        failure: Why it stopped early, if it did: what `failure.json` holds.
        trained: What a `System` takes to score or explain it.
        weights: What predicts, as nested dictionaries of NumPy arrays.
        missing: The error, if a component cannot be imported. `model` and `explain` raise it.
    """

    def __init__(self, workdir: Location, step: int | str | None = None) -> None:
        share_gpu_memory()
        self._run = run = Run(workdir, tolerant=True)
        self.missing = run.missing
        self.folder, self.config, self.launches = run.folder, run.config, run.launches
        self.trained = run.load(step)
        self.step, self.weights = self.trained.step, self.trained.weights
        self.steps, self.history = run.checkpoints.steps(), run.history()
        self.validation, self.failure = run.validation(self.step), read_failure(run.folder)
        self._checkpoint = FAILED if step == FAILED else self.step

    @functools.cached_property
    def model(self) -> Any:
        """A `spatial.Agent` or an `alignment.Aligner`."""
        return self._system.restore(self.trained)

    @functools.cached_property
    def state(self) -> Any:
        """What training resumes from, such as the optimizer's state, in the form of `weights`."""
        return self._run.checkpoints.state(self._checkpoint)

    @functools.cached_property
    def optimizer(self) -> dict[str, Any]:
        """The optimizer's part of `state`, by parameter even where it is stored as one vector."""
        return _optimizers(self.state, self.weights)

    def explain(self, instruction: str | None = None) -> dict[str, Any]:
        """Returns what the model has learned, as `groundlab inspect` shows it."""
        return self._system.explain(self.trained, instruction)

    @property
    def _system(self) -> type[System]:
        if self.missing:
            raise self.missing
        return self._run.system

    def __repr__(self) -> str:
        return f"SavedRun({str(self.folder)!r}, step={self.step})"

    def _repr_html_(self) -> str:
        """Returns what a notebook shows: a tree that folds, with a picture of each array."""
        import treescope  # noqa: PLC0415  It is slow to import.

        shown: dict[str, Any] = {"run": str(self.folder), "step": self.step}
        shown |= {"validation": self.validation, "config": self.config.to_dict()}
        shown |= {"weights": named_arrays(self.weights)}
        unfold = functools.partial(treescope.layout_algorithms.expand_to_depth, depth=2)
        with (
            treescope.active_autovisualizer.set_scoped(treescope.ArrayAutovisualizer()),
            treescope.active_expansion_strategy.set_scoped(unfold),
        ):
            return treescope.render_to_html(shown)


def load_run(workdir: Location, step: int | str | None = None) -> SavedRun:
    """Returns the run in `workdir` at a step: a number, `"best"`, `"failed"` or the latest."""
    return SavedRun(workdir, step)


def _optimizers(state: Any, weights: Any) -> dict[str, Any]:
    """Returns the `opt_state` or `optimizer` at any depth. Several keep the names above them."""
    if not isinstance(state, dict):
        return {}
    if isinstance(own := state.get("opt_state", state.get("optimizer")), dict):
        like = state.get("params", weights)
        return jax.tree.map(functools.partial(_by_parameter, like), own)
    found = {name: own for name, each in state.items() if (own := _optimizers(each, weights))}
    return found.popitem()[1] if len(found) == 1 else found


def _by_parameter(params: Any, array: np.ndarray) -> Any:
    """Undoes `optax.flatten`, if `array` is a vector with an entry for every weight."""
    leaves, structure = jax.tree.flatten(params)
    ends = np.cumsum([np.size(leaf) for leaf in leaves])
    if len(leaves) < 2 or np.shape(array) != (ends[-1],):
        return array
    parts = zip(np.split(array, ends[:-1]), leaves, strict=True)
    return jax.tree.unflatten(structure, [part.reshape(np.shape(leaf)) for part, leaf in parts])
