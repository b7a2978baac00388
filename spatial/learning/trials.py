"""Trains several trials in one program: vmapped on each device, and sharded across devices."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from spatial.data.encoding import TrainingSet, in_env
from spatial.learning.base import Learner, train_epochs
from spatial.learning.floats import TracedEnv, tracing_dropout, with_floats
from spatial.models.base import Model

_AXIS = "vmapped_trials"

Floats = Mapping[str, Float[Array, " trials"]]


@functools.partial(jax.jit, static_argnames=("model", "mesh", "in_turn"), donate_argnames="states")
def train_trials(
    learners: Learner,
    model: Model,
    keys: PRNGKeyArray,
    states: Any,
    data: TrainingSet,
    count: int,
    mesh: Mesh | None = None,
    model_floats: Floats | None = None,
    env_floats: Floats | None = None,
    in_turn: bool = False,
    live: Bool[Array, " trials"] | None = None,
) -> tuple[Any, dict[str, Float[Array, " trials"]]]:
    """Does `train_epochs` for trials that are stacked along the first axis, and at the same epoch.

    The trials share `data`, and differ in their keys, their states and their learners' leaves.
    The arguments after `count` are as for `map_trials`.
    """

    def train(model: Model, trial: Any, shared: Any) -> Any:
        (learner, key, state), (data, count) = trial, shared
        if not in_turn:
            # With an epoch for each trial, vmap would run both sides of every branch on it, such
            # as the copy of the target network.
            own, epoch = state.epoch, jax.lax.pmax(state.epoch, _AXIS)
            state = jax.tree.map(lambda x: epoch if x is own else x, state)
        unjitted = inspect.unwrap(train_epochs)  # With traced fields, a model is not static.
        return unjitted(learner, model, key, state, data, count)

    options = mesh, model_floats, env_floats, in_turn, live
    return map_trials(train, model, (learners, keys, states), (data, count), *options)


def map_trials(
    function: Callable[[Any, Any, Any], Any],
    model: Model,
    trials: Any,
    shared: Any,
    mesh: Mesh | None = None,
    model_floats: Floats | None = None,
    env_floats: Floats | None = None,
    in_turn: bool = False,
    live: Bool[Array, " trials"] | None = None,
) -> Any:
    """Stacks `function(model, trial, shared)` over the first axis of `trials`.

    Args:
        function: Takes each trial's own model, and each `TrainingSet` of `shared` in its own env.
        model: What the trials' models have in common.
        trials: Any pytree of stacked arrays.
        shared: Any pytree.
        mesh: Each of its devices takes an equal share of the trials, and never waits for another.
        model_floats: Each trial's own value of these fields of the model. They must set no shape
            and decide no branch in Python.
        env_floats: The same for the env.
        in_turn: Whether to loop over a share, and not vmap it. A branch on a trial's data then
            runs only one side.
        live: Which trials are not padding. A loop skips the others, and gives zeros for them.
    """

    def map_share(stacked: Any, live: Any, shared: Any) -> Any:
        @jax.jit  # Traced once, for both the zeros' shapes and the loop.
        def apply(each: Any) -> Any:
            trial, *floats = each
            own_model, own_shared = _vary(model, shared, *floats)
            with tracing_dropout() if any(floats) else contextlib.nullcontext():
                return function(own_model, trial, own_shared)

        def apply_if_live(each: Any, is_live: Array) -> Any:
            zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(apply, each))
            return jax.lax.cond(is_live, apply, lambda _: zeros, each)

        if not in_turn:
            return jax.vmap(inspect.unwrap(apply), axis_name=_AXIS)(stacked)
        if live is None:
            return jax.lax.map(apply, stacked)
        return jax.lax.map(lambda pair: apply_if_live(*pair), (stacked, live))

    inputs = (trials, model_floats or {}, env_floats or {}), live, shared
    if mesh is None:
        return map_share(*inputs)
    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    specs = (split, split, whole)
    sharded = jax.shard_map(map_share, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return sharded(*inputs)


def _vary(model: Any, shared: Any, model_floats: Any, env_floats: Any) -> tuple[Model, Any]:
    """Returns one trial's model and tasks."""
    if env_floats:
        env: Any = TracedEnv(model.env, env_floats)
        model = with_floats(model, {"env": env})
        shared = jax.tree.map(
            lambda x: in_env(x, env) if _is_tasks(x) else x, shared, is_leaf=_is_tasks
        )
    return with_floats(model, model_floats), shared


def _is_tasks(node: Any) -> bool:
    return isinstance(node, TrainingSet)
