"""Builds the `spatial` library's models and learners from a config."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from ml_collections import ConfigDict

from experiments.datasets.tasks import SPLITS, TaskSource, checksum
from experiments.registry import build, defaults_of, fingerprint
from experiments.systems.base import Objective, Outline, System, Trained, TrialBatch
from experiments.systems.spatial import analysis, exporting
from experiments.systems.spatial.batches import Setup, ShardedBatch, StackedTrials, traced_fields
from experiments.systems.spatial.components import (
    ENCODER,
    ENV,
    LEARNER,
    MODEL,
    build_env,
    build_learner,
    build_model,
    require_plannable,
)
from experiments.systems.starting import WarmStart, first_state, known_vocabulary
from spatial import (
    Agent,
    Env,
    Reading,
    TextEncoder,
    TrainingSet,
    Vocabulary,
    World,
    train_epochs,
)
from spatial.agent import pad_words, predict_maps
from spatial.data.encoding import encode_tasks, in_env
from spatial.learning.collapse import has_collapsed

_LOG = logging.getLogger(__name__)
_PROBED_TASKS = 64
_EXPLODED = 1_000  # Times the largest reward. No value is over 1 / (1 - discount) times it.


class _Origin(NamedTuple):
    """All that decides how a config's tasks are encoded, but for the env."""

    source: TaskSource
    reading: Reading
    encoder: TextEncoder
    known: Vocabulary | None  # Of the run to start from, whose ids are kept.
    reveal_goals: bool


class _Tasks:
    """A config's tasks, encoded."""

    def __init__(self, origin: _Origin, env: Env, stored: Vocabulary | None = None) -> None:
        self.origin, splits = origin, origin.source.load()
        train, self.validation = origin.source.augment(splits["train"]), splits["validation"]
        self.all = [*train, *self.validation, *splits["test"]]
        if stored:
            self.vocabulary = stored
        elif origin.known:
            self.vocabulary = origin.known.extended(train)
            if not origin.known.has_agent and any(task.agent is not None for task in train):
                _LOG.warning("init.run was not shown which object moves, so nor is this model.")
        else:
            self.vocabulary = Vocabulary.from_tasks(train, origin.reading)
        self.training = encode_tasks(
            train,
            self.vocabulary,
            reveal_goals=origin.reveal_goals,
            encoder=origin.encoder,
            env=env,
        )
        for held_out in filter(None, (splits["validation"], splits["test"])):
            encode_tasks(held_out, self.vocabulary)  # Fail now on a task that cannot be scored.
        self.checksums = {name: checksum(tasks) for name, tasks in splits.items() if tasks}
        self.example = min(self.validation or splits["train"], key=lambda task: task.water.mean())
        _LOG.info("%d training and %d validation tasks.", len(train), len(self.validation))

    def training_in(self, env: Env) -> TrainingSet:
        """Returns the training set in `env`. Trials in other envs share its observations."""
        data = self.training
        return data if env == data.worlds.env else data._replace(worlds=_worlds_in(data, env))

    def sample(self, data: TrainingSet) -> TrainingSet:
        """Returns a few of `data`, as wide as the validation tasks so that they share a program."""
        count = len(data.observations.tokens)
        rows = np.linspace(0, count - 1, min(count, _PROBED_TASKS), dtype=int)
        seen, worlds = jax.tree.map(lambda x: np.asarray(x)[rows], data)
        longest = np.count_nonzero(seen.tokens, axis=1).max(initial=1)
        seen = seen.map_words(lambda x: x[:, :longest])
        lengths = (len(self.vocabulary.read(task.instruction)) for task in self.validation)
        return TrainingSet(pad_words(pad_words(seen, max(lengths, default=1))), worlds)


class SpatialSystem(System):
    """A model, a learner and their tasks. A step is an epoch."""

    paths = tuple(f"data.{split}" for split in SPLITS)
    objectives, bounds = analysis.OBJECTIVES, analysis.BOUNDS
    cluster, view, export = "map", "agent", staticmethod(exporting.export)
    restore, score = staticmethod(analysis.restore), staticmethod(analysis.score)
    explain = staticmethod(analysis.explain)
    review, explain_example = staticmethod(analysis.review), staticmethod(analysis.explain_example)

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        super().__init__(config)
        self._env, known = build_env(config), known_vocabulary(start, config) if start else None
        require_plannable(self._env)
        origin = _Origin(
            TaskSource.from_config(self.config),
            build(Reading, config, "text"),
            ENCODER.build(config),
            known,
            MODEL.named_in(config).sees_goal,
        )
        is_shared = like and like._tasks.origin == origin
        self._set_up(like._tasks if is_shared else _Tasks(origin, self._env))
        self._start = start and known and WarmStart(start, config, known, self._shapes(known))

    def _set_up(self, tasks: _Tasks) -> None:
        model = build_model(self.config, tasks.vocabulary)
        model.check(tasks.all)
        self._tasks: _Tasks = tasks
        self._init_key, train_key = jax.random.split(jax.random.key(self.config.seed))
        data = tasks.training_in(self._env)
        self.setup = Setup(build_learner(self.config), model, train_key, data)
        self._sample, self._is_compiled = tasks.sample(data), False
        self.checksums = tasks.checksums
        self.assets["vocabulary"] = dataclasses.asdict(tasks.vocabulary)
        self.assets["example"] = tasks.example.to_record()

    def _shapes(self, known: Vocabulary) -> Any:
        """Returns the shapes of the weights, were there only the `known` words and objects."""
        learner, _, key, data = self.setup
        count, *area = data.observations.mask.shape
        objects: Any = jax.ShapeDtypeStruct((count, max(1, len(known.objects)), *area), bool)
        data = data._replace(observations=data.observations._replace(objects=objects))
        return _init.eval_shape(learner, build_model(self.config, known), key, data).network.params

    @classmethod
    def resume(cls, run: Trained, config: ConfigDict, start: Trained | None, like: Any) -> Self:
        """Keeps the run's vocabulary, which another release may have read differently."""
        self, stored = cls(config, start, like), Vocabulary.from_record(run.assets["vocabulary"])
        if stored != self._tasks.vocabulary and not run.changed(self.checksums):
            self._set_up(_Tasks(self._tasks.origin, self._env, stored))
        return self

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
        """A family differs only in the seed and in the floats that `StackedTrials` can trace."""
        TaskSource.from_config(config)
        model = build_model(config, Vocabulary())
        family = fingerprint(config, traced_fields(build_learner(config), model))
        return Outline(super().outline(config).length, family, stacks=True)

    def init(self) -> Any:
        """Returns the learner's first state."""
        if self._start:
            self._start.announce(self._tasks.vocabulary)
        return _init(*self._init_inputs())

    def abstract_state(self) -> Any:
        """Returns the shapes and dtypes of the learner's state."""
        return _init.eval_shape(*self._init_inputs())

    def _init_inputs(self) -> tuple[Any, ...]:
        learner, model, _, data = self.setup
        start = (
            (self._start.weights, model.other_kinds(self._tasks.vocabulary)) if self._start else ()
        )
        return learner, model, self._init_key, data, *start

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Trains for `steps` epochs in one compiled call."""
        learner, model, key, data = self.setup
        state, metrics = train_epochs(learner, model, key, state, data, steps)
        if not self._is_compiled:  # While the device trains, the host compiles the predictor.
            self._is_compiled = True
            self.diagnose(state)
        return state, {name: float(value) for name, value in metrics.items()}

    def diagnose(self, state: Any) -> str | None:
        """Notices weights or maps that are not finite, an explosion, and a collapse."""
        params, sample = state.network.params, self._sample
        maps = predict_maps(self.setup.model, params, sample.observations)
        finite, scale, collapsed = _inspect(params, *maps, sample)
        if not finite:
            return "the model's weights or values are NaN or infinite"
        if scale > _EXPLODED:
            return f"the model's values have exploded, to {scale:.1g} times the largest reward"
        return "the model has collapsed to a constant value map" if collapsed else None

    def evaluate(self, weights: optax.Params) -> dict[str, Any]:
        """Returns the mean of each metric over the validation tasks."""
        tasks = self._tasks
        agent = Agent(self.setup.model, weights, tasks.vocabulary, tasks.origin.encoder)
        return analysis.evaluate(agent, tasks.validation) if tasks.validation else {}

    def weights(self, state: Any) -> optax.Params:
        return state.network.ema_params

    def sharded(self) -> TrialBatch:
        return ShardedBatch(self.setup)

    def stacked(self, others: Sequence[Any], width: int, devices: Sequence[Any]) -> TrialBatch:
        return StackedTrials([each.setup for each in (self, *others)], width, devices, self.swept)


# This runs once a trial, and optimizing its many random draws takes five times as long as not.
_init = jax.jit(
    first_state,
    static_argnames=("model", "other_kinds"),
    compiler_options={"xla_backend_optimization_level": 0},
)


@functools.partial(jax.jit, static_argnames="env")
def _worlds_in(data: TrainingSet, env: Env) -> World:
    return in_env(data, env).worlds


@jax.jit
def _inspect(
    params: optax.Params, values: Any, belief: Any, sample: TrainingSet
) -> tuple[Any, ...]:
    """Returns whether all is finite, the values' scale, and whether they have collapsed."""
    values = values if belief is None else belief  # Planned values are flat until a reward is met.
    finite = jnp.isfinite(ravel_pytree((params, values))[0]).all()
    largest = jnp.abs(values).max(where=sample.worlds.mask & (belief is None), initial=0)
    return (
        finite,
        largest / jnp.maximum(jnp.abs(sample.worlds.reward).max(), 1),
        has_collapsed(values, sample),
    )
