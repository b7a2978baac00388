"""The two ways to use several devices: split one run's batches, or deal out whole trials."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PRNGKeyArray

from experiments.errors import UsageError
from experiments.launch import hosts
from spatial import train_epochs, train_trials
from spatial.learning.floats import float_fields, with_floats
from spatial.learning.trials import map_trials
from spatial.models.base import BATCH_AXIS

# For an `init`. It runs once, and optimizing its many random draws takes five times as long as not.
UNOPTIMIZED = {"xla_backend_optimization_level": 0}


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
    `map_trials` explains `in_turn`. It is a CPU's default, being twice as fast there as vmap.
    """

    def __init__(
        self,
        setups: Sequence[Setup],
        width: int,
        devices: Sequence[Any],
        swept: Collection[str] = (),
        in_turn: bool | None = None,
    ) -> None:
        self._swept, self._mesh = swept, hosts.mesh_of(devices, "trials")
        self._in_turn = devices[0].platform == "cpu" if in_turn is None else in_turn
        self.devices = f"{_describe(self._mesh)}, {len(setups)} trials at once"
        # Trials are dealt out as cards are, so that every device has its share of the padding.
        places = np.arange(math.ceil(width / len(devices)) * len(devices))
        dealt = places.reshape(-1, len(devices)).T.ravel()
        self._trial_in_row = np.minimum(dealt, len(setups) - 1)
        self._rows = np.argsort(dealt)[: len(setups)]
        self._live = hosts.place(dealt < len(setups), self._mesh, split=True)

        learners, models, keys, (data, *_) = zip(*setups, strict=True)
        self._model, self._model_floats = self._lift("model", models)
        env, self._env_floats = self._lift("env", [*map(_env_of, models)])
        if self._env_floats:
            self._model = with_floats(self._model, {"env": env})
        self._learners, self._keys = self._stack(learners), self._stack_keys(keys)
        self._data = self.share(data)
        self._on_host: Any = None

    def load(self, states: Sequence[Any]) -> None:
        self._states = self._stack(states)

    def init(self, function: Callable[..., Any], keys: Sequence[PRNGKeyArray]) -> None:
        """Loads each trial's `function(model, (learner, key), data)`.

        It is always vmapped, so that what the trials have in common is worked out once.
        """
        # On several CPU devices a batched QR, as of an orthogonal initializer, waits for ever for
        # the threads that those devices hold.
        mesh = Mesh(self._mesh.devices[: 1 if self._in_turn else None], self._mesh.axis_names)
        stacked = (self._learners, self._stack_keys(keys)), self._model_floats, self._env_floats
        trials, *floats = jax.device_put(stacked, NamedSharding(mesh, PartitionSpec("trials")))
        data = jax.device_put(self._data, NamedSharding(mesh, PartitionSpec()))
        states = _init_trials(function, self._model, trials, data, mesh, *floats)
        self._states = jax.device_put(states, self._live.sharding)

    def advance(self, steps: int) -> list[dict[str, float]]:
        inputs = (self._learners, self._model, self._keys, self._states, self._data, steps)
        self._on_host = None
        self._states, metrics = train_trials(*inputs, *self._layout, self._in_turn, self._live)
        return [{name: float(x) for name, x in own.items()} for own in self._unstack(metrics)]

    def map(self, function: Callable[..., Any], shared: Any) -> list[Any]:
        """Returns each trial's `function(model, state, shared)`, in one transfer to the host."""
        inputs = function, self._model, self._states, shared
        return self._unstack(_map_trials(*inputs, *self._layout, self._in_turn, self._live))

    def share(self, data: Any) -> Any:
        """Returns `data` on every device, in the env that the trials have in common."""
        if self._env_floats:
            data = data._replace(worlds=data.worlds._replace(env=self._model.env))
        return hosts.place(data, self._mesh, split=False)

    def state(self, index: int) -> Any:
        """The first call after an `advance` brings every state to the host."""
        if self._on_host is None:
            self._on_host = jax.device_get(self._states)
        return jax.tree.map(operator.itemgetter(self._rows[index]), self._on_host)

    @property
    def _layout(self) -> tuple[Any, ...]:
        return self._mesh, self._model_floats, self._env_floats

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
        stacked = jax.tree.map(lambda *x: np.stack(x), *(trees[i] for i in self._trial_in_row))
        return hosts.place(stacked, self._mesh, split=True)

    def _stack_keys(self, keys: Sequence[PRNGKeyArray]) -> PRNGKeyArray:
        return jax.random.wrap_key_data(self._stack([*map(jax.random.key_data, keys)]))

    def _unstack(self, stacked: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(jax.device_get(stacked))
        return [jax.tree.unflatten(structure, [leaf[row] for leaf in leaves]) for row in self._rows]


def _env_of(model: Any) -> Any:
    return getattr(model, "env", None)


@functools.partial(jax.jit, static_argnames="model", donate_argnames="state")
def _train_replicated(
    learner: Any, model: Any, key: PRNGKeyArray, state: Any, data: Any, count: int
) -> Any:
    results = train_epochs(learner, model, key, state, data, count)
    return jax.lax.with_sharding_constraint(results, PartitionSpec())


_STATIC = ("function", "model", "mesh", "in_turn")
_map_trials = jax.jit(map_trials, static_argnames=_STATIC)
_init_trials = jax.jit(map_trials, static_argnames=_STATIC, compiler_options=UNOPTIMIZED)


def _describe(mesh: Mesh) -> str:
    return f"{mesh.size} of {jax.device_count()} devices ({mesh.devices.flat[0].device_kind})"
