"""The paper's network as a `BeliefModel`: what the planner's learner gains without its reader."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
from jaxtyping import Array, Float

from spatial.data.encoding import Observation
from spatial.errors import require_positive
from spatial.models.base import also_unbatched
from spatial.models.goal.belief import BeliefModel, ensemble
from spatial.models.paper.value_map import ValueMap


class GoalMap(BeliefModel):
    """Reads the output of `ValueMap` networks as the goal's logits, and plans as `Planner` does.

    Attributes:
        members: The size of the ensemble.
        cells: As for `ValueMap`.
        cell_features: As for `ValueMap`.
        word_features: As for `ValueMap`.
        lstm_features: As for `ValueMap`.
        kernel_size: As for `ValueMap`.
        channels: As for `ValueMap`.
    """

    cells: str = ValueMap.cells
    cell_features: int = ValueMap.cell_features
    word_features: int = ValueMap.word_features
    lstm_features: int = ValueMap.lstm_features
    kernel_size: int = ValueMap.kernel_size
    channels: tuple[int, ...] = ValueMap.channels
    members: int = 3

    @nn.nowrap
    def validate(self) -> None:
        require_positive(self, "members")
        ValueMap(**self._network_fields(), parent=None).validate()

    def setup(self) -> None:
        super().setup()
        self.networks = ensemble(ValueMap, self.members)(**self._network_fields())

    @functools.partial(also_unbatched, axis=1)
    def log_beliefs(self, observation: Observation, training: bool) -> Float[Array, "E B H W"]:
        return nn.log_softmax(self.networks(observation), axis=(2, 3), where=observation.mask)

    @nn.nowrap
    def _network_fields(self) -> dict[str, Any]:
        names = {field.name for field in dataclasses.fields(ValueMap)} - {"parent", "name"}
        return {name: getattr(self, name) for name in names}
