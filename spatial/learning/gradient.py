"""Gradient descent as every learner does it: clipped, decayed and averaged."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct, traverse_util
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from spatial.data.encoding import Observation, TrainingSet, take
from spatial.errors import require, require_choice, require_fraction, require_positive
from spatial.learning.base import Learner
from spatial.learning.norms import Squares
from spatial.models.base import Model, apply_model, as_variables
from spatial.text.vocabulary import PADDING, UNKNOWN

Value = TypeVar("Value")
Batch = TypeVar("Batch", bound=Any)

OPTIMIZERS: dict[str, Callable[[], optax.GradientTransformation]] = {
    "adam": optax.scale_by_adam,
    # PyTorch's RMSprop, which the released code uses.
    "rmsprop": lambda: optax.scale_by_rms(decay=0.99, eps=1e-8, eps_in_sqrt=False),
}


def static(default: Value) -> Value:
    """Declares a setting that fixes shapes or code, so that changing it compiles anew."""
    return struct.field(pytree_node=False, default=default)


class TrainState(NamedTuple):
    """Weights in training."""

    params: optax.Params
    ema_params: optax.Params  # The moving average of `params`: the weights to predict with.
    opt_state: optax.OptState
    step: Int[Array, ""]  # The number of updates.
    collections: Mapping[str, Any] = {}  # Flax's others by name, such as `batch_stats`.
    squares: Squares | None = None  # Only within `train_epochs`, which reports their norms.

    @property
    def variables(self) -> dict[str, Any]:
        """What `model.apply` takes."""
        return {"params": self.params, **self.collections}

    @property
    def ema_variables(self) -> dict[str, Any]:
        """The same with `ema_params`, to predict with."""
        return {"params": self.ema_params, **self.collections}


def apply_training(
    model: nn.Module,
    variables: Mapping[str, Any],
    key: PRNGKeyArray,
    observations: Any,
    *inputs: Any,
    method: str = "__call__",
) -> tuple[Any, dict[str, Any]]:
    """Applies a model as an update does. Returns its output, and its collections but `params`.

    A `method` that has the argument `training` gets `training=True`. Dropout draws from `key`.
    """
    is_told = "training" in inspect.signature(getattr(model, method)).parameters
    options: dict[str, Any] = {"training": True} if is_told else {}
    options["mutable"] = [name for name in variables if name != "params"]
    return apply_model(
        model, variables, observations, *inputs, method=method, rngs={"dropout": key}, **options
    )


class LearnerState(NamedTuple):
    """The state of a learner that remembers nothing but its weights."""

    epoch: Int[Array, ""]
    network: TrainState


@struct.dataclass
class GradientLearner(Learner):
    """The optimizer's settings, and updates with them. A subclass writes `train_epoch`.

    Attributes:
        optimizer: `adam` (the paper) or `rmsprop` (the released code).
        batch_size: Maps per update, or all of them if there are fewer.
        learning_rate: Constant, so that a finished run can be trained for longer.
        clip: Each entry of the gradient is clipped to this size.
        weight_decay: Decoupled, as in AdamW: an update shrinks weights by this times the rate.
        word_dropout: The probability that a word is read as unknown, which trains that token.
        averaging: The decay per update of `ema_params`. 0 keeps the last weights.
    """

    optimizer: str = static("adam")
    batch_size: int = static(32)
    learning_rate: float = 1e-3
    clip: float = 1.0
    weight_decay: float = 0.0
    word_dropout: float = 0.0
    averaging: float = 0.0

    def validate(self) -> None:
        require_choice("optimizer", self.optimizer, OPTIMIZERS)
        require_positive(self, "batch_size", "learning_rate", "clip")
        require_fraction(self, "word_dropout", "averaging")
        require(
            self.weight_decay >= 0, f"weight_decay is {self.weight_decay}. It must be 0 or more."
        )

    def init(self, model: Model, key: PRNGKeyArray, data: TrainingSet, start: Any = None) -> Any:
        """Returns a `LearnerState` with the first weights."""
        return LearnerState(jnp.int32(0), self.init_network(model, key, data[0], start))

    def init_network(
        self, model: Model, key: PRNGKeyArray, observations: Observation, start: Any = None
    ) -> TrainState:
        """Returns fresh variables, but for those that `start` has."""
        variables = dict(model.init(key, take(observations, jnp.arange(1))))
        if start is not None:
            variables |= jax.tree.map(jnp.copy, as_variables(start))
        params = variables.pop("params")
        ema_params = jax.tree.map(jnp.copy, params)  # A donated state cannot hold an array twice.
        collections = {name: each for name, each in variables.items() if not _is_sown(each)}
        opt_state = self._optimizer().init(params)
        return TrainState(params, ema_params, opt_state, jnp.int32(0), collections)

    def descend(
        self, network: TrainState, loss_and_gradient: Callable[..., Any], batches: Any
    ) -> tuple[TrainState, Float[Array, ""]]:
        """Takes an update for each entry along the first axis of `batches`. Gives the mean loss.

        `loss_and_gradient` is the `jax.value_and_grad` of a `loss(params, batch, **collections)`.
        With `has_aux`, that loss also returns the new collections.

        Within `train_epochs`, a gradient with a NaN is reported and not applied. It would spread to
        every weight, and hide where it came from.
        """
        optimizer, (_, unravel) = self._optimizer(), ravel_pytree(network.params)

        def update(flat: TrainState, batch: Any) -> tuple[TrainState, Array]:
            value, gradient = loss_and_gradient(unravel(flat.params), batch, **flat.collections)
            loss, collections = value if isinstance(value, tuple) else (value, flat.collections)
            applied, squares = (gradient := _ravel(gradient)), flat.squares
            if squares is not None:
                unless_nan: Any = functools.partial(jnp.where, ~jnp.isnan(gradient).any())
                applied = unless_nan(gradient, 0)
                collections = jax.tree.map(unless_nan, collections, flat.collections)
            change, opt_state = optimizer.update(applied, flat.opt_state, flat.params)
            if squares is not None:
                squares = squares.add(gradient, change := unless_nan(change, 0))
            params = optax.apply_updates(flat.params, change)
            # The average starts with a short memory, or it would hold on to the first weights.
            decay = jnp.minimum(self.averaging, flat.step / (flat.step + 10))
            ema_params = optax.incremental_update(params, flat.ema_params, 1 - decay)
            step = flat.step + 1
            return TrainState(params, ema_params, opt_state, step, collections, squares), loss

        def is_params(tree: Any) -> bool:
            structure: object = jax.tree.structure(network.params)
            return structure == jax.tree.structure(tree)

        # On one vector the optimizer is one kernel, and not one for each array.
        trees = {name: getattr(network, name) for name in ("params", "ema_params", "opt_state")}
        flat = jax.tree.map(lambda x: _ravel(x) if is_params(x) else x, trees, is_leaf=is_params)
        last, losses = jax.lax.scan(update, network._replace(**flat), batches)
        trees = jax.tree.map(
            lambda old, new: unravel(new) if is_params(old) else new,
            trees,
            {name: getattr(last, name) for name in trees},
            is_leaf=is_params,
        )
        return last._replace(**trees), losses.mean()

    def drop_words(self, key: PRNGKeyArray, observations: Batch) -> Batch:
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


def _ravel(tree: optax.Params) -> Array:
    return ravel_pytree(tree)[0]


def _is_sown(collection: Any) -> bool:
    """What `Module.sow` appends to is an output, and no state."""
    return any(isinstance(each, tuple) for each in traverse_util.flatten_dict(collection).values())
