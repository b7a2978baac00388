"""Training a `Mover` on the moves, and using one."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from spatial.agent import by_batch, pad_words
from spatial.blocks.encoding import Table, encode_answers, encode_tables
from spatial.data.encoding import take
from spatial.data.moves import Move
from spatial.errors import require_fraction
from spatial.learning.goals import descend_by_length
from spatial.learning.gradient import GradientLearner, LearnerState
from spatial.models.blocks.grounding import GRID
from spatial.models.blocks.model import Mover
from spatial.platforms import batch_size
from spatial.text.encoders import TextEncoder
from spatial.text.vocabulary import Vocabulary


@struct.dataclass
class MoveLearner(GradientLearner):
    """Raises the likelihood of each move's source and target. Its data is `(Table, Answers)`.

    Attributes:
        label_noise: The share of instructions taken to be wrong, so that they teach nothing.
    """

    label_noise: float = 0.03

    short_share: ClassVar[float] = 1 / 3  # Most instructions are within this of the longest.

    def validate(self) -> None:
        super().validate()
        require_fraction(self, "label_noise")

    def init(self, model: Any, key: PRNGKeyArray, data: Any, start: Any = None) -> LearnerState:
        return LearnerState(jnp.int32(0), self.init_network(model, key, data[0], start))

    def train_epoch(
        self, model: Any, key: PRNGKeyArray, state: LearnerState, data: Any
    ) -> tuple[LearnerState, dict[str, Array]]:
        """Goes once through the moves."""

        def loss_of(width: int, params: optax.Params, chosen: Array, key: PRNGKeyArray) -> Array:
            word_key, dropout_key = jax.random.split(key)
            table, answers = take(data, chosen)
            table = self.drop_words(word_key, table.map_words(lambda x: x[:, :width]))
            likelihoods = model.apply(
                {"params": params},
                table,
                answers,
                True,
                method="likelihoods",
                rngs={"dropout": dropout_key},
            )
            noise = self.label_noise / np.array([table.kinds.shape[1], GRID**2]) + 1e-20
            return -jnp.log(likelihoods + noise).sum(axis=-1).mean()

        network, loss = descend_by_length(self, key, state.network, data[0].tokens, loss_of)
        return LearnerState(state.epoch + 1, network), {"loss": loss}


@dataclasses.dataclass(frozen=True)
class Builder:
    """A trained `Mover` with its vocabulary: moves in, predictions and errors out."""

    model: Mover
    params: optax.Params
    vocabulary: Vocabulary
    encoder: TextEncoder | None = None

    def predict(self, moves: Sequence[Move]) -> list[Move]:
        """Returns the moves with the `source` and the `target` that it reads in each."""
        table = pad_words(encode_tables(moves, self.vocabulary, self.encoder))
        guess = functools.partial(_guess, self.model, jax.device_put(self.params))
        return [
            dataclasses.replace(
                move,
                source=int(sources.argmax()),
                target=tuple((target * move.side_length).tolist()),
            )
            for move, sources, target in zip(
                moves, *by_batch(guess, table, batch_size(64)), strict=True
            )
        ]


def score_moves(predicted: Sequence[Move], true: Sequence[Move]) -> dict[str, np.ndarray]:
    """Returns each move's `source_accuracy`, and in block lengths `source_error` and `error`."""
    (source, target), (true_source, true_target) = map(encode_answers, (predicted, true))
    starts = [
        np.subtract(move.blocks[a][1:], move.blocks[b][1:]) / move.side_length
        for move, a, b in zip(true, source, true_source, strict=True)
    ]
    return {
        "source_accuracy": np.equal(source, true_source).astype(float),
        "source_error": np.linalg.norm(starts, axis=1),
        "error": np.linalg.norm(target - true_target, axis=1),
    }


@functools.partial(jax.jit, static_argnames="model")
def _guess(model: Mover, params: optax.Params, table: Table) -> Any:
    return model.apply({"params": params}, table)
