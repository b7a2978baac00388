"""What a system offers, so that training, sweeping, inspecting and reporting are written once."""

import abc
import functools
import inspect
import math
import operator
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.errors import UsageError
from experiments.registry import fingerprint, flatten
from experiments.storage.files import absolute
from experiments.systems.choosing import find_id

PER_EXAMPLE = "per_example"  # The key under which `System.evaluate` may give records.


class Trained(NamedTuple):
    """What a run keeps of a trained model."""

    config: ConfigDict
    assets: Mapping[str, Any]  # `System.assets`, as saved.
    checksums: Mapping[str, str]  # `System.checksums`, as saved.
    step: int
    weights: Any  # `System.weights` at that step, as NumPy arrays.

    def changed(self, checksums: Mapping[str, str]) -> list[str]:
        """Returns the names of the data that is not what the run was trained or set up with."""
        return [name for name, each in checksums.items() if self.checksums.get(name, each) != each]

    def require_unchanged(self, checksums: Mapping[str, str], called: str = "") -> None:
        """Raises `UsageError` if any of this data has `changed`."""
        if changed := self.changed(checksums):
            raise UsageError(
                f"The {called or changed[0]} data has changed since this run was trained. Restore "
                "it, or give the new data as --input=FILE, or a new corpus to `align --run`."
            )


class Objective(NamedTuple):
    """A validation metric, and which way is better."""

    metric: str
    maximize: bool

    def loss(self, metrics: Mapping[str, float]) -> float:
        """Returns the metric, signed so that lower is better. Missing or NaN, it is infinite."""
        value = metrics.get(self.metric, math.nan)
        return math.inf if math.isnan(value) else -value if self.maximize else value


class Outline(NamedTuple):
    """What planning a sweep needs to know of a config. Finding it makes no array."""

    length: int  # The number of steps in the whole run.
    family: str  # Trials of one family share work: a compiled program, or their first stages.
    stacks: bool  # Whether they share it by training as one `TrialBatch`.


class Scores(NamedTuple):
    """A model's scores over a set of examples, and a record for each example."""

    summary: dict[str, Any]
    examples: list[dict[str, Any]]


class Validation(NamedTuple):
    """What is found of a run after a chunk of steps."""

    problem: str | None  # As `System.diagnose` gives it.
    evaluate: Callable[[], dict[str, Any]]  # Gives what `System.evaluate` does.


class Cause(NamedTuple):
    """Why a run has failed."""

    name: str  # Of a config field, a module or an array.
    explanation: str  # Whole sentences, which end in what to do.


class Exhibit(NamedTuple):
    """One prediction, for a report."""

    facts: list[tuple[str, str]]
    figure: Any = None  # Matplotlib's.


class Review(NamedTuple):
    """What a report shows of a model's predictions on some examples."""

    summary: Mapping[str, Any]  # As in `Scores`.
    exhibits: dict[str, list[Exhibit]]  # By heading, such as `best` and `worst`.
    errors: Sequence[Mapping[str, Any]] | None = None  # A row for each wrong example, worst first.
    confidences: Sequence[tuple[float, bool]] = ()  # For each answer, and whether it was right.
    worst: Sequence[Mapping[str, Any]] = ()  # In place of `errors`, if nothing is plainly wrong.


class TrialBatch(Protocol):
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


class System(abc.ABC):
    """A kind of experiment. An instance is one config of it, with its data read and checked.

    A subclass gives `fields` and `objectives`, and writes `init`, `advance` and `evaluate`. The
    state is a pytree of JAX arrays that holds all that a resumed run needs. A step is whatever the
    system counts in: an epoch of a learner, or a stage of a pipeline.

    Attributes:
        fields: Its config fields, by dotted name, with their defaults.
        paths: Those that name files.
        length_field: The one that gives the number of steps, and may grow when a run is resumed.
        objectives: Every validation metric.
        bounds: The least and the greatest value of those that have any.
        cluster: The key of `Scores.examples` whose values are resampled whole, such as `map`.
        view: The page on which `explore` shows it: `agent`, `aligner`, or `scores`, which fits all.
        config: The config, with what depends on the machine made explicit, such as paths.
        swept: In a sweep, the fields that it varies.
        length: The number of steps in the whole run.
        assets: JSON values that the weights need beside them, such as a vocabulary, by name.
        checksums: Of the data that it is trained and scored on, by name.
    """

    fields: ClassVar[Mapping[str, Any]] = {}
    paths: ClassVar[tuple[str, ...]] = ()
    length_field: ClassVar[str | None] = "train.epochs"
    objectives: ClassVar[tuple[Objective, ...]] = (Objective("loss", maximize=False),)
    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    cluster: ClassVar[str] = "id"
    view: ClassVar[str] = "scores"
    swept: Collection[str] = ()

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        """Raises on any bad setting or data, so that nothing has been written by then.

        Args:
            config: Has every field.
            start: The model that `init.run` names.
            like: An experiment of this system, whose data need not be read again if it is the same.
        """
        given, self.config = flatten(config), ConfigDict(config.to_dict()).lock()
        paths = {k: str(absolute(given[k])) for k in ("init.run", *self.paths) if given[k]}
        self.config.update_from_flattened_dict(paths)
        self.length, self.start = self.outline(self.config).length, start
        self.assets: dict[str, Any] = {}
        self.checksums: dict[str, str] = {}

    @classmethod
    def resume(cls, run: Trained, config: ConfigDict, start: Trained | None, like: Any) -> Self:
        """Returns the experiment that goes on from `run`, whose assets it may have to take."""
        return cls(config, start, like)

    @classmethod
    def objective(cls) -> Objective:
        """Returns the metric that picks the best step, and that ranks a sweep by default."""
        return cls.objectives[0]

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns each field's default by dotted name. Choices in `given` decide which exist."""
        return {**({cls.length_field: 100} if cls.length_field else {}), **cls.fields}

    @classmethod
    def outline(cls, config: ConfigDict) -> Outline:
        """Checks the settings, without reading any data."""
        if (length := flatten(config).get(cls.length_field or "", 1)) < 1:
            raise UsageError(f"{cls.length_field} is {length}. It must be above 0.")
        return Outline(length, fingerprint(config), stacks=False)

    @abc.abstractmethod
    def init(self) -> Any:
        """Returns the state at step 0."""

    @abc.abstractmethod
    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Returns the state `steps` later, and training metrics. May consume `state`."""

    @abc.abstractmethod
    def evaluate(self, weights: Any) -> dict[str, Any]:
        """Returns the validation metrics, or none if there is no validation data.

        Under `per_example` it may add a record for each example, with its `id`, its `cluster` and
        what `summarize` reads. The run keeps those, so that a sweep's intervals can resample them.
        """

    def weights(self, state: Any) -> Any:
        """Returns the part of `state` that predicts, as nested dictionaries."""
        return state

    def abstract_state(self) -> Any:
        """Returns the state's shapes and dtypes, without computing it, or `None` if they vary."""
        return jax.eval_shape(self.init)

    def diagnose(self, state: Any) -> str | None:
        """Returns what is wrong with `state`, if training on would be pointless."""
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(self.weights(state)))
        return None if finite else "the weights are NaN or infinite"

    def find_cause(self, state: Any) -> Cause | None:
        """Returns why a run has failed in `state`, if it can tell."""
        return None

    def sharded(self) -> TrialBatch:
        """Returns a batch of this run alone, which splits its examples over all devices."""
        raise UsageError(
            f"The {self.config.system} system runs on one device. Do not shard or distribute it."
        )

    def stacked(self, others: Sequence[Any], width: int, devices: Sequence[Any]) -> TrialBatch:
        """Returns this run and `others` of its family as a batch of `width`, on `devices`."""
        return self.sharded()

    def trial_bytes(self) -> int | None:
        """Returns how much of a device's memory each trial of a `stacked` batch takes, if known."""
        return None

    def init_trials(self, batch: TrialBatch, trials: Sequence[Self]) -> None:
        """Loads the first state of each trial of its batch. By default each makes its own."""
        batch.load([trial.init() for trial in trials])

    def validate_trials(
        self, batch: TrialBatch, trials: Mapping[int, Self]
    ) -> dict[int, Validation]:
        """Checks and scores the trials at these places of its batch. By default each does so."""

        def validate(trial: Self, state: Any) -> Validation:
            evaluate = functools.partial(trial.evaluate, trial.weights(state))
            return Validation(trial.diagnose(state), evaluate)

        return {index: validate(trial, batch.state(index)) for index, trial in trials.items()}

    def borrow(self, config: ConfigDict, load: Callable[[], Trained]) -> None:  # noqa: B027
        """Takes from another run of its family whatever it would otherwise work out again."""

    @classmethod
    def restore(cls, trained: Trained) -> Any:
        """Returns the trained model, for use from Python."""
        return trained.weights

    @classmethod
    def score(cls, trained: Trained, examples: str | Path, encoding: str) -> Scores:
        """Scores it on the split of that name, or on the file at that path."""
        if examples != "validation":
            raise UsageError(
                f"The {trained.config.system} system scores its validation data only. "
                "Leave out --input and --split, or give it a `score`."
            )
        experiment = cls(trained.config)
        trained.require_unchanged({k: v for k, v in experiment.checksums.items() if k != "test"})
        metrics = dict(experiment.evaluate(trained.weights))
        records = metrics.pop(PER_EXAMPLE, [])
        return Scores({name: float(value) for name, value in metrics.items()}, records)

    @classmethod
    def uses_seed(cls, config: ConfigDict) -> bool:
        """Returns whether another `seed` could give other results."""
        return True

    @classmethod
    def summarize(cls, records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        """Returns the metrics over some of `Scores.examples`. By default, they are means."""
        names = [metric for metric, _ in cls.objectives if metric in records[0]]
        return {
            name: statistics.fmean([*map(operator.itemgetter(name), records)]) for name in names
        }

    @classmethod
    def predict(cls, trained: Trained, path: Path, encoding: str) -> list[dict[str, Any]]:
        """Returns a JSON record for each example in a file."""
        raise UsageError(f"The {trained.config.system} system has no `predict`. Give it one.")

    @classmethod
    def export(cls, trained: Trained) -> dict[str, bytes]:
        """Returns the files, by name, that predict from the exported weights without groundlab."""
        return {}

    @classmethod
    def explain(cls, trained: Trained, instruction: str | None) -> dict[str, Any]:
        """Returns what it has learned, as arrays, numbers and text by name. It reads no data."""
        return {}

    @classmethod
    def explain_example(
        cls, trained: Trained, path: Path, encoding: str, id: str | None, instruction: str | None
    ) -> dict[str, Any]:
        """Returns what it makes of a file's example of that `id`, or else of its first.

        By default that is the example's record from `score`.
        """
        system = f"The {trained.config.system} system"
        if instruction is not None:
            raise UsageError(f"{system} takes no --instruction with --input. Leave it out.")
        if not (records := cls.score(trained, path, encoding).examples):
            raise UsageError(f"{system} gives no record of each example. Leave out --input.")
        return records[find_id([each.get("id", i) for i, each in enumerate(records)], id, path)]

    @classmethod
    def exhibits(cls, trained: Trained, count: int) -> dict[str, list[Exhibit]]:
        """Returns its `count` best and worst predictions on validation data."""
        return {}

    @classmethod
    def review(cls, trained: Trained, examples: str | Path, encoding: str, count: int) -> Review:
        """Returns what a report shows of a split or a file, with `count` exhibits of each kind.

        By default that is `exhibits`, and the records from `score` in order of the objective.
        """
        is_validation = examples == "validation"
        exhibits = cls.exhibits(trained, count) if is_validation else {}
        if is_validation and inspect.getattr_static(cls, "score") is vars(System)["score"]:
            return Review({}, exhibits)  # It would read the data, and give only what was logged.
        summary, records = cls.score(trained, examples, encoding)
        metric, maximize = cls.objective()

        def merit(record: Mapping[str, Any]) -> float:
            """Returns NaN where the objective is undefined for one example."""
            try:
                value = record[metric] if metric in record else cls.summarize([record])[metric]
                return float(value) * (1 if maximize else -1)
            except (ArithmeticError, LookupError, TypeError, ValueError):
                return math.nan

        merits = np.array([*map(merit, records)])
        order = np.argsort(merits, kind="stable")[: np.count_nonzero(~np.isnan(merits))]
        return Review(summary, exhibits, worst=[records[index] for index in order])
