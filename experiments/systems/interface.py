"""What a system offers, so that training, resuming and scoring are written once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from ml_collections import ConfigDict

from experiments.errors import UsageError


class Trained(NamedTuple):
    """What a run keeps of a trained model."""

    config: ConfigDict
    assets: Mapping[str, Any]  # `Experiment.assets`, as saved.
    checksums: Mapping[str, str]  # `Experiment.checksums`, as saved.
    weights: Any  # `Experiment.weights` at some step, as NumPy arrays.

    def require_system(self, system: str, remedy: str) -> None:
        """Raises `UsageError` if this is a model of another system."""
        if self.config.system != system:
            raise UsageError(f"That run is of the {self.config.system} system. {remedy}")


class Objective(NamedTuple):
    """The validation metric that picks the best step."""

    metric: str
    maximize: bool


class Scores(NamedTuple):
    """A model's scores over a set of examples, and a record for each example."""

    summary: dict[str, Any]
    examples: list[dict[str, Any]]


class Experiment(Protocol):
    """A config of some system, with its data read and checked.

    The state is a pytree of arrays that holds all that a resumed run needs. A step is whatever
    the system counts in: an epoch of a learner, or a stage of a pipeline.

    Attributes:
        length_field: The one config field that may grow when a run is resumed, if any.
        objective: What picks the best step.
        config: The config, with what depends on the machine made explicit, such as paths.
        length: The number of steps in the whole run.
        assets: JSON values that the weights need beside them, such as a vocabulary, by name.
        checksums: Of the data that training reads, by split.
    """

    length_field: ClassVar[str | None]
    objective: ClassVar[Objective]
    config: ConfigDict
    length: int
    assets: dict[str, Any]
    checksums: dict[str, str]

    def __init__(self, config: ConfigDict) -> None:
        """Raises on any bad setting or data, so that nothing has been written by then."""

    @staticmethod
    def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns each field's default by dotted name. Choices in `given` decide which exist."""

    @staticmethod
    def score(trained: Trained, examples: str | Path) -> Scores:
        """Scores a trained model on the split of that name, or on the file at that path."""

    def init(self) -> Any:
        """Returns the state at step 0."""

    def abstract_state(self) -> Any:
        """Returns the state's shapes and dtypes, without computing it, or `None` if they vary."""

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Returns the state `steps` later, and training metrics. May consume `state`."""

    def diagnose(self, state: Any) -> str | None:
        """Returns what is wrong with `state`, if training on would be pointless."""

    def evaluate(self, state: Any) -> dict[str, float]:
        """Returns the validation metrics, or none if there is no validation data."""

    def weights(self, state: Any) -> Any:
        """Returns the part of `state` that predicts."""
