"""Learning a `Mover` from the moves."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from spatial.data.tables import Answers, Table
from spatial.learning.gradient import LearnerState
from spatial.learning.likelihood import LikelihoodLearner
from spatial.models.blocks.grounding import GRID


@struct.dataclass
class MoveLearner(LikelihoodLearner):
    """Raises the likelihood of each move's source and target. Its data is `(Table, Answers)`."""

    label_noise: float = 0.03

    def loss(
        self, model: Any, apply: Callable[..., Any], batch: Table, labels: Answers
    ) -> tuple[Array, Any]:
        likelihoods, collections = apply(batch, labels, method="likelihoods")
        noise = self.label_noise / np.array([batch.kinds.shape[1], GRID**2]) + 1e-20
        return -jnp.log(likelihoods + noise).sum(axis=-1).mean(), collections

    def train_epoch(
        self, model: Any, key: PRNGKeyArray, state: LearnerState, data: Any
    ) -> tuple[LearnerState, dict[str, Array]]:
        """Goes once through the moves."""
        network, loss = self.fit(model, key, state.network, *data)
        return LearnerState(state.epoch + 1, network), {"loss": loss}
