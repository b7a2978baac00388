"""The two ways to use several devices: split one run's batches, or deal out whole trials."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PRNGKeyArray

from experiments.errors import UsageError
from experiments.launch import hosts
from spatial import train_epochs, train_trials
from spatial.learning.floats import float_fields, with_floats
from spatial.models.base import BATCH_AXIS


class Setup(NamedTuple):
    """What `train_epochs` takes, other than the state and the count."""

    learner: Any
    model: Any
    key: PRNGKeyArray
    data: Any


def traced_fields(learner: Any, model: Any) -> list[str]:
    """Returns the config fields in which the trials of one `StackedTrials` may differ."""
    leaves = [path[0].name for path, _ in jax.tree.leaves_with_path(learner) if len(path) == 1]
    names = {"train": leaves, "model": float_fields(model), "env": float_fields(_env_of(model))}
    return ["seed", *(f"{section}.{name}" for section in names for name in names[section])]


class ShardedBatch:
    """Each device has all of the state and a share of each batch. Implements `TrialBatch`."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._mesh = setup, hosts.mesh_of(jax.devices(), BATCH_AXIS)
        self.devices = f"{_describe(self._mesh)}, which share each batch"
        if getattr(setup.learner, "batch_size", 0) % self._mesh.size:
            raise UsageError(
                f"train.batch_size is {setup.learner.batch_size}, which {self._mesh.size} devices "
                f"cannot share equally. Make it a multiple of {self._mesh.size}."
            )

    def load(self, states: Sequence[Any]) -> None:
        arrays = (*states, jax.random.key_data(self._setup.key), self._setup.data)
        self._state, key, self._data = hosts.place(arrays, self._mesh, split=False)
        self._key = jax.random.wrap_key_data(key)

    def advance(self, steps: int) -> list[dict[str, float]]:
        learner, model, _, _ = self._setup
        with jax.set_mesh(self._mesh):
            self._state, metrics = _train_replicated(
                learner, model, self._key, self._state, self._data, steps
            )
        return [{name: float(value) for name, value in hosts.local_copy(metrics).items()}]

    def state(self, index: int) -> Any:
        return hosts.local_copy(self._state)


class StackedTrials:
    """Trials in one program, with an equal number on each device. Implements `TrialBatch`.

    The last trial is repeated up to `width`, so that a smaller batch needs no program of its own.
    For the same reason, a float of the model or the env is traced if it is among the config fields
    `swept`, even if these trials agree in it.
    `train_trials` explains `in_turn`. It is a CPU's default, being twice as fast there as vmap.
    """

    def __init__(
        self,
        setups: Sequence[Setup],
        width: int,
        devices: Sequence[Any],
        swept: Collection[str] = (),
        in_turn: bool | None = None,
    ) -> None:
        self._swept = swept
        self._setups, self._mesh = setups, hosts.mesh_of(devices, "trials")
        self._width = math.ceil(width / self._mesh.size) * self._mesh.size
        self._in_turn = devices[0].platform == "cpu" if in_turn is None else in_turn
        self.devices = f"{_describe(self._mesh)}, {len(setups)} trials at once"

    def load(self, states: Sequence[Any]) -> None:
        learners, models, keys, (data, *_) = zip(*self._setups, strict=True)
        self._model, model_floats = self._lift("model", models)
        env, env_floats = self._lift("env", [*map(_env_of, models)])
        if env_floats:
            self._model = with_floats(self._model, {"env": env})
            data = data._replace(worlds=data.worlds._replace(env=env))
        self._floats = model_floats, env_floats
        self._learners, self._states = self._stack(learners), self._stack(states)
        self._keys = jax.random.wrap_key_data(self._stack([*map(jax.random.key_data, keys)]))
        self._data = hosts.place(data, self._mesh, split=False)

    def advance(self, steps: int) -> list[dict[str, float]]:
        inputs = (self._learners, self._model, self._keys, self._states, self._data)
        self._states, metrics = train_trials(
            *inputs, steps, self._mesh, *self._floats, self._in_turn
        )
        by_trial = (self._take(metrics, index) for index in range(len(self._setups)))
        return [{name: float(value) for name, value in own.items()} for own in by_trial]

    def state(self, index: int) -> Any:
        return self._take(self._states, index)

    def _lift(self, section: str, components: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        """Returns what the trials' components share, and the stacked floats that they do not."""
        first, floats = components[0], [float_fields(each) for each in components]
        names = [
            name
            for name in floats[0]
            if f"{section}.{name}" in self._swept or len({own[name] for own in floats}) > 1
        ]
        # With the defaults in their place, batches that hold other values share a program.
        defaults = {name: first.__dataclass_fields__[name].default for name in names}
        varied = [{name: own[name] for name in names} for own in floats]
        return with_floats(first, defaults), self._stack(varied)

    def _stack(self, trees: Sequence[Any]) -> Any:
        padded = [*trees, *[trees[-1]] * (self._width - len(trees))]
        return hosts.place(jax.tree.map(lambda *x: np.stack(x), *padded), self._mesh, split=True)

    def _take(self, tree: Any, index: int) -> Any:
        return hosts.local_copy(_take_everywhere(tree, index, self._mesh))


def _env_of(model: Any) -> Any:
    return getattr(model, "env", None)


@functools.partial(jax.jit, static_argnames="model", donate_argnames="state")
def _train_replicated(
    learner: Any, model: Any, key: PRNGKeyArray, state: Any, data: Any, count: int
) -> Any:
    results = train_epochs(learner, model, key, state, data, count)
    return jax.lax.with_sharding_constraint(results, PartitionSpec())


@functools.partial(jax.jit, static_argnames="mesh")
def _take_everywhere(tree: Any, index: int, mesh: Mesh) -> Any:
    taken = jax.tree.map(lambda array: array[index], tree)
    return jax.lax.with_sharding_constraint(taken, NamedSharding(mesh, PartitionSpec()))


def _describe(mesh: Mesh) -> str:
    return f"{mesh.size} of {jax.device_count()} devices ({mesh.devices.flat[0].device_kind})"
