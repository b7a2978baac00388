"""What the systems share whose model reads instructions, and is trained by a `spatial.Learner`."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
from ml_collections import ConfigDict

from experiments.datasets.tasks import SPLITS
from experiments.errors import UsageError
from experiments.registry import build, fingerprint
from experiments.systems.base import Cause, Outline, System, Trained, TrialBatch
from experiments.systems.postmortem import blame_layer, blame_optimizer
from experiments.systems.spatial.batches import (
    UNOPTIMIZED,
    Setup,
    ShardedBatch,
    StackedTrials,
    traced_fields,
)
from experiments.systems.spatial.components import ENCODER
from experiments.systems.starting import WarmStart, first_state, known_vocabulary
from spatial import Learner, Reading, Task, Vocabulary, train_epochs
from spatial.platforms import on_cpu

_LOG = logging.getLogger(__name__)
_HOST_COPIES = 4  # Of a state: in training, on its way out, at its best step and being saved.


class _Origin(NamedTuple):
    """All that decides a `Dataset`. Trials that agree in it share one."""

    source: Any
    reading: Reading
    options: dict[str, Any]  # For `LearningSystem.encode`.
    known: Vocabulary | None  # Of the run to start from, whose ids are kept.
    stored: Vocabulary | None  # Of the run to resume, which another release may have read.


class Dataset(NamedTuple):
    """A config's examples, and the arrays that its learner trains on."""

    origin: _Origin
    splits: dict[str, list[Any]]
    checksums: dict[str, str]
    train: list[Any]  # With those that are made from that split, or made up.
    vocabulary: Vocabulary
    encoded: Any
    assets: dict[str, Any]  # For `System.assets`.


class LearningSystem(System):
    """A model, a learner and their examples. A step is an epoch.

    Attributes:
        build_source: From a config to what has `load` and `augment`, as a `TaskSource` does.
        build_learner: From a config to the learner.
        build_model: From a config and a vocabulary to the model.
        checksum: Of a split's examples.
        encode: From examples, a vocabulary and `encoding_options` to the learner's data.
    """

    paths = tuple(f"data.{split}" for split in SPLITS)
    cluster = "map"

    build_source: ClassVar[Callable[..., Any]]
    build_learner: ClassVar[Callable[..., Learner]]
    build_model: ClassVar[Callable[..., Any]]
    checksum: ClassVar[Callable[..., str]]
    encode: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        config: ConfigDict,
        start: Trained | None = None,
        like: Any = None,
        resumed: Trained | None = None,
    ) -> None:
        super().__init__(config, start)
        self.encoder = ENCODER.build(config)
        origin = _Origin(
            self.build_source(self.config),
            build(Reading, config, "text"),
            self.encoding_options(),
            known_vocabulary(start, config) if start else None,
            Vocabulary.from_record(resumed.assets["vocabulary"]) if resumed else None,
        )
        is_shared = like and like.dataset.origin == origin
        self.dataset: Dataset = like.dataset if is_shared else self._read(origin, resumed)
        self.checksums, self.vocabulary = self.dataset.checksums, self.dataset.vocabulary
        self.assets |= self.dataset.assets

        self._init_key, train_key = jax.random.split(jax.random.key(config.seed))
        learner, model = self.build_learner(config), self.build_model(config, self.vocabulary)
        self.setup = Setup(learner, model, train_key, self.dataset.encoded)
        self._start, self._is_compiled = None, False
        if start and (known := origin.known):
            smaller = self.build_model(config, known), self._init_key, self.data_shapes(known)
            shapes = _init.eval_shape(learner, *smaller).network.variables
            self._start = WarmStart(start, config, known, shapes)

    @staticmethod
    def as_tasks(examples: Sequence[Any]) -> Sequence[Task]:
        """Returns the tasks from which a vocabulary learns the examples' words and objects."""
        return examples

    def encoding_options(self) -> dict[str, Any]:
        """Returns the keyword arguments of `encode`."""
        return {"encoder": self.encoder}

    def more_assets(self, splits: dict[str, list[Any]]) -> dict[str, Any]:
        """Returns what a run keeps of these examples, beside their vocabulary."""
        return {}

    def data_shapes(self, known: Vocabulary) -> Any:
        """Returns the learner's data, or its shapes, as if there were only the `known` objects."""
        return self.setup.data

    @classmethod
    def resume(cls, run: Trained, config: ConfigDict, start: Trained | None, like: Any) -> Self:
        return cls(config, start, like, resumed=run)

    @classmethod
    def outline(cls, config: ConfigDict) -> Outline:
        """The trials of a family differ only in the seed, and in floats that can be traced."""
        cls.build_source(config)
        traced = traced_fields(cls.build_learner(config), cls.build_model(config, Vocabulary()))
        return Outline(super().outline(config).length, fingerprint(config, traced), stacks=True)

    def init(self) -> Any:
        """Returns the learner's first state."""
        learner, model, _, data = self.setup
        if not self._start:
            return _init(learner, model, self._init_key, data)
        self._start.announce(self.vocabulary)
        other_kinds = model.other_kinds(self.vocabulary)
        return _init(learner, model, self._init_key, data, self._start.weights, other_kinds)

    def init_trials(self, batch: TrialBatch, trials: Sequence[Self]) -> None:
        """Stacked trials are initialized by one program."""
        if not isinstance(batch, StackedTrials) or self._start or self.overrides("init"):
            return super().init_trials(batch, trials)
        return batch.init(_first_state, [trial._init_key for trial in trials])

    def overrides(self, *methods: str) -> bool:
        """Returns whether a class of the user's has any of these, which must then be called."""
        defined_in = (getattr(self, name).__module__ for name in methods)
        return not all(module.startswith("experiments.systems.") for module in defined_in)

    def trial_bytes(self) -> int:
        """A CPU's trials take turns, so only their states add up. Otherwise the compiler knows."""
        state = self.abstract_state()
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        if on_cpu():
            return _HOST_COPIES * size
        learner, model, key, data = self.setup
        program = train_epochs.lower(learner, model, key, state, data, 1).compile()
        return size + getattr(program.memory_analysis(), "temp_size_in_bytes", 0)

    def abstract_state(self) -> Any:
        learner, model, _, data = self.setup
        return _init.eval_shape(learner, model, self._init_key, data)

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        """Trains for `steps` epochs in one compiled call."""
        learner, model, key, data = self.setup
        state, metrics = train_epochs(learner, model, key, state, data, steps)
        if not self._is_compiled:  # While the device trains, the host compiles the predictor.
            self._is_compiled = True
            self.diagnose(state)
        return state, {name: float(value) for name, value in metrics.items()}

    def weights(self, state: Any) -> Any:
        """Returns the averaged `params` or, if the model has more than those, all its variables."""
        network = state.network
        return network.ema_variables if network.collections else network.ema_params

    def find_cause(self, state: Any) -> Cause | None:
        learner, model, _, (observations, _) = self.setup
        if cause := blame_optimizer(learner, self.init().network.params):
            return cause
        return blame_layer(model, state.network.variables, observations)

    def sharded(self) -> TrialBatch:
        return ShardedBatch(self.setup)

    def stacked(self, others: Sequence[Any], width: int, devices: Sequence[Any]) -> TrialBatch:
        return StackedTrials([each.setup for each in (self, *others)], width, devices, self.swept)

    def _read(self, origin: _Origin, resumed: Trained | None) -> Dataset:
        splits = origin.source.load()
        checksums = {name: self.checksum(examples) for name, examples in splits.items() if examples}
        train = origin.source.augment(splits["train"])
        if origin.stored and resumed and not resumed.changed(checksums):
            vocabulary = origin.stored
        else:
            vocabulary = _learn_vocabulary(self.as_tasks(train), origin)
        encoded = self.encode(train, vocabulary, **origin.options)
        for held_out in filter(None, (splits["validation"], splits["test"])):
            # Fail now on an example that cannot be scored.
            self.encode(held_out, vocabulary, **origin.options | {"encoder": None})
        _LOG.info("%d training and %d validation tasks.", len(train), len(splits["validation"]))
        assets = {"vocabulary": dataclasses.asdict(vocabulary)} | self.more_assets(splits)
        return Dataset(origin, splits, checksums, train, vocabulary, encoded, assets)


def choose_split(
    trained: Trained, splits: dict[str, list[Any]], split: str, checksum: Callable[[Any], str]
) -> list[Any]:
    """Returns a run's `train`, `validation` or `test` examples. `all` is all that it held out."""
    names = ("validation", "test") if split == "all" else (split,)
    trained.require_unchanged({name: checksum(splits[name]) for name in names})
    if examples := [example for name in names for example in splits[name]]:
        return examples
    choices = [f"--split={name}" for name, present in splits.items() if present]
    raise UsageError(
        f"This run has no {' or '.join(names)} tasks. Use --input=FILE, or {' or '.join(choices)}."
    )


def _learn_vocabulary(tasks: Sequence[Task], origin: _Origin) -> Vocabulary:
    if not origin.known:
        return Vocabulary.from_tasks(tasks, origin.reading)
    if not origin.known.has_agent and any(task.agent is not None for task in tasks):
        _LOG.warning("init.run was not shown which object moves, so nor is this model.")
    return origin.known.extended(tasks)


def _first_state(model: Any, trial: Any, data: Any) -> Any:
    learner, key = trial
    return first_state(learner, model, key, data)


_init = jax.jit(first_state, static_argnames=("model", "other_kinds"), compiler_options=UNOPTIMIZED)
