"""A run that fails says why, and keeps the state in which it did."""

import json
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import spatial
from experiments import load_config, load_run, sweep, train
from experiments.runs.folder import Run
from spatial.learning.gradient import LearnerState, TrainState


class Root(nn.Module):
    @nn.compact
    def __call__(self, x):
        return jnp.sqrt(nn.Dense(4)(x) - 100)


class Layers(spatial.Model):
    """Its layer `middle` has the `fault`."""

    fault: str = "none"

    @nn.compact
    def __call__(self, observation):
        init = nn.initializers.constant(math.nan if self.fault == "weights" else 0.1)
        middle = (
            Root(name="middle")
            if self.fault == "root"
            else nn.Dense(4, bias_init=init, name="middle")
        )
        cells = nn.Dense(4, name="first")(observation.object_planes.transpose(0, 2, 3, 1) * 1.0)
        return nn.Dense(1, name="last")(middle(cells))[..., 0]


@pytest.fixture
def fields(task_files):
    own = {"model.name": f"{__name__}:Layers", "train.epochs": 6, "log.every": 1}
    return own | {"data.train": task_files["train"], "checkpoint.every": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "blamed"),
    [
        ({"train.learning_rate": 30}, "train.learning_rate"),
        ({"train.weight_decay": 1000}, "train.weight_decay"),
        ({"model.fault": "weights"}, "middle"),
        ({"model.fault": "root"}, "middle"),
    ],
)
def test_inspect_opens_with_the_cause(groundlab, fields, tmp_path, changes, blamed):
    words = ("train", "--config=puddle_supervised", "--workdir", tmp_path)
    assert blamed in groundlab(*words, config=fields | changes, status=1).err
    assert (
        json.loads(groundlab("status", tmp_path, "--json").out)["trials"][0]["state"] == "diverged"
    )
    opening = groundlab("inspect", tmp_path).out.partition("\nrun ")[0]
    failure = json.loads(groundlab("inspect", tmp_path, "--json").out)["failure"]
    assert (failure["blamed"], blamed in opening) == (blamed, True)
    assert failure["history"][-1]["step"] == failure["step"] == load_run(tmp_path, "failed").step
    if blamed == "middle":
        assert {name.partition("/")[0] for name in failure["arrays"]} == {"middle"}
        assert failure["non_finite"] == ["middle/bias"] * (changes["model.fault"] == "weights")


@pytest.mark.slow
def test_a_trial_keeps_its_failing_state_and_no_resume_uses_it(groundlab, fields, tmp_path):
    sweep("puddle_supervised", tmp_path, {"train.weight_decay": [0.0, 1000.0]}, fields)
    failed = load_run(folder := tmp_path / "trial-001", "failed")
    steps = Run(folder).checkpoints.steps()
    assert (steps[-1], failed.state["epoch"]) == (failed.step - 1, failed.step)
    words = ("train", "--config", folder / "config.json", "--workdir", folder)
    assert f"from step {steps[-1]}" in groundlab(*words, status=1).err
    assert (
        "no failing state"
        in groundlab("eval", tmp_path / "trial-000", "--step=failed", status=2).err
    )


def test_a_users_own_file_by_the_records_name_is_left_alone(groundlab, fields, tmp_path):
    (tmp_path / "failure.json").write_text("mine")
    words = ("train", "--config=puddle_supervised", "--workdir", tmp_path)
    assert "holds failure.json" in groundlab(*words, config=fields, status=2).err
    assert (tmp_path / "failure.json").read_text() == "mine"


@struct.dataclass
class Linear(spatial.GradientLearner):
    """Its loss has the gradients 3 and 4 in `a`, and 12 in `b`."""

    def train_epoch(self, model, key, state, data):
        def loss_of(params, _):
            return params["a"] @ jnp.array([3.0, 4.0]) + 12 * params["b"]["c"]

        network, loss = self.descend(state.network, jax.value_and_grad(loss_of), jnp.zeros(2))
        return LearnerState(state.epoch + 1, network), {"loss": loss}


def test_any_gradient_learner_logs_its_norms_by_module():
    learner, params = Linear(learning_rate=0.5), {"a": jnp.zeros(2), "b": {"c": jnp.zeros(())}}
    copy = jax.tree.map(jnp.copy, params)
    network = TrainState(params, copy, learner._optimizer().init(params), jnp.int32(0))
    state, metrics = spatial.train_epochs(
        learner, None, jax.random.key(0), LearnerState(jnp.int32(0), network), None, 1
    )
    # Adam moves each weight by the rate, twice.
    by_module = {"grad_norm": (5, 12), "update_norm": (0.5**0.5, 0.5), "param_norm": (2**0.5, 1)}
    for name, (a, b) in by_module.items():
        found = [metrics[key] for key in (name, f"{name}.a", f"{name}.b")]
        np.testing.assert_allclose(found, [math.hypot(a, b), a, b], rtol=1e-4)
    assert state.network.squares is None


@pytest.mark.slow
def test_a_diff_and_a_comparison_list_what_flipped_between_two_steps(groundlab, fields, tmp_path):
    fields |= {"data.validation": fields["data.train"], "train.learning_rate": 0.05}
    fields |= {"checkpoint.keep": 6}
    train(load_config("puddle_supervised", fields), finished := tmp_path / "run")
    distances = {}
    for step in (1, 6):
        groundlab("eval", finished, f"--step={step}", "--per-example", tmp_path / str(step))
        records = map(json.loads, (tmp_path / str(step)).read_text().splitlines())
        distances[step] = {each["id"]: each["distance"] for each in records}
    better = {name for name, before in distances[1].items() if distances[6][name] < before}
    worse = {name for name, before in distances[1].items() if distances[6][name] > before}
    assert better | worse

    diff = json.loads(groundlab("inspect", finished, "--diff=1", "--json").out)["diff"]
    both = json.loads(groundlab("compare", finished, "--step=1,6", "--flips=99", "--json").out)
    for flips in (diff["flips"], both["comparisons"][0]["flips"]):
        found = [{each["id"] for each in flips[way]["examples"]} for way in ("better", "worse")]
        assert found == [better, worse]
    assert [each["runs"][0]["step"] for each in both["settings"]] == [1, 6]
