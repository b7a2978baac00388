"""The pure functions that check and score a model between chunks of training."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from spatial import Model, TrainingSet
from spatial.evaluation.metrics import score
from spatial.learning.collapse import has_collapsed
from spatial.models.base import predict_values

_EXPLODED = 1_000  # Times the largest reward. No value is over 1 / (1 - discount) times it.


class Health(NamedTuple):
    """The signs that training on would be pointless."""

    is_finite: Bool[Array, ""]
    scale: Float[Array, ""]  # The largest value, over the largest reward.
    has_collapsed: Bool[Array, ""]

    @property
    def has_exploded(self) -> Bool[Array, ""]:
        return self.scale > _EXPLODED


@jax.jit
def check_health(variables: Any, values: Any, belief: Any, tasks: TrainingSet) -> Health:
    """Judges a model by its variables, and by what it predicts for `tasks`."""
    values = values if belief is None else belief  # Planned values are flat until a reward is met.
    largest = jnp.abs(values).max(where=tasks.worlds.mask & (belief is None), initial=0)
    return Health(
        jnp.isfinite(ravel_pytree((variables, values))[0]).all(),
        largest / jnp.maximum(jnp.abs(tasks.worlds.reward).max(), 1),
        has_collapsed(values, tasks),
    )


def screen_and_score(
    model: Model, state: Any, tasks: tuple[TrainingSet, TrainingSet | None]
) -> tuple[Bool[Array, ""], dict[str, Float[Array, "N"]]]:
    """Returns whether a trial looks unhealthy on the first tasks, and its scores on the second."""
    (screened, held_out), network = tasks, state.network

    def predict(variables: Any, data: TrainingSet) -> Any:
        # The trials fill an accelerator, so a trial's batch is no larger there than on a CPU.
        cells = model.cells_at_once
        return predict_values(model, variables, data.observations, cells=cells, method="predict")

    health = check_health(network.variables, *predict(network.variables, screened), screened)
    is_suspect = ~health.is_finite | health.has_exploded | health.has_collapsed
    if held_out is None:
        return is_suspect, {}
    return is_suspect, jax.vmap(score)(held_out.worlds, *predict(network.ema_variables, held_out))
