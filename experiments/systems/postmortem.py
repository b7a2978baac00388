"""Works out why a learner's run has failed: which term of the update, or which layer."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from experiments.systems.base import Cause
from spatial.models.base import apply_model

_PROBED = 64  # Training examples.


def blame_optimizer(learner: Any, first_params: Any) -> Cause | None:
    """Returns the term of the update that is too large for weights of their first size, if any.

    Adam and RMSprop move a weight by about the rate, whatever its gradient. Decay moves it by the
    rate times the decay times the weight.
    """
    rate, decay = getattr(learner, "learning_rate", 0), getattr(learner, "weight_decay", 0)
    weights = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(first_params)])
    size = float(np.sqrt(np.mean(np.square(weights))))
    if 0 < size < 2 * rate:
        return Cause(
            "train.learning_rate",
            f"An update can move each weight by the learning rate, {rate:g}, and the initial "
            f"weights were only about {size:.1g} in size. Lower train.learning_rate.",
        )
    if rate * decay > 1 or decay * size > 1:
        effect = "makes them grow" if rate * decay > 2 else "outweighs any gradient"
        return Cause(
            "train.weight_decay",
            f"Weight decay multiplies the weights by {1 - rate * decay:.3g} at each update, which "
            f"{effect}. Lower train.weight_decay from {decay:g}.",
        )
    return None


def blame_layer(model: Any, variables: Any, observations: Any) -> Cause | None:
    """Returns the first module of a Flax model whose output has a NaN or +inf, if there is one.

    -inf is left alone, since it is the log probability of a wall.
    """
    modules: list[str] = []

    @jax.jit  # A dictionary would come back sorted, and not in the order of the calls.
    def find_broken(variables: Any, observations: Any) -> list[jax.Array]:
        options = {"capture_intermediates": True, "mutable": "intermediates"}
        _, captured = apply_model(model, variables, observations, **options)
        outputs = traverse_util.flatten_dict(captured["intermediates"])
        calls = {path[:-1]: each for path, each in outputs.items() if path[-1] == "__call__"}
        modules.extend("/".join(path) for path in calls)
        return [~jnp.all(ravel(each) < jnp.inf) for each in calls.values()]

    def ravel(tree: Any) -> jax.Array:
        return jnp.concatenate([jnp.ravel(leaf) * 1.0 for leaf in [0, *jax.tree.leaves(tree)]])

    count = len(observations.tokens)
    rows = np.linspace(0, count - 1, min(count, _PROBED), dtype=int)
    broken = find_broken(variables, jax.tree.map(lambda x: np.asarray(x)[rows], observations))
    # The model itself, whose name is empty, comes last and tells nothing.
    if first := next((name for name, each in zip(modules, broken, strict=True) if each), None):
        return Cause(
            first,
            f"The module {first} is the first whose output is NaN or infinite. Look at its "
            "weights and its inputs, and for a logarithm, a root or a division.",
        )
    return None
