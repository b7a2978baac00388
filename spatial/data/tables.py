"""Turns moves into padded arrays. What a model sees is kept apart from the answers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from spatial.data.encoding import encode_text
from spatial.data.moves import Move
from spatial.errors import require
from spatial.text.encoders import TextEncoder
from spatial.text.vocabulary import Vocabulary


class Table(NamedTuple):
    """A batch of instructions and first states. Lengths are in sides of a block."""

    tokens: Int[Array, "B T"]
    word_vectors: Float[Array, "B T D"] | None
    present: Bool[Array, "B J"]
    kinds: Int[Array, "B J"]  # Indices into `Vocabulary.objects`.
    centres: Float[Array, "B J 3"]
    half_width: Float[Array, "B"]  # Of the table.

    def map_words(self, function: Callable[[Any], Any]) -> "Table":
        """Applies `function` to each field whose second axis is the words."""
        tokens, vectors = jax.tree.map(function, (self.tokens, self.word_vectors))
        return self._replace(tokens=tokens, word_vectors=vectors)


class Answers(NamedTuple):
    """Which block moves, and where its centre ends."""

    source: Int[Array, "B"]
    target: Float[Array, "B 3"]


def encode_tables(
    moves: Sequence[Move], vocabulary: Vocabulary, encoder: TextEncoder | None = None
) -> Table:
    """Returns what a model sees of `moves`."""
    ids, shape = (
        {name: i for i, name in enumerate(vocabulary.objects)},
        (len(moves), max(len(m.blocks) for m in moves)),
    )
    kinds: Any = np.full(shape, -1, np.int32)
    centres: Any = np.zeros((*shape, 3), np.float32)
    for move, own_kinds, own_centres in zip(moves, kinds, centres, strict=True):
        names = [block[0] for block in move.blocks]
        unknown = min(set(names) - ids.keys(), default=None)
        require(
            unknown is None,
            f"move {move.id!r}: the training data has no block {unknown!r}. Use one of its names.",
        )
        own_kinds[: len(names)] = [ids[name] for name in names]
        own_centres[: len(names)] = [block[1:] for block in move.blocks]
    scale: Any = np.array([1 / move.side_length for move in moves], np.float32)
    text = encode_text([move.instruction for move in moves], vocabulary, encoder)
    return Table(*text, kinds >= 0, kinds, centres * scale[:, None, None], scale)


def encode_answers(moves: Sequence[Move]) -> Answers:
    """Returns the answers, which every move must have."""
    for move in moves:
        require(
            move.source is not None and move.target is not None,
            f'move {move.id!r}: training and scoring need its "source" and its "target".',
        )
    source: Any = np.array([move.source for move in moves], np.int32)
    target: Any = np.array([np.array(move.target) / move.side_length for move in moves], np.float32)
    return Answers(source, target)
