"""The two ways to use several devices: split one run's batches, or deal out whole trials."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PRNGKeyArray

from experiments.errors import UsageError
from experiments.launch import hosts
from experiments.registry import flatten
from spatial import train_epochs, train_trials
from spatial.learning.floats import float_fields, with_floats
from spatial.models.base import BATCH_AXIS

_LOG = logging.getLogger(__name__)


class Setup(NamedTuple):
    """What `train_epochs` takes, other than the state and the count."""

    learner: Any
    model: Any
    key: PRNGKeyArray
    data: Any


def traced_fields(learner: Any, model: Any) -> list[str]:
    """Returns the config fields in which the trials of one `StackedTrials` may differ."""
    leaves = [path[0].name for path, _ in jax.tree.leaves_with_path(learner) if len(path) == 1]
    return ["seed", *(f"train.{name}" for name in leaves), *_floats_of(model)]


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

    A float of the model or the env is traced if the trials differ in it, or if it is among the
    config fields `swept`. Naming those keeps the program, and so its rounding, the same whichever
    of a sweep's trials are in the batch. Where a component's code needs a float's concrete value,
    each value has a program of its own, run one after another.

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
        in_turn = devices[0].platform == "cpu" if in_turn is None else in_turn
        self._setups, self._width, self._devices = setups, width, devices
        self._program = functools.partial(_Program, in_turn=in_turn)
        self._floats = [_floats_of(setup.model) for setup in setups]
        self._varied = [
            name
            for name, value in self._floats[0].items()
            if name in swept or any(own[name] != value for own in self._floats)
        ]
        self.devices = (
            f"{_describe(hosts.mesh_of(devices, 'trials'))}, {len(setups)} trials at once"
        )

    def load(self, states: Sequence[Any]) -> None:
        try:
            whole = self._program(self._setups, states, self._varied, self._width, self._devices)
            self._programs = {tuple(range(len(states))): whole}
        except Exception:  # Code that is handed a tracer may fail in any way.
            if not (concrete := [n for n in self._varied if not self._can_trace(n, states[0])]):
                raise
            self._programs = dict(self._split(states, concrete))

    def advance(self, steps: int) -> list[dict[str, float]]:
        metrics: dict[int, dict[str, float]] = {}
        for members, program in self._programs.items():
            metrics.update(zip(members, program.advance(steps), strict=True))
        return [metrics[index] for index in sorted(metrics)]

    def state(self, index: int) -> Any:
        members = next(each for each in self._programs if index in each)
        return self._programs[members].state(members.index(index))

    def _can_trace(self, name: str, state: Any) -> bool:
        try:
            self._program(self._setups[:1], [state], [name], 1, self._devices[:1])
        except Exception as error:
            _LOG.warning(
                "%s cannot be traced (%s), so each value has a program of its own. To run those "
                "side by side, make it a struct.field(pytree_node=False).",
                name,
                type(error).__name__,
            )
            return False
        return True

    def _split(
        self, states: Sequence[Any], concrete: Sequence[str]
    ) -> Iterator[tuple[tuple[int, ...], "_Program"]]:
        """Yields the trials that agree in the `concrete` floats, and their program."""
        groups = collections.defaultdict(list)
        for index, own in enumerate(self._floats):
            groups[tuple(own[name] for name in concrete)].append(index)
        traced = [name for name in self._varied if name not in concrete]
        for members in groups.values():
            setups, own_states = [self._setups[i] for i in members], [states[i] for i in members]
            width = len(members)
            program = self._program(setups, own_states, traced, width, self._devices[:width])
            yield tuple(members), program


class _Program:
    """The inputs of `train_trials`, on the devices. It raises at once if `traced` cannot be.

    The last trial is repeated up to `width`, so that a smaller batch needs no program of its own.
    """

    def __init__(
        self,
        setups: Sequence[Setup],
        states: Sequence[Any],
        traced: Collection[str],
        width: int,
        devices: Sequence[Any],
        in_turn: bool,
    ) -> None:
        self._count, self._mesh = len(setups), hosts.mesh_of(devices, "trials")
        self._width = -(-width // self._mesh.size) * self._mesh.size
        learners, models, keys, (data, *_) = zip(*setups, strict=True)
        model, model_floats = self._lift("model", models, traced)
        env, env_floats = self._lift("env", [*map(_env_of, models)], traced)
        if env_floats:
            model = dataclasses.replace(model, env=env)
            data = data._replace(worlds=data.worlds._replace(env=env))
        self._states = self._stack(states)
        self._inputs: dict[str, Any] = {
            "learners": self._stack(learners),
            "model": model,
            "keys": jax.random.wrap_key_data(self._stack([*map(jax.random.key_data, keys)])),
            "data": hosts.place(data, self._mesh, split=False),
            "mesh": self._mesh,
            "model_floats": model_floats,
            "env_floats": env_floats,
            "in_turn": in_turn,
        }
        if traced:  # JAX keeps this trace for the first call.
            train_trials.trace(states=self._states, count=1, **self._inputs)

    def advance(self, steps: int) -> list[dict[str, float]]:
        self._states, metrics = train_trials(states=self._states, count=steps, **self._inputs)
        each = (self._take(metrics, index) for index in range(self._count))
        return [{name: float(value) for name, value in own.items()} for own in each]

    def state(self, index: int) -> Any:
        return self._take(self._states, index)

    def _lift(
        self, section: str, components: Sequence[Any], traced: Collection[str]
    ) -> tuple[Any, dict[str, Any]]:
        """Returns what the trials' components share, and their stacked floats that are `traced`."""
        first = components[0]
        names = [name for name in float_fields(first) if f"{section}.{name}" in traced]
        # With the defaults in their place, batches that hold other values share a program.
        defaults = {name: first.__dataclass_fields__[name].default for name in names}
        floats = [{name: getattr(each, name) for name in names} for each in components]
        return with_floats(first, defaults), self._stack(floats)

    def _stack(self, trees: Sequence[Any]) -> Any:
        padded = [*trees, *[trees[-1]] * (self._width - len(trees))]
        return hosts.place(jax.tree.map(lambda *x: np.stack(x), *padded), self._mesh, split=True)

    def _take(self, tree: Any, index: int) -> Any:
        return hosts.local_copy(_take_everywhere(tree, index, self._mesh))


def _env_of(model: Any) -> Any:
    return getattr(model, "env", None)


def _floats_of(model: Any) -> dict[str, float]:
    """Returns the floats of a model and of any env that it has, by their names in a config."""
    return flatten({"model": float_fields(model), "env": float_fields(_env_of(model))})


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
