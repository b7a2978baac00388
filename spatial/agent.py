"""A trained model with its vocabulary: tasks or moves in, predictions and scores out."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from spatial.data.batching import TEXT_WIDTH, by_batch, by_length, pad_words
from spatial.data.encoding import Observation, encode_observations, encode_worlds
from spatial.data.moves import Move
from spatial.data.tables import encode_tables
from spatial.data.tasks import Task
from spatial.envs.world import World
from spatial.evaluation.metrics import score
from spatial.models.base import Model, apply_model, as_variables
from spatial.models.blocks.model import Mover
from spatial.platforms import batch_size
from spatial.prediction import Prediction
from spatial.text.encoders import TextEncoder
from spatial.text.vocabulary import Vocabulary, refusal

_CELLS = 10_000  # Of the maps that a CPU scores at once.
_MOVES = 64  # That a CPU predicts at once.
_SURE = 0.9  # That a word names a kind of object.


@dataclasses.dataclass(frozen=True)
class Agent:
    """Reads instructions. Only a baseline is limited to the map size that it trained on.

    `params` are the model's or, if it has other collections too, all of its variables.
    """

    model: Model
    params: Any
    vocabulary: Vocabulary
    encoder: TextEncoder | None = None
    text_width: int = TEXT_WIDTH  # One compiled program serves all instructions up to this long.

    def predict(self, tasks: Sequence[Task]) -> list[Prediction]:
        """Returns a prediction for each task, in order. The tasks need no goals."""
        return self._predictions(tasks, self._maps(tasks))

    def score(self, tasks: Sequence[Task]) -> dict[str, Float[np.ndarray, "N"]]:
        """Returns each metric, by name, with an entry for each task."""
        return self._scores(tasks, self._maps(tasks))

    def predict_and_score(self, tasks: Sequence[Task]) -> tuple[list[Prediction], dict[str, Any]]:
        """Returns both, and runs the model once."""
        maps = self._maps(tasks)
        return self._predictions(tasks, maps), self._scores(tasks, maps)

    def explain(self, task: Task) -> dict[str, Any]:
        """Returns the `values` for `task`, after whatever the model works out on the way."""
        return self.model.explain(self, task)

    def named_objects(self, tasks: Sequence[Task]) -> list[list[str]]:
        """Returns for each task the objects that its instruction names."""
        naming = self.naming_tokens()
        return [self.vocabulary.named_objects(task.instruction, naming) for task in tasks]

    def absent_objects(self, tasks: Sequence[Task]) -> list[list[str]]:
        """Returns for each task the objects that its instruction names and its map lacks."""
        pairs = zip(tasks, self.named_objects(tasks), strict=True)
        return [[name for name in named if name not in task.kinds] for task, named in pairs]

    def refusals(self, tasks: Sequence[Task]) -> list[str | None]:
        """Returns for each task why it has no goal, if so. `predict` can then only guess."""
        return [*map(refusal, self.named_objects(tasks), (task.kinds for task in tasks))]

    def naming_tokens(self) -> dict[str, list[int]]:
        """Returns for each kind of object the tokens that the model takes to name it."""
        sure = self.model.lexicon(as_variables(self.params)["params"], self.vocabulary).T > _SURE
        kinds = enumerate(self.vocabulary.objects)
        return {name: np.flatnonzero(sure[kind]).tolist() for kind, name in kinds}

    def observe(self, tasks: Sequence[Task]) -> Observation:
        """Returns what the model sees of `tasks`."""
        self.model.check(tasks)
        return encode_observations(
            tasks, self.vocabulary, reveal_goals=self.model.sees_goal, encoder=self.encoder
        )

    def observe_padded(self, tasks: Sequence[Task]) -> Observation:
        """Returns the same on the host, padded to `text_width` words or to a power of two."""
        return pad_words(jax.device_get(self.observe(tasks)), self.text_width)

    def _predictions(self, tasks: Sequence[Task], maps: Any) -> list[Prediction]:
        layers: dict[str, Any] = {"stages": self.vocabulary.stages, "env": self.model.env}
        by_task = zip(tasks, *jax.tree.leaves(maps), strict=True)
        return [Prediction.from_maps(*each, **layers) for each in by_task]

    def _scores(self, tasks: Sequence[Task], maps: Any) -> dict[str, Float[np.ndarray, "N"]]:
        worlds = jax.device_get(encode_worlds(tasks, self.model.env, self.vocabulary.stages))
        return by_batch(_score_each, (worlds, *maps), batch_size(_CELLS) // worlds.mask[0].size)

    def _maps(self, tasks: Sequence[Task]) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns what `Model.predict` does."""
        return predict_maps(self.model, self.params, self.observe(tasks), self.text_width)


@dataclasses.dataclass(frozen=True)
class Builder:
    """Reads which block moves, and where to. Its fields are as an `Agent`'s."""

    model: Mover
    params: Any
    vocabulary: Vocabulary
    encoder: TextEncoder | None = None

    def predict(self, moves: Sequence[Move]) -> list[Move]:
        """Returns the moves with the `source` and the `target` that it reads in each."""
        tables = encode_tables(moves, self.vocabulary, self.encoder)
        step = functools.partial(_apply, self.model, jax.device_put(self.params), method="__call__")
        sources, targets = by_length(step, tables, batch_size(_MOVES))
        return [
            dataclasses.replace(
                move, source=source, target=(*(target * move.side_length).tolist(),)
            )
            for move, source, target in zip(moves, sources.argmax(1).tolist(), targets, strict=True)
        ]


def predict_maps(
    model: Model, params: Any, seen: Observation, text_width: int = TEXT_WIDTH
) -> tuple[Any, Any]:
    """Returns what `Model.predict` does, on the host, for any number of observations."""
    step = functools.partial(_apply, model, jax.device_put(params), method="predict")
    return by_length(step, seen, batch_size(model.cells_at_once) // seen.mask[0].size, text_width)


_apply = jax.jit(apply_model, static_argnames=("model", "method"))


@jax.jit
def _score_each(inputs: tuple[World, Array, Array | None]) -> dict[str, Float[Array, "N"]]:
    return jax.vmap(score)(*inputs)
