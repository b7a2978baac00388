"""Trains several trials in one program: vmapped on each device, and sharded across devices."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray

from spatial.data.encoding import TrainingSet, in_env
from spatial.learning.base import Learner, train_epochs
from spatial.learning.floats import TracedEnv, tracing_dropout, with_floats
from spatial.models.base import Model


@functools.partial(jax.jit, static_argnames=("model", "mesh", "in_turn"), donate_argnames="states")
def train_trials(
    learners: Learner,
    model: Model,
    keys: PRNGKeyArray,
    states: Any,
    data: TrainingSet,
    count: int,
    mesh: Mesh | None = None,
    model_floats: Mapping[str, Float[Array, " trials"]] | None = None,
    env_floats: Mapping[str, Float[Array, " trials"]] | None = None,
    in_turn: bool = False,
) -> tuple[Any, dict[str, Float[Array, " trials"]]]:
    """Does `train_epochs` for trials that are stacked along the first axis, and at the same epoch.

    The trials share `data`, and differ in their keys, their states and their learners' leaves.
    `model_floats` and `env_floats` give each its own value of those fields of the model and of the
    env, which must set no shape and decide no branch in Python.
    Each device of `mesh` takes an equal share of the trials, and never waits for another.
    With `in_turn` it loops over its share, so that a branch on a trial's data runs only one side.
    """

    def train_share(trials: Any, states: Any, data: Any, count: Any) -> Any:
        def train(trial: Any, state: Any) -> Any:
            learner, key, *floats = trial
            if not any(floats):
                return train_epochs(learner, model, key, state, data, count)
            own_model, own_data = _vary(model, data, *floats)
            unjitted = inspect.unwrap(train_epochs)  # With traced fields, a model is not static.
            with tracing_dropout():
                return unjitted(learner, own_model, key, state, own_data, count)

        if in_turn:
            return jax.lax.map(lambda each: train(*each), (trials, states))
        # With an epoch for each trial, vmap would run both sides of every branch on it, such as
        # the copy of the target network.
        shared = jax.tree.map(lambda x: x[0] if x is states.epoch else x, states)
        axes = jax.tree.map(lambda x: None if x is states.epoch else 0, states)
        return jax.vmap(train, (0, axes))(trials, shared)

    inputs = (learners, keys, model_floats or {}, env_floats or {}), states, data, count
    if mesh is None:
        return train_share(*inputs)
    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    specs = (split, split, whole, whole)
    sharded = jax.shard_map(
        train_share, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False
    )
    return sharded(*inputs)


def _vary(
    model: Model, data: TrainingSet, model_floats: Any, env_floats: Any
) -> tuple[Model, TrainingSet]:
    """Returns one trial's model and tasks."""
    if env_floats:
        env: Any = TracedEnv(data.worlds.env, env_floats)
        model, data = with_floats(model, {"env": env}), in_env(data, env)
    return with_floats(model, model_floats), data
