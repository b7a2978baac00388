"""The mover: an ensemble of slot readers, whose parses are grounded on a table."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from spatial.data.tables import Answers, Table
from spatial.errors import require_fraction, require_positive
from spatial.models.base import also_unbatched
from spatial.models.blocks.grounding import (
    BLOCK_FEATURES,
    GRID,
    PLACE_FEATURES,
    REACH,
    MoveParse,
    find_landmarks,
    find_target,
    geometric_median,
    grid_lines,
    resting_points,
)
from spatial.models.goal.belief import ensemble
from spatial.models.goal.features import BANDS
from spatial.models.goal.layers import GAIN, heads, join_offsets
from spatial.models.goal.slots import SlotReader
from spatial.text.vocabulary import Vocabulary

_SHAPES = 2
_SOURCES = 4  # The likeliest blocks, over which the target is averaged.


class Guess(NamedTuple):
    """Each block's probability of being the one that moves, and where that ends."""

    sources: Float[Array, "B J"]
    target: Float[Array, "B 3"]


class _Parser(nn.Module):
    reader: SlotReader

    @nn.compact
    def __call__(self, table: Table, training: bool) -> MoveParse:
        copies = jax.nn.one_hot(table.kinds, len(self.reader.names)).sum(axis=1)
        copies = jnp.append(copies, table.present.sum(axis=1, keepdims=True), axis=1)
        slots = self.reader.copy()(table.tokens, table.word_vectors, copies, training)
        node = heads(
            "node",
            slots.states,
            blocks=(BLOCK_FEATURES,),
            sides=(_SHAPES, 2, 3),
            far=(_SHAPES, 2, REACH),
            shapes=(_SHAPES,),
            roles=(4,),
        )
        whole = heads("whole", slots.states[:, 0], places=(PLACE_FEATURES,), bands=(2, BANDS))
        salience = jnp.pad(slots.salience, [(0, 0), (1, 0)], constant_values=1)[..., None]
        is_source, to_source, to_target, pull = jnp.unstack(
            salience * nn.sigmoid(node["roles"] - 1), axis=-1
        )
        prior = GAIN * self.param("prior", nn.initializers.zeros, (2, GRID))
        return MoveParse(
            kinds=slots.kinds,
            blocks=node["blocks"] / 2,
            offsets=join_offsets(node["sides"], node["far"]),
            shapes=nn.softmax(node["shapes"]),
            is_source=is_source[:, 1:],
            to_source=to_source[:, 1:],
            to_target=2 * to_target,
            pull=4 * pull**2,
            prior=jnp.broadcast_to(prior, (len(salience), 2, GRID)),
            **whole,
        )


class Mover(nn.Module):
    """Reads which block moves, and where to.

    Attributes:
        features: Of a word's embedding, and of the GRU in each direction.
        mentions: The most words of an instruction that can name blocks.
        rounds: How often each mention attends to the words.
        members: The size of the ensemble.
        dropout: Of the embeddings and the GRU's states.
    """

    token_count: int
    names: tuple[tuple[int, ...], ...]
    features: int = 48
    mentions: int = 5
    rounds: int = 2
    members: int = 2
    dropout: float = 0.3

    @classmethod
    def sizes(cls, vocabulary: Vocabulary) -> dict[str, Any]:
        """Returns the fields that the training data decides."""
        return {"token_count": vocabulary.token_count, "names": vocabulary.name_tokens()}

    @classmethod
    def other_kinds(cls, vocabulary: Vocabulary) -> int:
        """After the named kinds comes "any block". See `Model.other_kinds`."""
        return 1

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "features", "mentions", "rounds", "members")
        require_fraction(self, "dropout")

    def setup(self) -> None:
        sizes = (self.features, self.mentions, self.rounds, self.dropout)
        reader = SlotReader(self.token_count, self.names, *sizes, parent=None)
        self.parsers = ensemble(_Parser, self.members)(reader)

    def likelihoods(self, table: Table, answers: Answers, training: bool) -> Float[Array, "E B 2"]:
        """Returns each member's probability of the source, and of the target given the source."""

        def one(parse: MoveParse, table: Table, answers: Answers) -> Array:
            sources, logits = find_landmarks(parse, table)
            points = jnp.exp(find_target(parse, table, logits, answers.source))
            lines = grid_lines(table)
            x, z = nn.relu(1 - jnp.abs(lines - answers.target[::2, None]) / (lines[1] - lines[0]))
            moved = jnp.exp(sources) @ jax.nn.one_hot(answers.source, len(sources))
            return jnp.stack([moved, x @ points @ z])

        return jax.vmap(jax.vmap(one), (0, None, None))(
            self.parsers(table, training), table, answers
        )

    @also_unbatched
    def __call__(self, table: Table) -> Guess:
        """Pools the members. The target is the point whose expected error is least."""

        def one(parses: MoveParse, table: Table) -> Guess:
            sources, logits = jax.vmap(find_landmarks, (0, None))(parses, table)
            sources = jnp.exp(sources).mean(axis=0)
            weights, likeliest = jax.lax.top_k(sources, min(_SOURCES, len(sources)))

            def given(source: Array) -> tuple[Array, Array]:
                each = jax.vmap(find_target, (0, None, 0, None))(parses, table, logits, source)
                return resting_points(table, source), jnp.exp(each).mean(axis=0)

            points, beliefs = jax.vmap(given)(likeliest)
            target = geometric_median(
                points.reshape(-1, 3), (weights[:, None, None] * beliefs).ravel()
            )
            return Guess(sources, target)

        return jax.vmap(one, (1, 0))(self.parsers(table, False), table)
