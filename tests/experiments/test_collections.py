"""A model with running statistics trains, resumes, predicts with them, and exports them."""

import json
import runpy
from pathlib import Path

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

import spatial
from experiments import export, load_config, load_run, sweep, train
from experiments.runs.training import build_experiment
from experiments.systems.spatial import exporting
from tests.builders import task

EXAMPLES, KEY = Path(__file__).parents[2] / "docs" / "examples", jax.random.key(0)
GoalSoftmax = runpy.run_path(str(EXAMPLES / "softmax.py"))["GoalSoftmax"]


def normalized_water(observation, training):
    """Each update moves the running statistics halfway to the batch's."""
    norm = nn.BatchNorm(use_running_average=not training, momentum=0.5, name="norm")
    return norm(observation.water[..., None] * 1.0)[..., 0] * observation.mask


class Normed(spatial.Model):
    dropout: float = 0.0

    @nn.compact
    def __call__(self, observation, training=False):
        self.sow("losses", "unused", 0.0)
        values = normalized_water(observation, training)
        return nn.Dropout(self.dropout, deterministic=not training)(values)


class NormedBelief(spatial.BeliefModel):
    @nn.compact
    def log_beliefs(self, observation, training):
        return nn.log_softmax(normalized_water(observation, training), axis=(1, 2))[None]


@pytest.mark.parametrize(
    ("model", "learner"),
    [
        (Normed, spatial.SupervisedLearner()),
        (
            Normed,
            spatial.RewardLearner(warmup_episodes=2, episodes_per_epoch=2, updates_per_epoch=1),
        ),
        (Normed, GoalSoftmax(updates_per_epoch=1)),
        (NormedBelief, spatial.GoalLearner()),
        (NormedBelief, spatial.BeliefLearner(episodes_per_epoch=2)),
    ],
    ids=["supervised", "reward", "softmax", "goals", "belief"],
)
def test_each_update_and_nothing_else_moves_the_running_statistics(model, learner):
    tasks = [task(["..", ".~"])]  # A quarter is water, so the variance is 3/16.
    vocabulary = spatial.Vocabulary.from_tasks(tasks)
    model, data = model(vocabulary.token_count), spatial.encode_tasks(tasks, vocabulary)
    state = jax.jit(learner.init, static_argnums=0)(model, KEY, data)
    state, _ = spatial.train_epochs(learner, model, KEY, state, data, 2)
    expected = {"mean": np.array([0.75 / 4]), "var": np.array([0.25 + 0.75 * 3 / 16])}
    chex.assert_trees_all_close(state.network.collections, {"batch_stats": {"norm": expected}})
    assert state.network.params["norm"]["scale"] != 1


@pytest.fixture(scope="module")
def fields(task_files):
    own = {"model.name": f"{__name__}:Normed", "model.dropout": 0.2, "train.batch_size": 8}
    own |= {"train.epochs": 2, "train.learning_rate": 0.1, "log.every": 1, "checkpoint.every": 1}
    return own | {f"data.{name}": path for name, path in task_files.items()}


@pytest.fixture(scope="module")
def run(tmp_path_factory, fields):
    train(load_config("puddle_supervised", fields), folder := tmp_path_factory.mktemp("normed"))
    return folder


def expected_values(run, water):
    weights = load_run(run).weights
    params, stats = weights["params"]["norm"], weights["batch_stats"]["norm"]
    assert 0.05 < stats["mean"] < 0.5
    return params["scale"] * (water - stats["mean"]) / np.sqrt(stats["var"] + 1e-5) + params["bias"]


@pytest.mark.slow
class TestRun:
    def test_resumed_equals_uninterrupted(self, run, fields, tmp_path):
        for epochs in (1, 2):
            train(load_config("puddle_supervised", fields | {"train.epochs": epochs}), tmp_path)
        chex.assert_trees_all_equal(load_run(tmp_path).state, load_run(run).state)

    def test_a_stacked_trial_equals_its_run_alone(self, run, fields, tmp_path):
        sweep("puddle_supervised", tmp_path, {"seed": [1, 0]}, fields)
        other, same = (load_run(tmp_path / f"trial-00{i}").weights for i in range(2))
        chex.assert_trees_all_close(same, load_run(run).weights, atol=1e-5)
        assert other["batch_stats"]["norm"]["mean"] != same["batch_stats"]["norm"]["mean"]

    def test_it_predicts_with_its_running_statistics(self, groundlab, run, generated):
        (prediction,) = load_run(run).model.predict(generated[:1])
        np.testing.assert_allclose(
            prediction.values, expected_values(run, generated[0].water), 1e-5
        )
        shown = json.loads(groundlab("inspect", run, "--json").out)
        assert "batch_stats/norm/mean" in shown["parameters"]

    def test_another_run_starts_from_them(self, run, fields):
        experiment = build_experiment(load_config("puddle_supervised", fields | {"init.run": run}))
        chex.assert_trees_all_equal(experiment.weights(experiment.init()), load_run(run).weights)

    def test_its_export_predicts_with_them(self, run, generated, tmp_path, monkeypatch):
        for name in ("flatbuffers", "safetensors"):
            pytest.importorskip(name, reason="needs the export extra")
        from experiments.systems.spatial.standalone.predict import Predictor  # noqa: PLC0415

        monkeypatch.setattr(exporting, "_SIZES", ((0, 32),))
        (record,) = Predictor(export(run, tmp_path))([generated[0].to_record()])
        np.testing.assert_allclose(record["values"], expected_values(run, generated[0].water), 1e-5)
