"""The planners: a reader parses the instruction, `ground` finds the goal, and they plan for it."""

import abc
import functools
from typing import TYPE_CHECKING, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.errors import require, require_fraction, require_positive
from spatial.models.base import also_unbatched, apply_model
from spatial.models.goal.belief import BeliefModel, ask_each_stage, ensemble
from spatial.models.goal.explanation import describe_mentions
from spatial.models.goal.features import OTHER_KINDS, basic_features, open_features
from spatial.models.goal.grounding import GoalParse, Grounding, ground
from spatial.models.goal.layers import GAIN
from spatial.models.goal.open_reader import OpenReader
from spatial.models.goal.reader import Reader, Sources
from spatial.models.goal.slots import SlotReader
from spatial.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent

_interpret = jax.jit(functools.partial(apply_model, method="interpret"), static_argnums=0)


class ParsingModel(BeliefModel):
    """Grounds the parses of an ensemble of readers, and pools them. A subclass chooses the reader.

    Attributes:
        mentions: The most words of an instruction that can name landmarks.
        depth: The longest chain of landmarks. At 1, none is named through another.
        members: The size of the ensemble: readers that train side by side from different weights.
        dropout: Of the embeddings and the GRU's states.
        temperature: Above 1, it softens the pooled belief. The likeliest cell stays the same.
        map_features: From one observation to the `MapFeatures` that its reader's parses weigh.
    """

    mentions: int = 4
    depth: int = 2
    members: int = 3
    dropout: float = 0.3
    temperature: float = 1.0

    map_features: ClassVar[Any]

    @abc.abstractmethod
    def read(self, observation: Observation, training: bool) -> tuple[GoalParse, Sources]:
        """Returns each member's parse of each task, along the axes `[members, batch]`."""

    @classmethod
    @abc.abstractmethod
    def kind_names(cls, vocabulary: Vocabulary) -> list[str]:
        """Returns the name of each of `MapFeatures.kinds`."""

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "mentions", "depth", "members", "temperature")
        require_fraction(self, "dropout")

    def interpret(
        self, observation: Observation, training: bool = False
    ) -> tuple[Grounding, GoalParse, Sources]:
        """Returns all that each member makes of each task, along the axes `[members, batch]`."""
        parse, sources = self.read(observation, training)
        by_task = jax.vmap(lambda parse, one: ground(parse, self.map_features(one), self.depth))
        return jax.vmap(by_task, (0, None))(parse, observation), parse, sources

    @functools.partial(also_unbatched, axis=1)
    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W"]:
        return self.interpret(observation, training)[0].goal

    def belief(self, observation: Observation) -> Float[Array, "B *S"]:
        """Returns the log of the members' mean, tempered (Eq. 5)."""
        mask, axes = self.goal_states(observation)
        pooled = jnp.where(mask, super().belief(observation), 0)
        return nn.log_softmax(pooled / self.temperature, axis=axes, where=mask)

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        """The mentions are those of the member that is surest of the predicted (last) goal."""
        (prediction,), words = agent.predict([task]), agent.vocabulary.read(task.instruction)
        seen = agent.observe_padded([task])
        asked = ask_each_stage(seen) if seen.stages > 1 else seen
        members = jax.device_get(_interpret(self, agent.params, asked))
        surest = members[0].goal[:, -1, *prediction.goal].argmax()
        member = jax.tree.map(lambda x: x[surest, -1], members)
        return {
            "read_as": " ".join(words),
            **describe_mentions(words, self.kind_names(agent.vocabulary), *member),
            **self.describe(agent, prediction),
        }


class Planner(ParsingModel):
    """Reads landmarks and offsets, and learns every word from its tasks.

    Attributes:
        word_features: The size of a word's embedding.
        gru_features: The size of the GRU's state, in each direction.
        shapes: An offset is a mixture of this many products of a row and a column distribution.
        reach: The longest offset along an axis that is told from longer ones.
    """

    word_features: int = 48
    gru_features: int = 48
    shapes: int = 2
    reach: int = 12

    map_features: ClassVar[Any] = staticmethod(basic_features)

    @classmethod
    def kind_names(cls, vocabulary: Vocabulary) -> list[str]:
        return [*["the agent"] * vocabulary.has_agent, *(vocabulary.objects or ["nothing"])]

    @nn.nowrap
    def validate(self) -> None:
        super().validate()
        require_positive(self, "word_features", "gru_features", "shapes", "reach")

    def setup(self) -> None:
        super().setup()
        sizes = (self.word_features, self.gru_features, self.mentions, self.shapes, self.reach)
        self.readers = ensemble(Reader, self.members)(self.token_count, *sizes, self.dropout)

    def read(self, observation: Observation, training: bool) -> tuple[GoalParse, Sources]:
        return self.readers(observation, training)

    @nn.nowrap
    def lexicon(self, params: optax.Params, vocabulary: Vocabulary) -> Float[np.ndarray, "V K"]:
        return _pool_kinds(params["readers"]["kinds"])[:, int(vocabulary.has_agent) :]


class OpenPlanner(ParsingModel):
    """Reads open language: all the `RELATIONS`, to landmarks that may be any cell, in any order.

    Attributes:
        names: `Vocabulary.name_tokens`.
        features: Of a word's embedding, and of the GRU in each direction. A slot has twice as many.
        rounds: How often the slots attend to the words.
        layers: Of the GRU.
        steps: The most legs of a route that leads on from a landmark.
    """

    names: tuple[tuple[int, ...], ...] | None = None
    features: int = 64
    rounds: int = 2
    layers: int = 1
    steps: int = 0
    mentions: int = 5
    depth: int = 3
    members: int = 1
    dropout: float = 0.05

    map_features: ClassVar[Any] = staticmethod(open_features)

    @classmethod
    def sizes(cls, vocabulary: Vocabulary) -> dict[str, Any]:
        return super().sizes(vocabulary) | {"names": vocabulary.name_tokens()}

    @classmethod
    def kind_names(cls, vocabulary: Vocabulary) -> list[str]:
        agent = ["the agent"] * vocabulary.has_agent
        return [*(vocabulary.objects or ["nothing"]), *agent, *OTHER_KINDS]

    @classmethod
    def other_kinds(cls, vocabulary: Vocabulary) -> int:
        return vocabulary.has_agent + len(OTHER_KINDS)

    @nn.nowrap
    def validate(self) -> None:
        super().validate()
        require_positive(self, "features", "rounds", "layers")
        require(self.steps >= 0, f"steps is {self.steps}. It must be 0 or more.")

    def setup(self) -> None:
        super().setup()
        sizes = (self.features, self.mentions, self.rounds, self.dropout, self.layers)
        slots = SlotReader(self.token_count, self.names or (), *sizes, parent=None)
        self.parsers = ensemble(OpenReader, self.members)(slots, self.steps)

    def read(self, observation: Observation, training: bool) -> tuple[GoalParse, Sources]:
        return self.parsers(observation, training)

    @nn.nowrap
    def lexicon(self, params: optax.Params, vocabulary: Vocabulary) -> Float[np.ndarray, "V K"]:
        return _pool_kinds(params["parsers"]["SlotReader_0"]["kinds"])[:, : len(vocabulary.objects)]


def _pool_kinds(tables: Float[ArrayLike, "E V K"]) -> Float[np.ndarray, "V K"]:
    """Returns what each token names, by the members' mean logits. On the host, nothing compiles."""
    logits = GAIN * np.asarray(tables).mean(axis=0)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
