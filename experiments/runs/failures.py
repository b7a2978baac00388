"""The record of why a run stopped before its last step."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from experiments.storage.files import read_json, write_json
from experiments.systems.base import Cause, System
from experiments.systems.weights import named_arrays

FAILURE = "failure.json"
FAILED = "failed"  # In place of a step's number: the state in which a run diverged.

_LOG = logging.getLogger(__name__)


def read_failure(folder: epath.Path) -> dict[str, Any] | None:
    """Returns the `status` and the `message` with which a run stopped, if it did, and any more."""
    return read_json(folder / FAILURE) if (folder / FAILURE).exists() else None


def write_failure(folder: epath.Path, status: str, message: str, **more: Any) -> None:
    """Records that a run has `diverged`, `crashed` or been `pruned`."""
    write_json(folder / FAILURE, {"status": status, "message": message, **more})


def describe_divergence(
    experiment: System, step: int, state: Any, problem: str, training: Mapping[str, float]
) -> dict[str, Any]:
    """Returns the arguments of `write_failure`, after the folder, for a state with a `problem`."""
    arrays = named_arrays(experiment.weights(state))
    broken = [name for name, array in arrays.items() if not np.isfinite(array).all()]
    try:
        cause = experiment.find_cause(state)
    except Exception as error:  # A user's model can raise anything, and the record matters more.
        _LOG.warning("The cause of the failure could not be looked for: %s", error)
        cause = None
    cause = cause or _blame_arrays(broken, len(arrays), training)
    advice = cause.explanation if cause else "Try a lower learning rate or, failing that, a seed."
    return {
        "status": "diverged",
        "message": f"Training stopped at step {step}: {problem}. {advice}",
        "step": step,
        "problem": problem,
        "blamed": cause and cause.name,
        "non_finite": broken,
        "training": {name: as_evidence(value) for name, value in training.items()},
    }


def as_evidence(number: float | None) -> float | str | None:
    """Returns NaN or infinity as text. JSON has neither, and they must not pass for missing."""
    return number if number is None or np.isfinite(number) else str(number)


def _blame_arrays(broken: list[str], count: int, training: Mapping[str, float]) -> Cause | None:
    """Names those that are not finite or, if none is, the modules whose gradient is NaN."""
    if 0 < len(broken) < count:
        return Cause(broken[0], f"Only these weights are not finite: {', '.join(broken)}.")
    gradients = {k.partition(".")[2]: v for k, v in training.items() if k.startswith("grad_norm.")}
    if not broken and (modules := [name for name, norm in gradients.items() if np.isnan(norm)]):
        return Cause(
            ", ".join(modules),
            f"These modules have a NaN gradient: {', '.join(modules)}. Look for a root, a norm or "
            "a `where` that has no gradient at some value, from the last such module to the loss.",
        )
    return None
