"""The open planner: an ensemble of slot readers, whose parses are grounded and pooled."""

from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.errors import require_fraction, require_positive
from spatial.models.goal.belief import BeliefModel, ensemble
from spatial.models.goal.grounding import Grounding
from spatial.models.goal.open_explanation import explain_open_planner
from spatial.models.goal.open_grounding import (
    CELL_FEATURES,
    LINE_FEATURES,
    RANK_FEATURES,
    RANKS,
    RELATIONS,
    OpenParse,
    ground,
    kind_planes,
)
from spatial.models.goal.reader import GAIN, heads, join_offsets, pooled_kinds
from spatial.models.goal.slots import SlotReader, choose_parents
from spatial.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent

_SHAPES, _REACH = 2, 10


class _Parser(nn.Module):
    reader: SlotReader

    @nn.compact
    def __call__(
        self, observation: Observation, training: bool
    ) -> tuple[OpenParse, Int[Array, "B M"]]:
        copies = kind_planes(observation).sum(axis=(2, 3))
        slots = self.reader.copy()(observation.tokens, observation.word_vectors, copies, training)
        node = heads(
            "node", slots.states, cells=(CELL_FEATURES,), lines=(2, LINE_FEATURES), between=()
        )
        each = heads(
            "mention",
            slots.states[:, 1:],
            ranks=(2, RANK_FEATURES),
            ordinal=(RANKS,),
            counted_from=(4,),
            is_ranked=(),
            sides=(_SHAPES, 2, 3),
            far=(_SHAPES, 2, _REACH),
            shapes=(_SHAPES,),
            relations=(len(RELATIONS),),
            affirmed=(),
            denied=(),
            flanks=(),
        )
        offset = 2 * (nn.sigmoid(each["affirmed"]) - nn.sigmoid(each["denied"] - 3))
        # As a product, "third" is learned once for all four sides.
        ranked = (
            nn.softmax(each["counted_from"])[..., None] * nn.softmax(each["ordinal"])[..., None, :]
        )
        ranked *= 2 * GAIN * nn.sigmoid(each["is_ranked"] - 1)[..., None, None]
        parse = OpenParse(
            kinds=slots.kinds,
            cells=node["cells"],
            lines=node["lines"],
            ranks=each["ranks"].at[..., : 2 * RANKS].add(ranked.reshape(*offset.shape, 2, -1)),
            offsets=join_offsets(each["sides"], each["far"]),
            shapes=nn.softmax(each["shapes"]),
            relations=jnp.append(offset[..., None], 0.3 * each["relations"][..., 1:], axis=-1),
            votes=slots.salience[..., None] * choose_parents(slots),
            flanks=2 * slots.salience * nn.sigmoid(each["flanks"]),
            between=nn.softplus(node["between"][:, 0] - 2),
        )
        return parse, slots.words


class OpenPlanner(BeliefModel):
    """Reads open language into a belief about the goal, and plans a way there.

    Attributes:
        names: `Vocabulary.name_tokens`.
        features: Of a word's embedding, and of the GRU in each direction. A slot has twice as many.
        mentions: The most words of an instruction that can name landmarks.
        rounds: How often the slots attend to the words.
        depth: The longest chain of landmarks.
        members: The size of the ensemble.
        dropout: Of the embeddings and the GRU's states.
        temperature: Above 1, it softens the pooled belief. The likeliest cell stays the same.
    """

    names: tuple[tuple[int, ...], ...] | None = None
    features: int = 64
    mentions: int = 5
    rounds: int = 2
    depth: int = 3
    members: int = 1
    dropout: float = 0.05
    temperature: float = 1.0

    @classmethod
    def sizes(cls, vocabulary: Vocabulary) -> dict[str, Any]:
        return super().sizes(vocabulary) | {"names": vocabulary.name_tokens()}

    @classmethod
    def other_kinds(cls, vocabulary: Vocabulary) -> int:
        """Any agent, water and any cell, as in `kind_planes`."""
        return vocabulary.has_agent + 2

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "features", "mentions", "rounds", "depth", "members", "temperature")
        require_fraction(self, "dropout")

    def setup(self) -> None:
        super().setup()
        sizes = (self.features, self.mentions, self.rounds, self.dropout)
        reader = SlotReader(self.token_count, self.names or (), *sizes, parent=None)
        self.parsers = ensemble(_Parser, self.members)(reader)

    def interpret(
        self, observation: Observation, training: bool = False
    ) -> tuple[Grounding, OpenParse, Int[Array, "E B M"]]:
        """Returns each member's grounding, parse and mentioning words, along `[members, batch]`."""
        parse, words = self.parsers(observation, training)
        each = jax.vmap(lambda parse, one: ground(parse, one, self.depth))
        return jax.vmap(each, (0, None))(parse, observation), parse, words

    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W"]:
        return self.interpret(observation, training)[0].goal

    def belief(self, observation: Observation) -> Float[Array, "B H W"]:
        """Returns the log of the members' mean, tempered."""
        return nn.log_softmax(super().belief(observation) / self.temperature, axis=(1, 2))

    @nn.nowrap
    def lexicon(self, params: optax.Params, vocabulary: Vocabulary) -> Float[np.ndarray, "V K"]:
        tables = params["parsers"]["SlotReader_0"]["kinds"]
        return pooled_kinds(tables)[:, : len(vocabulary.objects)]

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        return explain_open_planner(agent, task)
