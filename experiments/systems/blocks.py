"""The published blocks protocol as an experiment: which block moves, and where to."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.datasets.blocks import BlankBlocks, Blocks
from experiments.datasets.tasks import SPLITS
from experiments.errors import UsageError
from experiments.registry import Kind, build, defaults_of
from experiments.systems.base import PER_EXAMPLE, Objective, Scores, Trained
from experiments.systems.learning import LearningSystem, choose_split
from experiments.systems.records import with_own_keys
from experiments.systems.spatial.components import ENCODER
from spatial import Builder, Move, Mover, Reading, Task, TextEncoder, Vocabulary
from spatial.data.files import read_records
from spatial.data.mirrors import with_mirrors
from spatial.data.tables import encode_answers, encode_tables
from spatial.errors import require, require_choice
from spatial.evaluation.moves import score_moves
from spatial.learning.moves import MoveLearner
from spatial.prediction import describe_reading

MOVER = Kind("model.name", Mover, {"mover": Mover}, default="mover")

_DATASETS = {"blocks": Blocks, "blocks_blank": BlankBlocks}


@dataclasses.dataclass(frozen=True)
class MoveSource:
    """Where a run's moves come from.

    Attributes:
        name: `blocks`, or `blocks_blank`, whose blocks have no marks.
        train: A file of moves, in place of the data set's training split.
        validation: The same for its validation split.
        test: The same for its test split.
        encoding: Of those files, if it is not to be detected.
        limit: If above 0, only this many training moves are kept.
        mirror: Whether to train on the moves' mirror images too.
    """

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
        splits = {} if self.train else _DATASETS[self.name]().load_moves()
        for name in SPLITS:
            if path := getattr(self, name):
                splits[name] = read_records(path, Move.from_record, self.encoding)
            splits.setdefault(name, [])
        kept = np.random.default_rng(0).permutation(len(splits["train"]))[: self.limit or None]
        return splits | {"train": [splits["train"][index] for index in sorted(kept)]}

    def augment(self, train: list[Move]) -> list[Move]:
        """Returns the training moves with any mirror images."""
        return with_mirrors(train, Move.mirror) if self.mirror else train


class BlocksSystem(LearningSystem):
    """Learns a `Mover` from moves."""

    build_source = staticmethod(functools.partial(build, MoveSource, section="data"))
    build_learner = staticmethod(functools.partial(build, MoveLearner, section="train"))
    objectives = (
        Objective("mean_error", maximize=False),
        Objective("median_error", maximize=False),
        Objective("source_accuracy", maximize=True),
        Objective("source_error", maximize=False),
    )
    bounds = dict.fromkeys(dict(objectives), (0.0, np.inf)) | {"source_accuracy": (0.0, 1.0)}

    @staticmethod
    def build_model(config: ConfigDict, vocabulary: Vocabulary) -> Mover:
        return MOVER.build(config, **MOVER.named_in(config).sizes(vocabulary))

    @staticmethod
    def checksum(moves: Sequence[Move]) -> str:
        return hashlib.sha256(repr([*map(vars, moves)]).encode()).hexdigest()

    @staticmethod
    def encode(
        moves: Sequence[Move], vocabulary: Vocabulary, encoder: TextEncoder | None = None
    ) -> Any:
        return jax.device_put((encode_tables(moves, vocabulary, encoder), encode_answers(moves)))

    @staticmethod
    def as_tasks(examples: Sequence[Move]) -> list[Task]:
        """A mover is not shown which block moves."""
        return [dataclasses.replace(move, source=None).as_task() for move in examples]

    @classmethod
    def defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        own = super().defaults(given) | defaults_of(MoveSource, "data")
        own |= defaults_of(Reading, "text") | defaults_of(MoveLearner, "train")
        own |= ENCODER.defaults(given, reserved=own) | MOVER.defaults(given)
        return own | _DATASETS.get(str(given.get("data.name")), Blocks).mover_defaults

    def evaluate(self, weights: Any) -> dict[str, Any]:
        if not (moves := self.dataset.splits["validation"]):
            return {}
        builder = Builder(self.setup.model, weights, self.vocabulary, self.encoder)
        records = _errors(builder.predict(moves), moves)
        return self.summarize(records) | {PER_EXAMPLE: records}

    @classmethod
    def restore(cls, trained: Trained) -> Builder:
        vocabulary = Vocabulary.from_record(trained.assets["vocabulary"])
        model = cls.build_model(trained.config, vocabulary)
        return Builder(model, trained.weights, vocabulary, ENCODER.build(trained.config))

    @classmethod
    def score(cls, trained: Trained, examples: str | Path, encoding: str) -> Scores:
        if isinstance(examples, Path):
            moves = read_records(examples, Move.from_record, encoding)
        else:
            splits = cls.build_source(trained.config).load()
            moves = choose_split(trained, splits, examples, cls.checksum)
        predicted = (builder := cls.restore(trained)).predict(moves)
        records = [
            {key: value for key, value in vars(move).items() if key != "blocks"}
            | {"predicted": _record(guess)}
            | errors
            for move, guess, errors in zip(moves, predicted, _errors(predicted, moves), strict=True)
        ]
        summary: dict[str, Any] = cls.summarize(records) | {"count": len(moves)}
        if isinstance(examples, Path):
            given, known = read_records(examples, lambda row, _: row, encoding), vars(moves[0])
            extras = [{k: v for k, v in row.items() if k not in known} for row in given]
            records = with_own_keys(records, extras)
        return Scores(summary | describe_reading(builder.vocabulary, cls.as_tasks(moves)), records)

    @classmethod
    def summarize(cls, records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        errors = [record["error"] for record in records]
        return {
            "source_accuracy": float(np.mean([record["source_accuracy"] for record in records])),
            "source_error": float(np.mean([record["source_error"] for record in records])),
            "mean_error": float(np.mean(errors)),
            "median_error": float(np.median(errors)),
        }

    @classmethod
    def predict(cls, trained: Trained, path: Path, encoding: str) -> list[dict[str, Any]]:
        if path is None:
            raise UsageError("A mover needs blocks to move. Give a file of moves as --input.")
        moves, builder = read_records(path, Move.from_record, encoding), cls.restore(trained)
        return [
            {"id": move.id}
            | _record(move)
            | describe_reading(builder.vocabulary, cls.as_tasks([move]))
            for move in builder.predict(moves)
        ]


def _record(move: Move) -> dict[str, Any]:
    return {"source": move.source, "target": move.target}


def _errors(predicted: Sequence[Move], moves: Sequence[Move]) -> list[dict[str, Any]]:
    scores = score_moves(predicted, moves)
    return [
        {"id": move.id, "map": move.map} | {k: float(v[index]) for k, v in scores.items()}
        for index, move in enumerate(moves)
    ]
