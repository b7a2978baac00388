import dataclasses
import json
import re

import chex
import filelock
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import spatial
from experiments import load_config, load_run, train
from experiments.runs.backlog import Snapshot
from experiments.runs.checkpoints import Checkpoints, describe_step
from experiments.runs.folder import Run
from experiments.systems.spatial.system import SpatialSystem
from spatial import GridWorld, format_tasks
from tests.builders import snapshot, task

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="promised on CPU only")


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def last_state(folder):
    run = Run(folder)
    return run.checkpoints.state(6, like=SpatialSystem(run.config).abstract_state())


@on_cpu
@pytest.mark.parametrize("name", ["puddle_rl", "puddle_supervised"])
@pytest.mark.slow
def test_a_resumed_run_equals_an_uninterrupted_one_bit_for_bit(tmp_path, monkeypatch, toy, name):
    config, whole, resumed = load_config(name, toy[name]), tmp_path / "a", tmp_path / "b"
    train(config, whole)

    advance = SpatialSystem.advance

    def interrupt(self, state, steps):
        if state.epoch == 5:
            raise KeyboardInterrupt
        return advance(self, state, steps)

    with monkeypatch.context() as patch:
        patch.setattr(SpatialSystem, "advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(config, resumed)
    assert (Run(resumed).checkpoints.steps()[-1], len(logged(resumed))) == (3, 5)
    with (resumed / "metrics.jsonl").open("a") as log:
        log.write('{"step": 6, "tra')
    train(config, resumed)

    chex.assert_trees_all_equal(last_state(resumed), last_state(whole), strict=True)
    assert logged(resumed) == logged(whole)
    launches = json.loads((resumed / "run.json").read_text())["launches"]
    assert [launch["step"] for launch in launches] == [0, 3]


@on_cpu
def test_neither_chunking_nor_extending_a_run_changes_it(tmp_path, toy, finished):
    overrides = toy["puddle_rl"] | {"log.every": 100, "checkpoint.every": 100}
    train(load_config("puddle_rl", overrides | {"train.epochs": 1}), tmp_path)
    train(load_config("puddle_rl", overrides), tmp_path)
    chex.assert_trees_all_equal(last_state(tmp_path), last_state(finished), strict=True)
    assert Run(tmp_path).config.train.epochs == 6


def test_another_seed_gives_other_weights(tmp_path, toy, finished):
    train(load_config("puddle_rl", toy["puddle_rl"] | {"seed": 1}), tmp_path)
    assert not np.allclose(*(load_run(run).model.params["cells"] for run in (tmp_path, finished)))


def test_a_run_folder_explains_itself(finished):
    manifest = json.loads((finished / "run.json").read_text())
    assert manifest["format_version"] == 2
    assert manifest["launches"][0]["packages"]["jax"] == jax.__version__
    assert "star" in json.loads((finished / "vocabulary.json").read_text())["words"]
    assert [record["step"] for record in logged(finished)] == [1, 2, 3, 4, 5, 6]
    (events,) = (finished / "tensorboard").iterdir()
    assert events.read_bytes().count(b"train/return") == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed: 0 in the run, 1 now"),
        ({"train.epochs": 5}, "train.epochs: 6 in the run, 5 now"),
        ({"train.epochs": 9, "train.loss": "huber"}, "train.loss: 'squared' in the run"),
        ({"train.epohcs": 9}, "Did you mean train.epochs?"),
        ({"train.optimizer": "sgd"}, "train.optimizer is 'sgd'. Choose one of: adam, rmsprop"),
        ({"train.discount": 1}, "train.discount is 1.0"),
        ({"train.epochs": 0}, "train.epochs is 0"),
        ({"model.kernel_size": 2}, "model.kernel_size is 2"),
        ({"data.subset": "all"}, "data.subset is 'all'"),
        ({"data.test": __file__}, "test_training.py, line 1: not valid JSON"),
        ({"data.train": ""}, "groundlab data fetch puddleworld"),
    ],
)
def test_bad_input_leaves_an_existing_run_untouched(
    groundlab, monkeypatch, tmp_path, toy, finished, change, message
):
    monkeypatch.setenv("GROUNDLAB_DATA", str(tmp_path))
    before, config = snapshot(finished), toy["puddle_rl"] | change
    printed = groundlab(
        "train", "--config=puddle_rl", "--workdir", finished, config=config, status=2
    )
    assert message in printed.err
    assert snapshot(finished) == before


def test_bad_input_creates_no_folder(groundlab, tmp_path):
    printed = groundlab("train", "--config=nope", "--workdir", tmp_path / "new", status=2)
    assert "puddle_rl, puddle_supervised" in printed.err
    config = {"data.train": tmp_path / "absent.jsonl"}
    groundlab("train", "--config=puddle_rl", "--workdir", tmp_path / "new", config=config, status=2)
    assert list(tmp_path.iterdir()) == []


def test_a_finished_run_reports_its_result_and_changes_nothing(groundlab, finished):
    before = snapshot(finished)
    printed = groundlab(
        "train", "--config", finished / "config.json", "--workdir", finished, "--json"
    )
    assert json.loads(printed.out)["validation"]["mse"] == logged(finished)[-1]["validation.mse"]
    assert snapshot(finished) == before


def test_a_folder_with_someone_elses_files_is_refused(groundlab, tmp_path, finished):
    (tmp_path / "config.json").write_text("mine")
    printed = groundlab(
        "train", "--config", finished / "config.json", "--workdir", tmp_path, status=2
    )
    assert "holds config.json" in printed.err
    assert (tmp_path / "config.json").read_text() == "mine"


def test_a_second_writer_is_refused(groundlab, tmp_path, finished):
    with filelock.FileLock(tmp_path / ".lock"):
        words = ("train", "--config", finished / "config.json", "--workdir", tmp_path)
        assert "Another process" in groundlab(*words, status=2).err


@pytest.mark.slow
def test_own_tasks_may_mix_sizes_and_lack_objects_but_not_change(groundlab, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    tasks = [
        task(["..~"], "east", (0, 1), objects=()),
        task([".", "."], "south", (1, 0), objects=()),
    ]
    (tmp_path / "t.jsonl").write_text(format_tasks(tasks))
    words = ("train", "--config=puddle_supervised", "--workdir=run")
    config = {"data.train": "t.jsonl", "model.name": "no_gradient", "train.epochs": 300}
    config |= {"log.every": 300, "checkpoint.every": 300}
    groundlab(*words, config=config)
    assert [each.goal for each in load_run("run").model.predict(tasks)] == [(0, 1), (1, 0)]
    assert "no validation tasks" in groundlab("eval", "run", status=2).err
    assert "no validation data" in groundlab("eval", "run", "--step=best", status=2).err

    (tmp_path / "t.jsonl").write_text(format_tasks(tasks[:1]))
    assert "train data has changed" in groundlab(*words, config=config, status=2).err
    assert "train data has changed" in groundlab("eval", "run", "--split=train", status=2).err


def test_a_diverging_run_stops_and_saves_nothing_broken(groundlab, tmp_path, toy):
    config = toy["puddle_rl"] | {"train.learning_rate": 1e30}
    printed = groundlab(
        "train", "--config=puddle_rl", "--workdir", tmp_path, config=config, status=1
    )
    assert "NaN or infinite" in printed.err
    assert Run(tmp_path).checkpoints.steps() == []


def test_a_collapsed_run_stops_and_keeps_its_earlier_steps(groundlab, monkeypatch, tmp_path, toy):
    advance = SpatialSystem.advance

    def kill_a_layer(self, state, steps):
        state, metrics = advance(self, state, steps)
        if state.epoch == 4:
            layer = state.network.params["conv0"]
            layer.update(kernel=jnp.zeros_like(layer["kernel"]), bias=jnp.ones_like(layer["bias"]))
        return state, metrics

    monkeypatch.setattr(SpatialSystem, "advance", kill_a_layer)
    words = ("train", "--config=puddle_rl", "--workdir", tmp_path)
    printed = groundlab(*words, config=toy["puddle_rl"], status=1)
    assert "step 4: the model has collapsed" in printed.err
    assert Run(tmp_path).checkpoints.steps() == [3]


def test_pruning_keeps_the_latest_steps_and_the_best(tmp_path):
    checkpoints, lowest = Checkpoints(tmp_path), SpatialSystem.objective()
    for step, distance in enumerate([3.0, 1.0, 2.0, 4.0, 5.0], start=8):
        metadata = describe_step({"distance": distance})
        checkpoints.save(step, Snapshot.take(metadata, {"x": step}, {"w": step}))
        checkpoints.prune(keep=2, objective=lowest)
    assert (checkpoints.steps(), checkpoints.best(lowest)) == ([9, 11, 12], 9)
    assert checkpoints.weights(9) == {"w": 9}


@dataclasses.dataclass(frozen=True)
class Drifting(GridWorld):
    def step(self, key, world, cell, move):
        return super().step(key, world, cell, 0)


def test_an_env_whose_steps_planning_cannot_follow_is_refused(groundlab, toy, tmp_path):
    fields = toy["puddle_rl"] | {"env.name": f"{__name__}:Drifting"}
    words = ("train", "--config=puddle_rl", "--workdir", tmp_path / "run")
    assert "follow `transitions`" in groundlab(*words, config=fields, status=2).err


@dataclasses.dataclass(frozen=True)
class Leaky(GridWorld):
    def transitions(self, world):
        return 0.7 * np.eye(4, 5)[..., None, None] if self.slip else np.eye(4)


@pytest.mark.parametrize(("slip", "message"), [(0.0, "Return [4, 5, H, W]"), (0.1, "sum to 1")])
def test_transitions_that_are_no_distributions_are_refused(groundlab, toy, tmp_path, slip, message):
    fields = toy["puddle_rl"] | {"env.name": f"{__name__}:Leaky", "env.slip": slip}
    words = ("train", "--config=puddle_rl", "--workdir", tmp_path / "run")
    assert message in groundlab(*words, config=fields, status=2).err
    tasks = spatial.generate_tasks(seed=0, maps=1)
    with pytest.raises(spatial.InputError, match=re.escape(message)):
        spatial.encode_tasks(tasks, spatial.Vocabulary.from_tasks(tasks), env=Leaky(slip))
