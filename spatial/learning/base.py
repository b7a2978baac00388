"""What every learner is, and the compiled loop over its epochs."""

import abc
import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from spatial.data.encoding import TrainingSet
from spatial.learning.norms import Squares, norms
from spatial.models.base import Model


class Learner(Protocol):
    """A `flax.struct.dataclass` of settings. A sweep vmaps over those that are its leaves.

    Its state is a pytree with an `epoch`, and a `TrainState` as its `network`. Unless it `fits` a
    model's "values", a class attribute of that name says what it does fit.
    """

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""

    @abc.abstractmethod
    def init(self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: Any = None) -> Any:
        """Returns the state before the first epoch, with the weights `start` if they are given."""

    @abc.abstractmethod
    def train_epoch(
        self, model: Model, key: PRNGKeyArray, state: Any, data: TrainingSet
    ) -> tuple[Any, dict[str, Array]]:
        """Returns the state after one more epoch, and that epoch's scalar metrics."""


@functools.partial(jax.jit, static_argnames="model", donate_argnames="state")
def train_epochs(
    learner: Learner, model: Model, key: PRNGKeyArray, state: Any, data: TrainingSet, count: int
) -> tuple[Any, dict[str, Array]]:
    """Trains for `count` epochs on the device. Returns the new state, and the metrics' means.

    Each epoch's key is folded from `key` and the epoch's number, so how a run is cut into calls
    changes nothing. `count` is traced, so all calls share one program. `state` is donated: the
    replay memory is updated in place, and the caller must not use the old state again.

    The metrics are the learner's own, and the `norms` of its `network`.
    """

    @jax.jit  # Traced once, for both the metrics' shapes and the loop.
    def epoch(state: Any) -> tuple[Any, dict[str, Array]]:
        state = _with_squares(state, Squares.zeros(state.network.params))
        state, own = learner.train_epoch(model, jax.random.fold_in(key, state.epoch), state, data)
        sizes = norms(state.network.params, getattr(state.network, "squares", None))
        return _with_squares(state, None), sizes | own

    def accumulate(_: Array, carry: tuple[Any, dict[str, Array]]) -> tuple[Any, dict[str, Array]]:
        state, metrics = epoch(carry[0])
        return state, jax.tree.map(jnp.add, carry[1], metrics)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(epoch, state)[1])
    state, totals = jax.lax.fori_loop(0, count, accumulate, (state, zeros))
    return state, jax.tree.map(lambda total: total / count, totals)


def _with_squares(state: Any, squares: Squares | None) -> Any:
    """A state is any pytree, so its `network` is found among its nodes."""
    network = state.network
    if not hasattr(network, "squares"):
        return state
    return jax.tree.map(
        lambda node: network._replace(squares=squares) if node is network else node,
        state,
        is_leaf=lambda node: node is network,
    )
