"""Trials that differ in the floats of a model or an env share a program, and end as if alone."""

import dataclasses
import json
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import spatial
from experiments import load_config, load_run, sweep
from experiments.runs.training import build_experiment
from experiments.systems.spatial.batches import Setup, StackedTrials, traced_fields
from spatial.envs.episodes import play_episodes
from spatial.learning.floats import tracing_dropout
from spatial.learning.gradient import LearnerState


class Scaled(spatial.Model):
    """Python branches on `floor`, and `width` sets a shape."""

    gain: float = 1.0
    dropout: float = 0.0
    floor: float = 0.0
    width: float = 1.0
    fixed: float = struct.field(pytree_node=False, default=0.0)

    @nn.compact
    def __call__(self, observation):
        weights = self.param("weights", nn.initializers.ones, (int(2 * self.width),))
        values = self.gain * weights.sum() * observation.water
        values = nn.Dropout(self.dropout, deterministic=False)(values, rng=jax.random.key(0))
        return jnp.maximum(values, self.floor) if self.floor else values


@dataclasses.dataclass(frozen=True)
class Costly(spatial.Env):
    """NumPy reads `toll`."""

    prize: float = 1.0
    toll: float = 1.0

    def rewards(self, water, goals):
        return self.prize * goals - np.float32(self.toll) * water


TRACES = []


@struct.dataclass
class Totals(spatial.GradientLearner):
    """Learns nothing, and reports what the model and the env give."""

    def train_epoch(self, model, key, state, data) -> tuple[LearnerState, dict[str, Any]]:
        TRACES.append(model)
        values = model.apply({"params": state.network.params}, data.observations)
        return state, {"values": values.sum(), "rewards": data.worlds.reward.sum()}


@pytest.fixture
def stack(generated):
    """Returns each model's metrics from one batch, and how many programs were traced in full."""
    tasks, key = generated[:2], jax.random.key(0)
    vocabulary = spatial.Vocabulary.from_tasks(tasks)

    def run(models, swept=(), in_turn=False):
        setups = [
            Setup(Totals(), model, key, spatial.encode_tasks(tasks, vocabulary, env=model.env))
            for model in models
        ]
        batch = StackedTrials(setups, len(setups), jax.devices()[:1], swept, in_turn)
        TRACES.clear()
        batch.load([Totals().init(each.model, key, each.data) for each in setups])
        metrics = batch.advance(1)
        shapes = [batch.state(i).network.params["weights"].shape for i in range(len(models))]
        assert shapes == [(int(2 * model.width),) for model in models]
        return metrics, len(TRACES)

    run.water = sum(task.water.sum() for task in tasks)
    return run


@pytest.mark.parametrize("in_turn", [False, True])
def test_outside_floats_share_a_program_whichever_values_a_batch_holds(stack, in_turn):
    def batch(*pairs):
        models = [Scaled(1, gain, env=Costly(prize)) for gain, prize in pairs]
        metrics, traces = stack(models, ["model.gain", "env.prize"], in_turn)
        assert [{name: each[name] for name in ("values", "rewards")} for each in metrics] == [
            {"values": 2 * gain * stack.water, "rewards": 2 * prize - stack.water}
            for gain, prize in pairs
        ]
        return traces

    assert [batch((0.5, 1.0), (2.0, 4.0)), batch((3.0, 8.0), (3.0, 8.0))] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("field", "value"), [("model.width", 2.0), ("model.floor", 1.0), ("env.toll", 3.0)]
)
def test_a_float_that_cannot_be_traced_has_its_own_value_in_each_trial(
    task_files, generated, tmp_path, field, value
):
    fields = {"model.name": "Scaled", "train.method": "Totals", "env.name": "Costly"}
    fields = {name: f"{__name__}:{each}" for name, each in fields.items()}
    fields |= {"data.train": task_files["train"], "train.epochs": 1}
    sweep("puddle_supervised", tmp_path, [{}, {field: value}], fields)
    water = sum(task.water.sum() for task in generated[:40])
    changed = {
        "model.width": (4 * water, 40 - water),
        "model.floor": (4000 + water, 40 - water),
        "env.toll": (2 * water, 40 - 3 * water),
    }
    logged = [load_run(tmp_path / f"trial-00{i}").history[0] for i in range(2)]
    found = [(each["train.values"], each["train.rewards"]) for each in logged]
    assert found == [(2 * water, 40 - water), changed[field]]


def test_a_float_that_is_no_pytree_node_is_left_out_of_a_family():
    fields = traced_fields(Totals(), Scaled(1, env=Costly()))
    assert {"model.gain", "env.prize", "train.clip", "seed"} <= {*fields}
    assert not {"model.fixed", "model.token_count", "train.batch_size"} & {*fields}


@pytest.mark.parametrize("rate", [0.0, 0.3, 1.0])
def test_a_traced_rate_drops_what_flax_does(rate):
    def total(inputs, rate):
        layer = nn.Dropout(rate, broadcast_dims=(-1,), deterministic=False)
        dropped = layer.apply({}, inputs, rngs={"dropout": jax.random.key(1)})
        return dropped.sum(), dropped

    function, inputs = jax.grad(total, has_aux=True), np.ones((40, 3), np.float32)
    with tracing_dropout():
        traced = jax.jit(function)(inputs, rate)
    chex.assert_trees_all_close(traced, jax.jit(function, static_argnums=1)(inputs, rate))


@pytest.mark.parametrize(
    ("config", "grids"),
    [
        ("puddle_planner", ["model.dropout=0,0.2", "model.temperature=1,2", "env.slip=0,0.1"]),
        ("puddle_open", ["model.dropout=0,0.2", "train.label_noise=0,0.1", "env.goal_reward=1,2"]),
        ("blocks_open", ["model.dropout=0,0.2", "train.label_noise=0,0.1", "seed=0,1"]),
    ],
)
def test_a_plan_parts_trials_only_by_shape(groundlab, tmp_path, config, grids):
    flags = [f"--grid={grid}" for grid in [*grids, "model.members=1,2"]]
    words = ("sweep", "--config", config, "--workdir", tmp_path, "--dry-run", "--parallel=8")
    jobs = json.loads(groundlab(*words, *flags, "--json").out)["jobs"]
    members = [[point["model.members"] for point in job["trials"].values()] for job in jobs]
    assert (members, [job["width"] for job in jobs]) == ([[1] * 8, [2] * 8], [8, 8])


@struct.dataclass
class Walks(spatial.GradientLearner):
    """Learns nothing, and reports how it fares on the optimal values of the model's env."""

    def train_epoch(self, model, key, state, data) -> tuple[LearnerState, dict[str, Any]]:
        values = jax.vmap(spatial.value_iteration)(data.worlds._replace(env=model.env))
        played = play_episodes(key, data.worlds, values, 20)
        return state, {"value": values.mean(), "cells": played.cells.mean()}


@pytest.mark.slow
def test_a_stacked_trial_plans_and_slips_as_it_does_alone(generated):
    tasks, key, learner = generated[:8], jax.random.key(0), Walks()
    vocabulary = spatial.Vocabulary.from_tasks(tasks)
    setups = [
        Setup(learner, Scaled(1, env=env), key, spatial.encode_tasks(tasks, vocabulary, env=env))
        for env in (spatial.GridWorld(slip=0.3, water_reward=-2.0), spatial.GridWorld())
    ]
    batch = StackedTrials(setups, 2, jax.devices()[:1])
    batch.load([learner.init(model, key, data) for _, model, _, data in setups])
    alone = [
        spatial.train_epochs(learner, model, key, learner.init(model, key, data), data, 1)[1]
        for _, model, _, data in setups
    ]
    assert alone[0]["cells"] != alone[1]["cells"]
    chex.assert_trees_all_close(batch.advance(1), alone, rtol=1e-5)


def test_trials_share_their_encoded_tasks_unless_their_rewards_differ(toy):
    def build(fields, like=None):
        return build_experiment(load_config("puddle_rl", toy["puddle_rl"] | fields), like)

    first = build({})
    assert build({"seed": 1, "train.clip": 2}, first).setup.data is first.setup.data
    (seen, worlds), (_, other) = (
        first.setup.data,
        build({"env.grass_reward": 0.5}, first).setup.data,
    )
    assert other.env == spatial.GridWorld(grass_reward=0.5)
    np.testing.assert_array_equal(other.reward - worlds.reward, 0.5 * ~seen.water)
