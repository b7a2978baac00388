"""Trains several trials in one program: vmapped on each device, and sharded across devices."""

import functools
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray

from spatial.data.encoding import TrainingSet
from spatial.learning.base import Learner, train_epochs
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
    in_turn: bool = False,
) -> tuple[Any, dict[str, Float[Array, " trials"]]]:
    """Does `train_epochs` for trials that are stacked along the first axis, and at the same epoch.

    The trials share `model` and `data`, and differ in their keys, their states and the leaves of
    their learners. Each device of `mesh` takes an equal share of them, and never waits for another.
    With `in_turn` it loops over its share, so that a branch on a trial's data runs only one side.
    """

    def train_share(learners: Any, keys: Any, states: Any, data: Any, count: Any) -> Any:
        def train(learner: Learner, key: PRNGKeyArray, state: Any) -> Any:
            return train_epochs(learner, model, key, state, data, count)

        if in_turn:
            return jax.lax.map(lambda trial: train(*trial), (learners, keys, states))
        # With an epoch for each trial, vmap would run both sides of every branch on it, such as
        # the copy of the target network.
        shared = jax.tree.map(lambda x: x[0] if x is states.epoch else x, states)
        axes = jax.tree.map(lambda x: None if x is states.epoch else 0, states)
        return jax.vmap(train, (0, 0, axes))(learners, keys, shared)

    if mesh is None:
        return train_share(learners, keys, states, data, count)
    split, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    specs = (split, split, split, whole, whole)
    sharded = jax.shard_map(
        train_share, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False
    )
    return sharded(learners, keys, states, data, count)
