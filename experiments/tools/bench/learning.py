"""Our side of the spatial benchmarks, and the inputs that both sides get."""

import dataclasses
from typing import Any

import jax
import numpy as np

import spatial
from experiments.config import load_config
from experiments.systems.spatial.components import LEARNER
from experiments.tools.bench.devices import jax_entry
from experiments.tools.bench.measuring import Answer, Entry
from spatial.data.encoding import encode_worlds
from spatial.envs.planning import DISCOUNT
from spatial.learning.replay import Replay
from spatial.models.base import predict_values


class _Training:
    """A built-in config's model and learner, on synthetic maps of ten instructions each."""

    def __init__(self, name: str, maps: int) -> None:
        config = load_config(name, {"train.word_dropout": 0.0})  # The peer cannot share its draws.
        tasks = spatial.generate_tasks(seed=0, maps=maps)
        vocabulary = spatial.Vocabulary.from_tasks(tasks)
        self.maps, self.data = maps, spatial.encode_tasks(tasks, vocabulary)
        self.model = spatial.ValueMap(vocabulary.token_count)
        self.learner: Any = LEARNER.build(config)
        init_key, self.key = jax.random.split(jax.random.key(0))
        self.state = jax.jit(self.learner.init, static_argnums=0)(self.model, init_key, self.data)

    def train_epoch(self) -> Answer:
        self.state, metrics = spatial.train_epochs(
            self.learner, self.model, self.key, self.state, self.data, 1
        )
        return {name: float(metrics[name]) for name in ("loss", "return") if name in metrics}

    def answer(self, metrics: Answer) -> Answer:
        predict = jax.jit(predict_values, static_argnums=0)
        values = predict(self.model, self.state.network.params, self.data.observations)
        return metrics | {"values": values.reshape(len(values), -1)}

    def inputs(self) -> dict[str, Any]:
        """Returns what the peer needs in order to start from the same place."""
        arrays = {
            "weights": self.state.network.params,
            "observations": self.data.observations._asdict(),
        }
        settings = {"maps": self.maps, "settings": dataclasses.asdict(self.learner)}
        return settings | jax.tree.map(np.array, arrays)


def reward_inputs(maps: int) -> dict[str, Any]:
    """Adds the draws of the warm-up and of the first epoch: tasks, start cells and slots."""
    ours = _Training("puddle_rl", maps)
    inputs, learner, worlds = ours.inputs(), ours.learner, jax.device_get(ours.data.worlds)
    ours.train_epoch()
    memory: Replay = jax.device_get(ours.state.replay)
    task, played = jax.tree.map(lambda x: x[: memory.size], memory.episodes)
    start = np.ravel_multi_index(played.cells[:, 0].T, worlds.reward.shape[1:])
    _, sample_key, _ = jax.random.split(jax.random.fold_in(ours.key, 0), 3)
    shape, first = (learner.updates_per_epoch, learner.batch_size), learner.warmup_episodes
    slots = np.array(jax.random.randint(sample_key, shape, 0, memory.size))
    return inputs | {
        "worlds": (worlds.reward, worlds.terminal),
        "warmup": (task[:first], start[:first]),
        "draws": (task[first:], start[first:], slots),
    }


def supervised_inputs(maps: int) -> dict[str, Any]:
    """Adds the true maps, and the batches of the first epoch."""
    ours = _Training("puddle_supervised", maps)
    order_key, _ = jax.random.split(jax.random.fold_in(ours.key, 0))
    order = np.array(jax.random.permutation(order_key, len(ours.state.true_values)))
    return ours.inputs() | {
        "true_values": np.array(ours.state.true_values),
        "batches": order.reshape(-1, ours.learner.batch_size),
    }


def reward_epoch(inputs: dict[str, Any]) -> Entry:
    """An epoch of `puddle_rl`."""
    ours = _Training("puddle_rl", inputs["maps"])
    return jax_entry(ours.train_epoch, ours.answer)


def supervised_step(inputs: dict[str, Any]) -> Entry:
    """An epoch of `puddle_supervised`."""
    ours = _Training("puddle_supervised", inputs["maps"])
    return jax_entry(ours.train_epoch, ours.answer)


def value_iteration_inputs(maps: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the rewards and the goals of the same tasks, and the discount."""
    worlds = encode_worlds(spatial.generate_tasks(seed=0, maps=maps))
    return np.array(worlds.reward), np.array(worlds.terminal), DISCOUNT


def value_iteration(inputs: tuple[np.ndarray, np.ndarray, float]) -> Entry:
    """The true maps of a training set."""
    reward, terminal, discount = inputs
    worlds = spatial.World(*jax.device_put((reward, terminal, np.ones_like(terminal))))
    solve = jax.jit(jax.vmap(spatial.value_iteration, (0, None)))
    return jax_entry(lambda: solve(worlds, discount), lambda values: {"values": values})
