"""Gradient descent as every learner does it: clipped, decayed and averaged."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from spatial.data.encoding import Observation, take
from spatial.errors import require, require_choice, require_fraction, require_positive
from spatial.models.base import Model
from spatial.text.vocabulary import PADDING, UNKNOWN

Value = TypeVar("Value")

OPTIMIZERS: dict[str, Callable[[], optax.GradientTransformation]] = {
    "adam": optax.scale_by_adam,
    # PyTorch's RMSprop, which the released code uses.
    "rmsprop": lambda: optax.scale_by_rms(decay=0.99, eps=1e-8, eps_in_sqrt=False),
}


def static(default: Value) -> Value:
    """Declares a setting that fixes shapes or code, so that changing it compiles anew."""
    return struct.field(pytree_node=False, default=default)


class Network(NamedTuple):
    """Weights in training."""

    params: optax.Params
    average: optax.Params  # The moving average of `params`: the weights to predict with.
    optimizer: optax.OptState
    updates: Int[Array, ""]


@struct.dataclass
class Descent:
    """What the learners share. Each is a pytree of its settings, whose floats are traced.

    Attributes:
        optimizer: `adam` (the paper) or `rmsprop` (the released code).
        batch_size: Maps per update.
        learning_rate: Constant, so that a finished run can be trained for longer.
        clip: Each entry of the gradient is clipped to this size.
        weight_decay: Decoupled, as in AdamW: an update shrinks weights by this times the rate.
        word_dropout: The chance that a word is read as unknown, which trains that token too.
        averaging: The decay per update of the moving average of weights. 0 keeps the last ones.
    """

    optimizer: str = static("adam")
    batch_size: int = static(32)
    learning_rate: float = 1e-3
    clip: float = 1.0
    weight_decay: float = 0.0
    word_dropout: float = 0.0
    averaging: float = 0.0

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range. Call it on the host."""
        require_choice("optimizer", self.optimizer, OPTIMIZERS)
        require_positive(self, "batch_size", "learning_rate", "clip")
        require_fraction(self, "word_dropout", "averaging")
        require(
            self.weight_decay >= 0, f"weight_decay is {self.weight_decay}. It must be 0 or more."
        )

    def init_network(
        self,
        model: Model,
        key: PRNGKeyArray,
        observations: Observation,
        start: optax.Params | None = None,
    ) -> Network:
        """Returns fresh weights, or those of `start`, whose tables may lack the last entries."""
        params = model.init(key, take(observations, jnp.arange(1)))["params"]
        if start is not None:
            params = jax.tree.map(_overlay, params, start)
        average = jax.tree.map(jnp.copy, params)  # A donated state cannot hold an array twice.
        return Network(params, average, self._optimizer().init(params), jnp.int32(0))

    def descend(
        self,
        network: Network,
        loss_and_gradient: Callable[[optax.Params, Any], tuple[Array, optax.Params]],
        batches: Any,
    ) -> tuple[Network, Float[Array, ""]]:
        """Takes an update for each entry along the first axis of `batches`. Gives the mean loss."""
        optimizer = self._optimizer()

        def update(network: Network, batch: Any) -> tuple[Network, Array]:
            loss, gradient = loss_and_gradient(network.params, batch)
            change, optimizer_state = optimizer.update(gradient, network.optimizer, network.params)
            params = optax.apply_updates(network.params, change)
            # The average starts with a short memory, or it would hold on to the first weights.
            decay = jnp.minimum(self.averaging, network.updates / (network.updates + 10))
            average = optax.incremental_update(params, network.average, 1 - decay)
            return Network(params, average, optimizer_state, network.updates + 1), loss

        network, losses = jax.lax.scan(update, network, batches)
        return network, losses.mean()

    def drop_words(self, key: PRNGKeyArray, observations: Observation) -> Observation:
        """Returns `observations` with some words read as unknown."""
        tokens = observations.tokens
        dropped = jax.random.bernoulli(key, self.word_dropout, tokens.shape) & (tokens != PADDING)
        return observations._replace(tokens=jnp.where(dropped, UNKNOWN, tokens))

    def _optimizer(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip(self.clip),
            OPTIMIZERS[self.optimizer](),
            optax.add_decayed_weights(self.weight_decay),
            optax.scale(-self.learning_rate),
        )


def _overlay(new: Array, old: Array) -> Array:
    return new.at[*map(slice, old.shape)].set(old)
