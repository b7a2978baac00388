"""What every model is, and how one is applied."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Bool, Float

from spatial.data.encoding import Observation
from spatial.data.tasks import Task
from spatial.envs.world import Env
from spatial.errors import require
from spatial.platforms import batch_size
from spatial.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from spatial.agent import Agent

Method = TypeVar("Method", bound=Callable[..., Any])

BATCH_AXIS = "batch"
"""Under `jax.set_mesh` of a mesh with this axis, every batch of maps is split along it."""


class Model(nn.Module):
    """A Flax module from a batch of observations to value maps. Only `__call__` must be written.

    Attributes:
        token_count: `Vocabulary.token_count`.
        env: The world that it acts and is scored in. The default is a `GridWorld`.
        sees_goal: Whether its observations reveal the goal.
        cells_at_once: About how many cells a CPU takes at once when many tasks are predicted.
        learns: What a learner must fit, as `Learner.fits` names it.
    """

    token_count: int
    _: dataclasses.KW_ONLY
    env: Env | None = None

    sees_goal: ClassVar[bool] = False
    cells_at_once: ClassVar[int] = 5_000
    learns: ClassVar[str] = "values"

    @abc.abstractmethod
    def __call__(self, observation: Observation) -> Float[Array, "B H W"]:
        """Returns the value maps, which are zero where `observation.mask` is false.

        Where states have a heading or a stage, the maps have the shape of `state_mask`.
        """

    def predict(self, observation: Observation) -> tuple[Array, Array | None]:
        """Returns the value maps and, if it has one, the probability that each cell is the goal."""
        return self(observation), None

    @classmethod
    def sizes(cls, vocabulary: Vocabulary) -> dict[str, Any]:
        """Returns the fields that the training data decides."""
        return {"token_count": vocabulary.token_count}

    @classmethod
    def other_kinds(cls, vocabulary: Vocabulary) -> int:
        """Returns how many entries follow the objects' own along a parameter's last axis.

        A model that starts from another's weights adds entries for new words and objects at the
        end of an axis, but before these.
        """
        return 0

    @nn.nowrap
    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""

    @nn.nowrap
    def check(self, tasks: Sequence[Task]) -> None:
        """Raises `InputError` on a task that this model cannot read."""

    @nn.nowrap
    def lexicon(self, params: optax.Params, vocabulary: Vocabulary) -> Float[np.ndarray, "V K"]:
        """Returns the probability that each token names each kind of object, where it knows."""
        return np.zeros((vocabulary.token_count, len(vocabulary.objects)))

    @nn.nowrap
    def explain(self, agent: "Agent", task: Task) -> dict[str, Any]:
        """Returns what it makes of `task`, by name. By default, the `intermediates` it sows."""
        values, sown = jax.device_get(trace(self, agent.params, agent.observe([task])))
        inner = {name: each[-1] for name, each in traverse_util.flatten_dict(sown, sep="/").items()}
        inner["values"] = values
        return {name: x[0] if x.shape[:1] == (1,) else x for name, x in inner.items()}


def as_variables(weights: Any) -> dict[str, Any]:
    """Returns Flax's variables, given them or the `params` of a model that has nothing else."""
    return dict(weights) if "params" in weights else {"params": weights}


def also_unbatched(method: Method, axis: int = 0) -> Method:
    """Lets a method that takes a batch take one example too, as it must under `jax.vmap`.

    `axis` is that of the batch in what the method returns.
    """

    @functools.wraps(method)
    def call(self: nn.Module, observation: Any, *args: Any, **kwargs: Any) -> Any:
        if observation.tokens.ndim > 1:
            return method(self, observation, *args, **kwargs)
        output = method(self, jax.tree.map(lambda x: x[None], observation), *args, **kwargs)
        return jax.tree.map(lambda x: x.squeeze(axis), output)

    return cast(Method, call)


def apply_model(
    model: nn.Module, weights: Any, observations: Any, *inputs: Any, **more: Any
) -> Any:
    """Does `model.apply` to one batch, which under a mesh is split over the devices."""
    if BATCH_AXIS in jax.sharding.get_abstract_mesh().auto_axes:
        observations = jax.lax.with_sharding_constraint(observations, jax.P(BATCH_AXIS))
    output = model.apply(as_variables(weights), observations, *inputs, **more)
    return output if more else checked_maps(model, output, observations)


def checked_maps(model: nn.Module, output: Any, observations: Observation) -> Float[Array, "B H W"]:
    """Returns a model's `output`, or raises `InputError` unless it has a value for each state."""
    env = getattr(model, "env", None)
    shape, wanted = getattr(output, "shape", None), observations.state_mask(env).shape
    require(
        shape == wanted,
        f"{type(model).__name__} gives the shape {shape}. Return a value for each "
        f"{'cell' if len(wanted) < 4 else 'state, as a planner does'}: {wanted}.",
    )
    return output


def predict_values(
    model: Model,
    params: optax.Params,
    observations: Observation,
    wanted: Bool[Array, " B"] | None = None,
    cells: int | None = None,
    **more: Any,
) -> Any:
    """Does `apply_model` for any number of observations, in batches of bounded memory.

    It skips each batch of which none is `wanted`, and gives zeros for it. A batch has about
    `cells` cells, or else as many as suit the model and the device.
    """
    count, height, width = observations.mask.shape
    batches = min(count, -(-count * height * width // (cells or batch_size(model.cells_at_once))))
    size = -(-count // batches)

    def predict(batch: Observation, wanted: Array | None) -> Any:
        if wanted is None:
            return apply_model(model, params, batch, **more)
        zeros = functools.partial(jnp.zeros, batch.state_mask(model.env).shape)
        return jax.lax.cond(wanted.any(), lambda: predict(batch, None), zeros)

    batched = jax.tree.map(
        lambda x: jnp.resize(x, (batches, size, *x.shape[1:])), (observations, wanted)
    )
    maps = jax.lax.map(lambda each: predict(*each), batched)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], maps)


@functools.partial(jax.jit, static_argnames="model")
def trace(model: Model, params: Any, observations: Observation) -> tuple[Array, dict[str, Any]]:
    """Returns the value maps, and what the model sows."""
    values, kept = apply_model(model, params, observations, mutable="intermediates")
    return values, kept.get("intermediates", {})
