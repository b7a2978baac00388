"""Learners. Each has a pure `init` and `train_epoch`; `train_epochs` compiles a run of epochs."""

import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from spatial.data.encoding import TrainingSet
from spatial.learning.belief import BeliefLearner
from spatial.learning.reward import RewardLearner
from spatial.learning.supervised import SupervisedLearner
from spatial.models.base import Model


class Learner(Protocol):
    """A pytree of settings. Its state is a pytree with an `epoch` and a `network`."""

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""

    def init(self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: Any = None) -> Any:
        """Returns the state before the first epoch, with the weights `start` if they are given."""

    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: Any, data: TrainingSet
    ) -> tuple[Any, dict[str, Array]]:
        """Returns the state after one more epoch, and that epoch's scalar metrics."""


LEARNERS: dict[str, type[Learner]] = {
    "reward": RewardLearner,
    "supervised": SupervisedLearner,
    "belief": BeliefLearner,
}
"""Each is a dataclass whose fields are a config's `train` section."""


@functools.partial(jax.jit, static_argnames="model", donate_argnames="state")
def train_epochs(
    learner: Learner, model: Model, key: PRNGKeyArray, state: Any, data: TrainingSet, count: int
) -> tuple[Any, dict[str, Array]]:
    """Trains for `count` epochs on the device. Returns the new state, and the metrics' means.

    Each epoch's key is folded from `key` and the epoch's number, so how a run is cut into calls
    changes nothing. `count` is traced, so all calls share one program. `state` is donated: the
    replay memory is updated in place, and the caller must not use the old state again.
    """

    @jax.jit  # Traced once, for both the metrics' shapes and the loop.
    def epoch(state: Any) -> tuple[Any, dict[str, Array]]:
        return learner.train_epoch(model, jax.random.fold_in(key, state.epoch), state, data)

    def accumulate(_: Array, carry: tuple[Any, dict[str, Array]]) -> tuple[Any, dict[str, Array]]:
        state, metrics = epoch(carry[0])
        return state, jax.tree.map(jnp.add, carry[1], metrics)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(epoch, state)[1])
    state, totals = jax.lax.fori_loop(0, count, accumulate, (state, zeros))
    return state, jax.tree.map(lambda total: total / count, totals)
