"""Trials that differ in the seed or in a learner's floats share a program, and end as if alone."""

import json
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import struct

import spatial
from experiments import load_config, load_run, sweep
from experiments.runs.training import build_experiment
from experiments.systems import SYSTEM
from experiments.systems.spatial.batches import Setup, StackedTrials

TRACES = []


class Scaled(spatial.Model):
    """Python branches on `floor`, and `width` sets a shape."""

    floor: float = 0.0
    width: float = 1.0

    @nn.compact
    def __call__(self, observation):
        weights = self.param("weights", nn.initializers.ones, (int(2 * self.width),))
        values = weights.sum() * observation.water
        return values.clip(min=self.floor) if self.floor else values


@struct.dataclass
class Totals(spatial.GradientLearner):
    """Learns nothing, and reports what the model and the env give."""

    gain: float = 1.0
    fixed: float = struct.field(pytree_node=False, default=0.0)

    def train_epoch(self, model, key, state, data) -> tuple[Any, dict[str, Any]]:
        TRACES.append(model)
        values = model.apply({"params": state.network.params}, data.observations)
        return state, {"values": self.gain * values.sum(), "rewards": data.worlds.reward.sum()}


OWN = {"model.name": f"{__name__}:Scaled", "train.method": f"{__name__}:Totals"}


@pytest.mark.parametrize("in_turn", [False, True])
def test_a_learners_floats_share_a_program_whichever_values_a_batch_holds(generated, in_turn):
    tasks, key, model = generated[:2], jax.random.key(0), Scaled(1)
    data = spatial.encode_tasks(tasks, spatial.Vocabulary.from_tasks(tasks))
    water = sum(task.water.sum() for task in tasks)

    def traces(*gains):
        TRACES.clear()
        setups = [Setup(Totals(gain=gain), model, key, data) for gain in gains]
        batch = StackedTrials(setups, 2, jax.devices()[:1], in_turn)
        batch.load([Totals().init(model, key, data) for _ in gains])
        assert [each["values"] for each in batch.advance(1)] == [2 * g * water for g in gains]
        return len(TRACES)

    spatial.train_epochs.clear_cache()
    assert [traces(0.5, 2.0), traces(3.0, 8.0), traces(4.0)] == [1, 0, 0]


@pytest.mark.slow
def test_each_trial_has_its_own_floats_of_the_model_and_the_env(task_files, generated, tmp_path):
    points = [{}, {"model.width": 2.0, "env.water_reward": -3.0}, {"model.floor": 1.0}]
    sweep(
        "puddle_supervised",
        tmp_path,
        points,
        OWN | {"data.train": task_files["train"], "train.epochs": 1},
    )
    water = sum(task.water.sum() for task in generated[:40])
    logged = [load_run(tmp_path / f"trial-00{i}").history[0] for i in range(3)]
    assert [each["train.values"] for each in logged] == [2 * water, 4 * water, 4000 + water]
    assert [each["train.rewards"] for each in logged] == [120 - n * water for n in (1, 3, 1)]


def test_a_family_differs_only_in_the_seed_and_the_learners_leaves():
    def family(fields):
        config = load_config("puddle_supervised", OWN | fields)
        return SYSTEM.named_in(config).outline(config).family

    for name in ("seed", "train.gain", "train.clip"):
        assert family({name: 2}) == family({})
    for name in ("train.fixed", "train.batch_size", "model.floor", "env.goal_reward"):
        assert family({name: 2}) != family({})


@pytest.mark.parametrize("config", ["puddle_planner", "puddle_open", "blocks_open"])
def test_a_plan_has_a_job_for_each_model(groundlab, tmp_path, config):
    grids = ["train.label_noise=0,0.1", "train.learning_rate=0.1,0.2", "seed=0,1"]
    flags = [f"--grid={grid}" for grid in [*grids, "model.members=1,2"]]
    words = ("sweep", "--config", config, "--workdir", tmp_path, "--dry-run", "--parallel=8")
    jobs = json.loads(groundlab(*words, *flags, "--json").out)["jobs"]
    members = [[point["model.members"] for point in job["trials"].values()] for job in jobs]
    assert (members, [job["width"] for job in jobs]) == ([[1] * 8, [2] * 8], [8, 8])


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
