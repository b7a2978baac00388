"""Universal value function approximators (Schaul et al., 2015), as the paper adapts them."""

import dataclasses
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.errors import require, require_positive
from spatial.models.base import also_unbatched
from spatial.models.paper.lstm import read_instruction
from spatial.models.paper.positional import Positional


class _Embedding(nn.Module):
    """An MLP on flattened inputs. Given `positions`, its input ends with each one-hot position."""

    widths: tuple[int, ...]
    positions: int = 0

    @nn.compact
    def __call__(self, inputs: Float[Array, "B ..."]) -> Float[Array, "B *positions rank"]:
        hidden = nn.Dense(self.widths[0], name="layer0")(inputs.reshape(len(inputs), -1))
        if self.positions:
            shape = (self.positions, self.widths[0])
            hidden = hidden[:, None] + self.param("position", nn.initializers.normal(0.3), shape)
        for index, width in enumerate(self.widths[1:], start=1):
            hidden = nn.Dense(width, name=f"layer{index}")(nn.relu(hidden))
        return hidden


class _Uvfa(Positional):
    """Dots an embedding of the state with one of the goal.

    Attributes:
        hidden: The widths of each MLP's hidden layers.
        rank: The size of the embeddings.
        mark_empty: Whether the cells with no object have a plane too, as in the released code.
            Without it, the values of a new map are about half as far apart as they should be.
    """

    hidden: tuple[int, ...] = (128, 128)
    rank: int = 7
    _: dataclasses.KW_ONLY
    mark_empty: bool = False

    cells_at_once: ClassVar[int] = 2_000

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "rank")
        require(min(self.hidden, default=0) > 0, f"hidden is {self.hidden}. Give widths above 0.")

    @nn.nowrap
    def object_planes(self, observation: Observation) -> Bool[Array, "B _ H W"]:
        """Returns the observation's, after that of the empty cells if they are marked."""
        planes = observation.object_planes
        empty = (observation.mask & ~planes.any(axis=1))[:, None]
        return jnp.concatenate([empty, planes], axis=1) if self.mark_empty else planes

    @nn.nowrap
    def embed(self, name: str, inputs: Array, at_each_position: bool = False) -> Array:
        """Returns what the MLP of that name makes of `inputs`."""
        positions = self.map_shape[0] * self.map_shape[1] * at_each_position
        return _Embedding((*self.hidden, self.rank), positions, name=name)(inputs)


class UvfaText(_Uvfa):
    """Multiplies embeddings of the terrain with the position, of the objects, and of the text.

    Attributes:
        word_features: The size of a word's embedding.
        lstm_features: The size of the LSTM's state.
    """

    word_features: int = 15
    lstm_features: int = 30

    @nn.nowrap
    def validate(self) -> None:
        super().validate()
        require_positive(self, "word_features", "lstm_features")

    @also_unbatched
    @nn.compact
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        state = self.embed("state", self.pad(observation.terrain), at_each_position=True)
        objects = self.embed("objects", self.pad(self.object_planes(observation)))
        text = read_instruction(
            observation, self.token_count, self.word_features, self.lstm_features
        )
        goal = objects * nn.Dense(self.rank, name="text")(text)
        return self.as_maps(jnp.einsum("bpr,br->bp", state, goal), observation)


class UvfaPos(_Uvfa):
    """Is told the goal's coordinates and reads no text, so it has only new maps to cope with."""

    sees_goal: ClassVar[bool] = True

    @also_unbatched
    @nn.compact
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        assert observation.goal is not None, "Encode the tasks with reveal_goals=True."
        planes = jnp.concatenate([observation.terrain, self.object_planes(observation)], axis=1)
        state = self.embed("state", self.pad(planes), at_each_position=True)
        goal = self.embed("goal", (2 * observation.goal + 1) / jnp.array(self.map_shape) - 1)
        return self.as_maps(jnp.einsum("bpr,br->bp", state, goal), observation)
