"""Builds the `spatial` library's models and learners from a config."""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from experiments.datasets.tasks import SPLITS, TaskSource, checksum
from experiments.errors import UsageError
from experiments.registry import build, defaults_of, fingerprint
from experiments.systems.base import Objective, Outline, System, Trained, TrialBatch
from experiments.systems.spatial import analysis, exporting
from experiments.systems.spatial.batches import Setup, ShardedBatch, StackedTrials
from experiments.systems.spatial.components import (
    ENCODER,
    ENV,
    LEARNER,
    MODEL,
    build_env,
    build_learner,
    build_model,
)
from spatial import Agent, Env, Model, Reading, TextEncoder, TrainingSet, Vocabulary, train_epochs
from spatial.data.encoding import encode_tasks, take
from spatial.learning.collapse import has_collapsed
from spatial.models.base import predict_values

_LOG = logging.getLogger(__name__)
_PROBED_TASKS = 64
_EXPLODED = 1_000  # Times the largest reward. No value is over 1 / (1 - discount) times it.


class _Origin(NamedTuple):
    """All that decides how a config's tasks are encoded."""

    source: TaskSource
    reading: Reading
    encoder: TextEncoder
    env: Env
    known: Vocabulary | None  # Of the run to start from, whose ids are kept.
    reveal_goals: bool


class _Tasks:
    """A config's tasks, encoded."""

    def __init__(self, origin: _Origin, stored: Vocabulary | None = None) -> None:
        self.origin, splits = origin, origin.source.load()
        train, self.validation = origin.source.augment(splits["train"]), splits["validation"]
        self.all = [*train, *self.validation, *splits["test"]]
        if stored:
            self.vocabulary = stored
        elif origin.known:
            self.vocabulary = origin.known.extended(train)
        else:
            self.vocabulary = Vocabulary.from_tasks(train, origin.reading)
        self.training = encode_tasks(
            train,
            self.vocabulary,
            reveal_goals=origin.reveal_goals,
            encoder=origin.encoder,
            env=origin.env,
        )
        for held_out in filter(None, (splits["validation"], splits["test"])):
            encode_tasks(held_out, self.vocabulary)  # Fail now on a task that cannot be scored.
        self.checksums = {name: checksum(splits[name]) for name in ("train", "validation")}
        self.example = min(self.validation or splits["train"], key=lambda task: task.water.mean())
        _LOG.info("%d training and %d validation tasks.", len(train), len(self.validation))


class SpatialSystem(System):
    """A model, a learner and their tasks. A step is an epoch."""

    paths = tuple(f"data.{split}" for split in SPLITS)
    objectives = analysis.OBJECTIVES
    bounds: ClassVar = {
        **dict.fromkeys(("accuracy", "success"), (0.0, 1.0)),
        **dict.fromkeys(("distance", "mse"), (0.0, math.inf)),
    }
    cluster, view, export = "map", "agent", staticmethod(exporting.export)
    restore, score = staticmethod(analysis.restore), staticmethod(analysis.score)
    explain, exhibits = staticmethod(analysis.explain), staticmethod(analysis.exhibits)

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        super().__init__(config)
        for section in ("model", "text"):
            if start and (theirs := start.config[section].to_dict()) != config[section].to_dict():
                raise UsageError(f"init.run has another {section}: {theirs}. Use its settings.")
        origin = _Origin(
            TaskSource.from_config(self.config),
            build(Reading, config, "text"),
            ENCODER.build(config),
            build_env(config),
            analysis.restore(start).vocabulary if start else None,
            MODEL.named_in(config).sees_goal,
        )
        self._start = start.weights if start else None
        self._set_up(like._tasks if like and like._tasks.origin == origin else _Tasks(origin))

    def _set_up(self, tasks: _Tasks) -> None:
        model = build_model(self.config, tasks.vocabulary)
        model.check(tasks.all)
        self._tasks: _Tasks = tasks
        self._init_key, train_key = jax.random.split(jax.random.key(self.config.seed))
        self.setup = Setup(build_learner(self.config), model, train_key, tasks.training)
        self.checksums = tasks.checksums
        self.assets["vocabulary"] = dataclasses.asdict(tasks.vocabulary)
        self.assets["example"] = tasks.example.to_record()

    def resume(self, assets: Mapping[str, Any]) -> None:
        """Keeps the run's vocabulary, which another release may have read differently."""
        if (stored := Vocabulary.from_record(assets["vocabulary"])) != self._tasks.vocabulary:
            self._set_up(_Tasks(self._tasks.origin, stored))

    @classmethod
    def objective(cls) -> Objective:
        return Objective("distance", maximize=False)

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields of the components that `given` names."""
        own = super().defaults(given) | defaults_of(Reading, "text")
        named = (kind.defaults(given, reserved=own) for kind in (ENV, ENCODER, MODEL, LEARNER))
        return TaskSource.defaults(given) | {k: v for each in named for k, v in each.items()} | own

    @classmethod
    def outline(cls, config: ConfigDict) -> Outline:
        """A family differs only in the seed and in the learner's leaves, which are traced."""
        TaskSource.from_config(config)
        build_model(config, Vocabulary())
        leaves = jax.tree.leaves_with_path(build_learner(config))
        traced = [f"train.{path[0].name}" for path, _ in leaves if len(path) == 1]
        family = fingerprint(config, ["seed", *traced])
        return Outline(super().outline(config).length, family, stacks=True)

    def init(self) -> Any:
        """Returns the learner's first state."""
        learner, model, _, data = self.setup
        return _init(learner, model, self._init_key, data, self._start)

    def abstract_state(self) -> Any:
        """Returns the shapes and dtypes of the learner's state."""
        learner, model, _, data = self.setup
        return _init.eval_shape(learner, model, self._init_key, data, self._start)

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Trains for `steps` epochs in one compiled call."""
        learner, model, key, data = self.setup
        state, metrics = train_epochs(learner, model, key, state, data, steps)
        return state, {name: float(value) for name, value in metrics.items()}

    def diagnose(self, state: Any) -> str | None:
        """Notices weights or maps that are not finite, an explosion, and a collapse."""
        finite, scale, collapsed = _probe(self.setup.model, state.network.params, self.setup.data)
        if not finite:
            return "the model's weights or values are NaN or infinite"
        if scale > _EXPLODED:
            return f"the model's values have exploded, to {scale:.1g} times the largest reward"
        return "the model has collapsed to a constant value map" if collapsed else None

    def evaluate(self, weights: optax.Params) -> dict[str, float]:
        """Returns the mean of each metric over the validation tasks."""
        tasks = self._tasks
        agent = Agent(self.setup.model, weights, tasks.vocabulary, tasks.origin.encoder)
        return analysis.means(agent.score(tasks.validation)) if tasks.validation else {}

    def weights(self, state: Any) -> optax.Params:
        return state.network.ema_params

    def sharded(self) -> TrialBatch:
        return ShardedBatch(self.setup)

    def stacked(self, others: Sequence[Any], width: int, devices: Sequence[Any]) -> TrialBatch:
        return StackedTrials([each.setup for each in (self, *others)], width, devices)


# This runs once a trial, and optimizing its many random draws takes five times as long as not.
@functools.partial(
    jax.jit, static_argnames="model", compiler_options={"xla_backend_optimization_level": 0}
)
def _init(learner: Any, model: Model, key: jax.Array, data: TrainingSet, start: Any) -> Any:
    return learner.init(model, key, data, start)


@functools.partial(jax.jit, static_argnames="model")
def _probe(model: Model, params: optax.Params, data: TrainingSet) -> tuple[Any, ...]:
    """Returns, on some of `data`: whether all is finite, the values' scale, and any collapse."""
    count = len(data.observations.tokens)
    sample = take(data, jnp.linspace(0, count - 1, min(count, _PROBED_TASKS), dtype=int))
    values, belief = predict_values(model, params, sample.observations, method="predict")
    values = values if belief is None else belief  # Planned values are flat until a reward is met.
    finite = jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves((params, values))]).all()
    largest = jnp.abs(values).max(where=sample.worlds.mask & (belief is None), initial=0)
    return (
        finite,
        largest / jnp.maximum(jnp.abs(sample.worlds.reward).max(), 1),
        has_collapsed(values, sample),
    )
