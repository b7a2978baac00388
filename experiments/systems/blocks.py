"""The published blocks protocol as an experiment: which block moves, and where to."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.datasets.blocks import BlankBlocks, Blocks
from experiments.errors import UsageError
from experiments.registry import build, defaults_of, fingerprint
from experiments.systems.base import (
    PER_EXAMPLE,
    Objective,
    Outline,
    Scores,
    System,
    Trained,
    TrialBatch,
)
from experiments.systems.records import with_own_keys
from experiments.systems.spatial.batches import Setup, StackedTrials, traced_fields
from experiments.systems.spatial.components import ENCODER, describe_reading
from experiments.systems.starting import WarmStart, first_state, known_vocabulary
from spatial import Builder, Move, Reading, Vocabulary, train_epochs
from spatial.blocks.encoding import encode_answers, encode_tables
from spatial.blocks.learning import MoveLearner, score_moves
from spatial.data.files import read_records
from spatial.data.mirrors import with_mirrors
from spatial.errors import require, require_choice
from spatial.models.blocks.model import Mover

_LOG = logging.getLogger(__name__)
_DATASETS = {"blocks": Blocks, "blocks_blank": BlankBlocks}


@dataclasses.dataclass(frozen=True)
class MoveSource:
    """Where a run's moves come from. `TaskSource` describes the fields."""

    name: str = "blocks"
    train: str = ""
    validation: str = ""
    test: str = ""
    encoding: str = ""
    limit: int = 0
    mirror: bool = False

    def validate(self) -> None:
        require_choice("name", self.name, _DATASETS)
        require(self.limit >= 0, f"limit is {self.limit}. It must be 0, for all moves, or more.")

    def load(self) -> dict[str, list[Move]]:
        """Returns the moves of each split."""
        splits = (
            {"validation": [], "test": []} if self.train else _DATASETS[self.name]().load_moves()
        )
        files = {
            name: path for name in ("train", "validation", "test") if (path := getattr(self, name))
        }
        splits |= {
            name: read_records(path, Move.from_record, self.encoding)
            for name, path in files.items()
        }
        kept = np.random.default_rng(0).permutation(len(splits["train"]))[: self.limit or None]
        return splits | {"train": [splits["train"][index] for index in sorted(kept)]}


class BlocksSystem(System):
    """A `Mover` that learns from moves. A step is an epoch."""

    paths = ("data.train", "data.validation", "data.test")
    objectives = (
        Objective("mean_error", maximize=False),
        Objective("median_error", maximize=False),
        Objective("source_accuracy", maximize=True),
        Objective("source_error", maximize=False),
    )
    bounds = dict.fromkeys(dict(objectives), (0.0, np.inf)) | {"source_accuracy": (0.0, 1.0)}
    cluster = "map"

    def __init__(self, config: ConfigDict, start: Trained | None = None, like: Any = None) -> None:
        super().__init__(config, start)
        self._source = source = build(MoveSource, self.config, "data")
        splits = source.load()
        self._validation, self._encoder = splits["validation"], ENCODER.build(config)
        self._train = (
            with_mirrors(splits["train"], Move.mirror) if source.mirror else splits["train"]
        )
        self._learner = build(MoveLearner, config, "train")
        self._init_key, self._key = jax.random.split(jax.random.key(config.seed))
        known = (
            known_vocabulary(start, config)
            if start
            else Vocabulary(reading=build(Reading, config, "text"))
        )
        self._set_up(known.extended([move.as_task() for move in self._train]), like)
        self._start = WarmStart(start, config, known, self._shapes(known)) if start else None
        for moves in filter(None, (splits["validation"], splits["test"])):  # Fail now, if at all.
            encode_answers(moves), encode_tables(moves, self._vocabulary)
        self.checksums = {name: _checksum(moves) for name, moves in splits.items() if moves}
        _LOG.info("%d training and %d validation moves.", len(self._train), len(self._validation))

    def _set_up(self, vocabulary: Vocabulary, like: Any = None) -> None:
        self._vocabulary, self._model = vocabulary, _build_model(self.config, vocabulary)
        self._origin = (self._source, vocabulary, self._encoder)
        if like and like._origin == self._origin:
            self._data: Any = like._data
        else:
            tables = encode_tables(self._train, vocabulary, self._encoder)
            self._data = jax.device_put((tables, encode_answers(self._train)))
        self.assets["vocabulary"] = dataclasses.asdict(vocabulary)

    def _shapes(self, known: Vocabulary) -> Any:
        """Returns the shapes of the weights, were there only the `known` words and blocks."""
        model = _build_model(self.config, known)
        return _init.eval_shape(self._learner, model, self._init_key, self._data).network.params

    @classmethod
    def resume(cls, run: Trained, config: ConfigDict, start: Trained | None, like: Any) -> Self:
        self, stored = cls(config, start, like), Vocabulary.from_record(run.assets["vocabulary"])
        if stored != self._vocabulary and not run.changed(self.checksums):
            self._set_up(stored)
        return self

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        sections = {"data": MoveSource, "text": Reading, "model": Mover, "train": MoveLearner}
        own = {k: v for name, each in sections.items() for k, v in defaults_of(each, name).items()}
        own |= _DATASETS.get(str(given.get("data.name")), Blocks).mover_defaults
        return super().defaults(given) | own | ENCODER.defaults(given, reserved=own)

    @classmethod
    def outline(cls, config: ConfigDict) -> Outline:
        build(MoveSource, config, "data")
        traced = traced_fields(
            build(MoveLearner, config, "train"), _build_model(config, Vocabulary())
        )
        return Outline(super().outline(config).length, fingerprint(config, traced), stacks=True)

    def init(self) -> Any:
        inputs = (self._learner, self._model, self._init_key, self._data)
        if not self._start:
            return _init(*inputs)
        self._start.announce(self._vocabulary)
        return _init(*inputs, self._start.weights, Mover.other_kinds(self._vocabulary))

    def abstract_state(self) -> Any:
        return _init.eval_shape(self._learner, self._model, self._init_key, self._data)

    def stacked(self, others: Sequence[Any], width: int, devices: Sequence[Any]) -> TrialBatch:
        setups = [Setup(e._learner, e._model, e._key, e._data) for e in (self, *others)]
        return StackedTrials(setups, width, devices, self.swept)

    def advance(self, state: Any, steps: int) -> tuple[Any, dict[str, float]]:
        state, metrics = train_epochs(
            self._learner, self._model, self._key, state, self._data, steps
        )
        return state, {name: float(value) for name, value in metrics.items()}

    def weights(self, state: Any) -> Any:
        return state.network.ema_params

    def evaluate(self, weights: Any) -> dict[str, Any]:
        builder, moves = (
            Builder(self._model, weights, self._vocabulary, self._encoder),
            self._validation,
        )
        if not moves:
            return {}
        scores = score_moves(builder.predict(moves), moves)
        records = [
            {"id": move.id, "map": move.map} | {k: float(v[index]) for k, v in scores.items()}
            for index, move in enumerate(moves)
        ]
        return _summarize(scores) | {PER_EXAMPLE: records}

    @classmethod
    def restore(cls, trained: Trained) -> Builder:
        vocabulary = Vocabulary.from_record(trained.assets["vocabulary"])
        model = _build_model(trained.config, vocabulary)
        return Builder(model, trained.weights, vocabulary, ENCODER.build(trained.config))

    @classmethod
    def score(cls, trained: Trained, examples: str | Path, encoding: str) -> Scores:
        if isinstance(examples, Path):
            moves = read_records(examples, Move.from_record, encoding)
        else:
            splits = build(MoveSource, trained.config, "data").load()
            names = ("validation", "test") if examples == "all" else (examples,)
            trained.require_unchanged({name: _checksum(splits[name]) for name in names})
            moves = [move for name in names for move in splits[name]]
        if not moves:
            raise UsageError(f"This run has no {examples} moves. Use --input=FILE.")
        predicted = (builder := cls.restore(trained)).predict(moves)
        scores = score_moves(predicted, moves)
        summary: dict[str, Any] = _summarize(scores) | {"count": len(moves)}
        records = [
            {key: value for key, value in vars(move).items() if key != "blocks"}
            | {"predicted": _record(guess)}
            | {name: float(each[index]) for name, each in scores.items()}
            for index, (move, guess) in enumerate(zip(moves, predicted, strict=True))
        ]
        if isinstance(examples, Path):
            given, known = read_records(examples, lambda row, _: row, encoding), vars(moves[0])
            extras = [{k: v for k, v in row.items() if k not in known} for row in given]
            records = with_own_keys(records, extras)
        return Scores(summary | describe_reading(builder.vocabulary, _tasks(moves)), records)

    @classmethod
    def summarize(cls, records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        names = ("error", "source_accuracy", "source_error")
        return _summarize({name: np.array([record[name] for record in records]) for name in names})

    @classmethod
    def predict(cls, trained: Trained, path: Path, encoding: str) -> list[dict[str, Any]]:
        if path is None:
            raise UsageError("A mover needs blocks to move. Give a file of moves as --input.")
        moves, builder = read_records(path, Move.from_record, encoding), cls.restore(trained)
        return [
            {"id": move.id} | _record(move) | describe_reading(builder.vocabulary, _tasks([move]))
            for move in builder.predict(moves)
        ]


_init = jax.jit(first_state, static_argnames=("model", "other_kinds"))


def _build_model(config: ConfigDict, vocabulary: Vocabulary) -> Mover:
    return build(
        Mover, config, "model", token_count=vocabulary.token_count, names=vocabulary.name_tokens()
    )


def _checksum(moves: Sequence[Move]) -> str:
    return hashlib.sha256(repr([*map(vars, moves)]).encode()).hexdigest()


def _tasks(moves: Sequence[Move]) -> list[Any]:
    return [move.as_task() for move in moves]


def _record(move: Move) -> dict[str, Any]:
    return {"source": move.source, "target": move.target}


def _summarize(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {
        "source_accuracy": float(scores["source_accuracy"].mean()),
        "source_error": float(scores["source_error"].mean()),
        "mean_error": float(scores["error"].mean()),
        "median_error": float(np.median(scores["error"])),
    }
