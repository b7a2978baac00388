"""Builds the `spatial` library's models and learners from a config."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from experiments.data.tasks import SPLITS, TaskSource, checksum
from experiments.errors import UsageError
from experiments.systems.interface import Objective, Scores, Trained
from experiments.systems.settings import build, defaults_of, in_section, with_absolute_paths
from spatial import Agent, Task, TrainingSet, Vocabulary, encode_tasks, read_tasks
from spatial.encoding import take
from spatial.errors import require_choice, require_positive
from spatial.learning import LEARNERS, train_epochs
from spatial.learning.collapse import has_collapsed
from spatial.models import MODELS, predict_values

_LOG = logging.getLogger(__name__)
_PROBED_TASKS = 64


class SpatialExperiment:
    """A model, a learner and their tasks. A step is an epoch. Implements `Experiment`."""

    length_field: ClassVar[str | None] = "train.epochs"
    objective: ClassVar[Objective] = Objective("distance", maximize=False)

    def __init__(self, config: ConfigDict) -> None:
        self.config = config = with_absolute_paths(config, *SPLITS)
        with in_section("train"):
            require_positive(config.train, "epochs")
        self._learner = build(LEARNERS[config.train.method], config, "train")
        splits = build(TaskSource, config, "data").load()
        self._validation = splits["validation"]
        self._vocabulary = Vocabulary.from_tasks(splits["train"])
        self._model = _build_model(config, self._vocabulary)
        self._data = encode_tasks(splits["train"], self._vocabulary)
        for held_out in filter(None, (splits["validation"], splits["test"])):
            encode_tasks(held_out, self._vocabulary)  # Fail now on a task that cannot be scored.
        self._init_key, self._train_key = jax.random.split(jax.random.key(config.seed))

        self.length: int = config.train.epochs
        self.checksums = {name: checksum(splits[name]) for name in ("train", "validation")}
        self.assets: dict[str, Any] = {
            "vocabulary": dataclasses.asdict(self._vocabulary),
            "example": _driest(self._validation or splits["train"]).to_record(),
        }
        _LOG.info(
            "%d training and %d validation tasks.", len(splits["train"]), len(self._validation)
        )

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
            "model.name": model,
            **defaults_of(MODELS[model], "model"),
            "train.method": method,
            "train.epochs": 100,
            **defaults_of(LEARNERS[method], "train"),
        }

    @staticmethod
    def score(trained: Trained, examples: str | Path) -> Scores:
        """Scores a split or a task file: over all its tasks, by group, and task by task."""
        tasks = (
            read_tasks(examples) if isinstance(examples, Path) else load_split(trained, examples)
        )
        agent = build_agent(trained)
        scores = agent.score(tasks)
        summary: dict[str, Any] = _means(scores)
        groups = np.array([task.group or "" for task in tasks])
        if len(set(groups)) > 1:
            summary["groups"] = {
                str(group): _means({name: each[groups == group] for name, each in scores.items()})
                for group in np.unique(groups[groups != ""])
            }
        records = [
            {key: getattr(task, key) for key in ("id", "map", "group", "instruction", "goal")}
            | {"predicted": prediction.goal}
            | {name: float(each[index]) for name, each in scores.items()}
            for index, (task, prediction) in enumerate(
                zip(tasks, agent.predict(tasks), strict=True)
            )
        ]
        return Scores(summary, records)

    def init(self) -> Any:
        """Returns the learner's first state."""
        # This runs once, and optimizing its many random draws takes five times as long as not.
        init = jax.jit(self._init, compiler_options={"xla_backend_optimization_level": 0})
        return init(self._init_key, self._data)

    def abstract_state(self) -> Any:
        """Returns the shapes and dtypes of the learner's state."""
        return jax.eval_shape(self._init, self._init_key, self._data)

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Trains for `steps` epochs in one compiled call."""
        state, metrics = train_epochs(
            self._learner, self._model, self._train_key, state, self._data, steps
        )
        return state, {name: float(value) for name, value in metrics.items()}

    def diagnose(self, state: Any) -> str | None:
        """Notices weights or maps that are not finite, and a collapsed model."""
        finite, collapsed = _probe(self._model, state.network.params, self._data)
        if not finite:
            return "the model's weights or values are NaN or infinite"
        return "the model has collapsed to a constant value map" if collapsed else None

    def evaluate(self, state: Any) -> dict[str, float]:
        """Returns the mean of each metric over the validation tasks."""
        if not self._validation:
            return {}
        scores = Agent(self._model, self.weights(state), self._vocabulary).score(self._validation)
        return {name: value for name, value in _means(scores).items() if name != "count"}

    def weights(self, state: Any) -> optax.Params:
        """Returns the averaged weights."""
        return state.network.average

    def _init(self, key: jax.Array, data: TrainingSet) -> Any:
        return self._learner.init(self._model, key, data)


def build_agent(trained: Trained) -> Agent:
    """Returns the agent that a run trained."""
    trained.require_system("spatial", "Use `groundlab align --run` or `load_aligner` for it.")
    names = trained.assets["vocabulary"]
    vocabulary = Vocabulary(tuple(names["words"]), tuple(names["objects"]))
    return Agent(_build_model(trained.config, vocabulary), trained.weights, vocabulary)


def load_split(trained: Trained, split: str) -> Sequence[Task]:
    """Returns a run's `train`, `validation` or `test` tasks. `all` is all that it held out."""
    splits = build(TaskSource, trained.config, "data").load()
    names = ("validation", "test") if split == "all" else (split,)
    for name in names:
        if name in trained.checksums and trained.checksums[name] != checksum(splits[name]):
            _LOG.warning("The %s tasks have changed since this run was trained.", name)
    if tasks := [task for name in names for task in splits[name]]:
        return tasks
    choices = [f"--split={name}" for name, present in splits.items() if present]
    raise UsageError(
        f"This run has no {' or '.join(names)} tasks. Use --input=FILE, or {' or '.join(choices)}."
    )


@functools.partial(jax.jit, static_argnames="model")
def _probe(model: nn.Module, params: optax.Params, data: TrainingSet) -> tuple[Any, Any]:
    """Returns whether all is finite, and whether the model has collapsed, on some of `data`."""
    count = len(data.observations.tokens)
    sample = take(data, jnp.linspace(0, count - 1, min(count, _PROBED_TASKS), dtype=int))
    values = predict_values(model, params, sample.observations)
    finite = jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves((params, values))]).all()
    return finite, has_collapsed(values, sample)


def _driest(tasks: Sequence[Task]) -> Task:
    return min(tasks, key=lambda task: task.water.mean())


def _means(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    names = ("policy_quality", "distance", "mse", "accuracy", "success")
    means = {name: float(scores[name].mean(dtype=np.float64)) for name in names}
    return means | {"count": len(scores["distance"])}


def _build_model(config: ConfigDict, vocabulary: Vocabulary) -> Any:
    return build(MODELS[config.model.name], config, "model", token_count=vocabulary.token_count)
