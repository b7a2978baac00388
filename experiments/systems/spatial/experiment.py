"""Builds the `spatial` library's models and learners from a config."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from experiments.datasets.tasks import SPLITS, TaskSource, checksum
from experiments.errors import UsageError
from experiments.registry import (
    build,
    defaults_of,
    fingerprint,
    in_section,
    with_absolute_paths,
)
from experiments.systems.interface import Analysis, Cohort, Objective, Outline, Trained
from experiments.systems.spatial import analysis
from experiments.systems.spatial.batches import Setup, ShardedBatch, StackedTrials
from spatial import Agent, Model, Planner, Reading, TrainingSet, Vocabulary, encode_tasks
from spatial.data.encoding import take
from spatial.errors import require_choice, require_positive
from spatial.learning import LEARNERS, train_epochs
from spatial.learning.collapse import has_collapsed
from spatial.models import MODELS, predict_values

_LOG = logging.getLogger(__name__)
_PROBED_TASKS = 64


class _Origin(NamedTuple):
    """All that decides how a config's tasks are encoded."""

    source: TaskSource
    reading: Reading
    known: Vocabulary | None  # Of the run to start from, whose ids are kept.
    reveal_goals: bool


class _Tasks:
    """A config's tasks, encoded."""

    def __init__(self, origin: _Origin) -> None:
        self.origin, splits = origin, origin.source.load()
        self.all = [task for tasks in splits.values() for task in tasks]
        self.validation = splits["validation"]
        if origin.known:
            self.vocabulary = origin.known.extended(splits["train"])
        else:
            self.vocabulary = Vocabulary.from_tasks(splits["train"], origin.reading)
        self.training = encode_tasks(
            splits["train"], self.vocabulary, reveal_goals=origin.reveal_goals
        )
        for held_out in filter(None, (splits["validation"], splits["test"])):
            encode_tasks(held_out, self.vocabulary)  # Fail now on a task that cannot be scored.
        self.checksums = {name: checksum(splits[name]) for name in ("train", "validation")}
        self.example = min(self.validation or splits["train"], key=lambda task: task.water.mean())
        _LOG.info(
            "%d training and %d validation tasks.", len(splits["train"]), len(self.validation)
        )


class SpatialExperiment:
    """A model, a learner and their tasks. A step is an epoch. Implements `Experiment`."""

    length_field: ClassVar[str | None] = "train.epochs"
    objectives: ClassVar[tuple[Objective, ...]] = analysis.OBJECTIVES
    objective: ClassVar[Objective] = Objective("distance", maximize=False)
    analysis: ClassVar[Analysis] = analysis

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        self.config = config = with_absolute_paths(config, *SPLITS)
        self.length = self.outline(config).length
        for section in ("model", "text"):
            if start and (theirs := start.config[section].to_dict()) != config[section].to_dict():
                raise UsageError(f"init.run has another {section}: {theirs}. Use its settings.")
        origin = _Origin(
            build(TaskSource, config, "data"),
            build(Reading, config, "text"),
            analysis.restore(start).vocabulary if start else None,
            MODELS[config.model.name].sees_goal,
        )
        self._tasks: _Tasks = (
            like._tasks if like and like._tasks.origin == origin else _Tasks(origin)
        )
        self._start = start.weights if start else None
        self._init_key, train_key = jax.random.split(jax.random.key(config.seed))
        self._setup = Setup(
            build(LEARNERS[config.train.method], config, "train"),
            analysis.build_model(config, self._tasks.vocabulary),
            train_key,
            self._tasks.training,
        )
        self._setup.model.check(self._tasks.all)
        self.checksums = self._tasks.checksums
        self.assets: dict[str, Any] = {
            "vocabulary": dataclasses.asdict(self._tasks.vocabulary),
            "example": self._tasks.example.to_record(),
        }

    @staticmethod
    def defaults(given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields of the data, and of the model and the learner that `given` names."""
        model, method = given.get("model.name", "value_map"), given.get("train.method", "reward")
        with in_section("model"):
            require_choice("name", str(model), MODELS)
        with in_section("train"):
            require_choice("method", str(method), LEARNERS)
        return {
            **defaults_of(TaskSource, "data"),
            **defaults_of(Reading, "text"),
            "model.name": model,
            **defaults_of(MODELS[model], "model"),
            "train.method": method,
            "train.epochs": 100,
            **defaults_of(LEARNERS[method], "train"),
        }

    @staticmethod
    def outline(config: ConfigDict) -> Outline:
        """A family differs only in the seed and in the learner's leaves, which are traced."""
        with in_section("train"):
            require_positive(config.train, "epochs")
        if (config.model.name == "planner") != (config.train.method == "belief"):
            raise UsageError(
                "model.name=planner and train.method=belief work only with each other. "
                "Start from puddle_planner for those, and from puddle_rl for the other models."
            )
        build(TaskSource, config, "data")
        analysis.build_model(config, Vocabulary())
        learner = build(LEARNERS[config.train.method], config, "train")
        traced = [f"train.{path[0].name}" for path, _ in jax.tree.leaves_with_path(learner)]
        return Outline(config.train.epochs, fingerprint(config, ["seed", *traced]), stacks=True)

    def init(self) -> Any:
        """Returns the learner's first state."""
        learner, model, _, data = self._setup
        return _init(learner, model, self._init_key, data, self._start)

    def abstract_state(self) -> Any:
        """Returns the shapes and dtypes of the learner's state."""
        learner, model, _, data = self._setup
        return _init.eval_shape(learner, model, self._init_key, data, self._start)

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Trains for `steps` epochs in one compiled call."""
        learner, model, key, data = self._setup
        state, metrics = train_epochs(learner, model, key, state, data, steps)
        return state, {name: float(value) for name, value in metrics.items()}

    def diagnose(self, state: Any) -> str | None:
        """Notices weights or maps that are not finite, and a collapsed model."""
        finite, collapsed = _probe(self._setup.model, state.network.params, self._setup.data)
        if not finite:
            return "the model's weights or values are NaN or infinite"
        return "the model has collapsed to a constant value map" if collapsed else None

    def evaluate(self, state: Any) -> dict[str, float]:
        """Returns the mean of each metric over the validation tasks."""
        agent = Agent(self._setup.model, self.weights(state), self._tasks.vocabulary)
        return analysis.means(agent.score(self._tasks.validation)) if self._tasks.validation else {}

    def weights(self, state: Any) -> optax.Params:
        """Returns the averaged weights."""
        return state.network.average

    def sharded(self) -> Cohort:
        return ShardedBatch(self._setup)

    def stacked(self, others: Sequence["SpatialExperiment"], width: int) -> Cohort:
        return StackedTrials([each._setup for each in (self, *others)], width)

    def borrow(self, config: ConfigDict, load: Callable[[], Trained]) -> None:
        """Two learners have no step in common."""


# This runs once a trial, and optimizing its many random draws takes five times as long as not.
@functools.partial(
    jax.jit, static_argnames="model", compiler_options={"xla_backend_optimization_level": 0}
)
def _init(learner: Any, model: Model, key: jax.Array, data: TrainingSet, start: Any) -> Any:
    return learner.init(model, key, data, start)


@functools.partial(jax.jit, static_argnames="model")
def _probe(model: Model, params: optax.Params, data: TrainingSet) -> tuple[Any, Any]:
    """Returns whether all is finite, and whether the model has collapsed, on some of `data`."""
    count = len(data.observations.tokens)
    sample = take(data, jnp.linspace(0, count - 1, min(count, _PROBED_TASKS), dtype=int))
    if isinstance(model, Planner):  # Its values are rightly flat until it has met a reward.
        values = jnp.exp(predict_values(model, params, sample.observations, "belief"))
    else:
        values = predict_values(model, params, sample.observations)
    finite = jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves((params, values))]).all()
    return finite, has_collapsed(values, sample)
