"""The epoch of every learner that raises the likelihood of labels: goals, or moves of blocks."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from spatial.data.encoding import take
from spatial.errors import require_fraction
from spatial.learning.gradient import GradientLearner, TrainState, apply_training
from spatial.platforms import on_cpu
from spatial.text.vocabulary import PADDING

_SHORT = 16  # Words. A batch is never cut shorter.
_WORTH_IT = 2  # Cutting less than this saves less than compiling a second gradient costs.


@struct.dataclass
class LikelihoodLearner(GradientLearner):
    """Goes through labelled examples in batches. A subclass writes `loss`.

    What the model sows in the collection `losses` is added to that.

    Attributes:
        label_noise: The share of instructions taken to be wrong, so that they teach nothing.
    """

    label_noise: float = 0.0

    short_share: ClassVar[float] = 1 / 3  # Most instructions are within this of the longest.

    def validate(self) -> None:
        super().validate()
        require_fraction(self, "label_noise")

    @abc.abstractmethod
    def loss(
        self, model: Any, apply: Callable[..., Any], batch: Any, labels: Any
    ) -> tuple[Array, Any]:
        """Returns a batch's loss and the new collections. `apply` is a bound `apply_training`."""

    def fit(
        self, model: Any, key: PRNGKeyArray, network: TrainState, observations: Any, labels: Any
    ) -> tuple[TrainState, Float[Array, ""]]:
        """Goes once through the examples, and gives the mean loss.

        Batches hold short instructions or long ones, so that a CPU mostly skips the padding.
        """
        count, longest = observations.tokens.shape
        short = max(_SHORT, int(longest * self.short_share))
        is_long = jnp.any(observations.tokens[:, short:] != PADDING, axis=1)

        def loss_of(width: int, params: optax.Params, collections: Any, batch: Any) -> Any:
            indices, (word_key, dropout_key) = batch[0], jax.random.split(batch[1])
            seen = take(observations, indices).map_words(lambda x: x[:, :width])
            variables = {"params": params, "losses": {}, **collections}
            apply = functools.partial(apply_training, model, variables, dropout_key)
            seen = self.drop_words(word_key, seen)
            loss, collections = self.loss(model, apply, seen, take(labels, indices))
            return loss + sum(map(jnp.sum, jax.tree.leaves(collections.pop("losses")))), collections

        narrow, wide = (
            jax.value_and_grad(functools.partial(loss_of, width), has_aux=True)
            for width in (short, longest)
        )

        def loss_and_gradient(params: optax.Params, batch: Any, **collections: Any) -> Any:
            if longest < _WORTH_IT * short or not on_cpu():
                return wide(params, collections, batch)
            is_wide = is_long[batch[0]].any()
            return jax.lax.cond(is_wide, wide, narrow, params, collections, batch)

        order_key, batch_key, update_key = jax.random.split(key, 3)
        shape = math.ceil(count / self.batch_size), min(self.batch_size, count)
        indices = jnp.resize(shuffle_within(order_key, is_long), shape)
        batches = jax.random.permutation(batch_key, indices), jax.random.split(update_key, shape[0])
        return self.descend(network, loss_and_gradient, batches)


def shuffle_within(key: PRNGKeyArray, later: Bool[Array, "N"]) -> Int[Array, "N"]:
    """Returns the indices in random order, but for those where `later` holds coming last."""
    return jnp.argsort(later + jax.random.uniform(key, later.shape))
