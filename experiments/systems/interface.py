"""What a system offers, so that training, sweeping, inspecting and reporting are written once."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from ml_collections import ConfigDict

from experiments.errors import UsageError


class Trained(NamedTuple):
    """What a run keeps of a trained model."""

    config: ConfigDict
    assets: Mapping[str, Any]  # `Experiment.assets`, as saved.
    checksums: Mapping[str, str]  # `Experiment.checksums`, as saved.
    step: int
    weights: Any  # `Experiment.weights` at that step, as NumPy arrays.

    def require_system(self, system: str, remedy: str) -> None:
        """Raises `UsageError` if this is a model of another system."""
        if self.config.system != system:
            raise UsageError(f"That run is of the {self.config.system} system. {remedy}")


class Objective(NamedTuple):
    """A validation metric, and which way is better."""

    metric: str
    maximize: bool


class Outline(NamedTuple):
    """What planning a sweep needs to know of a config. Finding it makes no array."""

    length: int  # The number of steps in the whole run.
    family: str  # Trials of one family share work: a compiled program, or their first stages.
    stacks: bool  # Whether they share it by training as one cohort.


class Scores(NamedTuple):
    """A model's scores over a set of examples, and a record for each example."""

    summary: dict[str, Any]
    examples: list[dict[str, Any]]


class Exhibit(NamedTuple):
    """One prediction, for a report."""

    facts: list[tuple[str, str]]
    figure: Any = None  # Matplotlib's.


class Cohort(Protocol):
    """Runs that advance together, with their states wherever that needs them.

    Attributes:
        devices: Where they train, in words.
    """

    devices: str

    def load(self, states: Sequence[Any]) -> None:
        """Takes each run's state."""

    def advance(self, steps: int) -> list[dict[str, float]]:
        """Moves every run on by `steps`, and returns each one's training metrics."""

    def state(self, index: int) -> Any:
        """Returns a run's state on one device, until the next `advance`. Every process must ask."""


class Analysis(Protocol):
    """What can be done with a trained model of some system. A module will do."""

    def restore(self, trained: Trained) -> Any:
        """Returns the library's own object for it."""

    def score(self, trained: Trained, examples: str | Path) -> Scores:
        """Scores it on the split of that name, or on the file at that path."""

    def explain(self, trained: Trained, instruction: str | None) -> dict[str, Any]:
        """Returns what it has learned, as arrays, numbers and text by name. It reads no data."""

    def exhibits(self, trained: Trained, count: int) -> dict[str, list[Exhibit]]:
        """Returns its `count` best and worst predictions on validation data."""


class Experiment(Protocol):
    """A config of some system, with its data read and checked.

    The state is a pytree of arrays that holds all that a resumed run needs. A step is whatever
    the system counts in: an epoch of a learner, or a stage of a pipeline.

    Attributes:
        length_field: The one config field that may grow when a run is resumed, if any.
        objectives: Every validation metric.
        objective: The one that picks the best step, and that ranks a sweep by default.
        analysis: What can be done with its trained models.
        config: The config, with what depends on the machine made explicit, such as paths.
        length: The number of steps in the whole run.
        assets: JSON values that the weights need beside them, such as a vocabulary, by name.
        checksums: Of the data that training reads, by name.
    """

    length_field: ClassVar[str | None]
    objectives: ClassVar[tuple[Objective, ...]]
    objective: ClassVar[Objective]
    analysis: ClassVar[Analysis]
    config: ConfigDict
    length: int
    assets: dict[str, Any]
    checksums: dict[str, str]

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        """Raises on any bad setting or data, so that nothing has been written by then.

        Args:
            config: Has every field.
            start: The model that `init.run` names.
            like: An experiment of this system, whose data need not be read again if it is the same.
        """

    @staticmethod
    def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns each field's default by dotted name. Choices in `given` decide which exist."""

    @staticmethod
    def outline(config: ConfigDict) -> Outline:
        """Checks the settings, without reading any data."""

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

    # Ways to share work. A system that lacks one raises `UsageError`, or does nothing.

    def sharded(self) -> Cohort:
        """Returns a cohort of this run alone, which splits each batch over all devices."""

    def stacked(self, others: Sequence[Any], width: int) -> Cohort:
        """Returns a cohort of this run and `others` of its family, padded to at least `width`."""

    def borrow(self, config: ConfigDict, load: Callable[[], Trained]) -> None:
        """Takes from another run of its family whatever it would otherwise work out again."""
