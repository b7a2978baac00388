"""The planner: a belief about the goal, and Bellman backups toward the likeliest cell."""

from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.errors import require_fraction, require_positive
from spatial.models.goal.belief import BeliefModel, ensemble
from spatial.models.goal.explanation import explain_planner
from spatial.models.goal.grounding import Grounding, Parse, ground
from spatial.models.goal.reader import Reader, Sources, pooled_kinds
from spatial.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent


class Planner(BeliefModel):
    """Reads where the goal is, and plans a way there under the rewards that it has learned.

    Attributes:
        word_features: The size of a word's embedding.
        gru_features: The size of the GRU's state, in each direction.
        mentions: The most words of an instruction that can name landmarks.
        depth: The longest chain of landmarks. At 1, none is named through another.
        shapes: An offset is a mixture of this many products of a row and a column distribution.
        reach: The longest offset along an axis that is told from longer ones.
        members: The size of the ensemble: readers that train side by side from different weights.
        dropout: Of the embeddings and the GRU's states.
        temperature: Above 1, it softens the averaged belief. The likeliest cell stays the same.
    """

    word_features: int = 48
    gru_features: int = 48
    mentions: int = 4
    depth: int = 2
    shapes: int = 2
    reach: int = 12
    members: int = 3
    dropout: float = 0.3
    temperature: float = 1.0

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "word_features", "gru_features", "mentions", "depth", "shapes")
        require_positive(self, "reach", "members", "temperature")
        require_fraction(self, "dropout")

    def setup(self) -> None:
        super().setup()
        self.readers = ensemble(Reader, self.members)(
            self.token_count,
            self.word_features,
            self.gru_features,
            self.mentions,
            self.shapes,
            self.reach,
            self.dropout,
        )

    def interpret(
        self, observation: Observation, training: bool = False
    ) -> tuple[Grounding, Parse, Sources]:
        """Returns all that each member makes of each task, along the axes `[members, batch]`."""
        parse, sources = self.readers(observation, training)
        each = jax.vmap(lambda parse, one: ground(parse, one, self.depth))
        return jax.vmap(each, (0, None))(parse, observation), parse, sources

    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W"]:
        return self.interpret(observation, training)[0].goal

    def belief(self, observation: Observation) -> Float[Array, "B H W"]:
        """Returns the log of the members' mean, tempered."""
        pooled = nn.logsumexp(self.log_beliefs(observation, False), axis=0)
        return nn.log_softmax(pooled / self.temperature, axis=(1, 2))

    @nn.nowrap
    def lexicon(self, params: optax.Params, vocabulary: Vocabulary) -> Float[np.ndarray, "V K"]:
        return pooled_kinds(params["readers"]["kinds"])[:, int(vocabulary.has_agent) :]

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        return explain_planner(agent, task)
