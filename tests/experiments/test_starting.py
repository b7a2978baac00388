"""`init.run` loads the weights that fit, lists the others, and misreads none."""

import dataclasses
import json
import logging

import chex
import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from experiments import load_config, train
from experiments.errors import UsageError
from experiments.runs.folder import Run
from experiments.runs.training import build_experiment
from experiments.systems import SYSTEM
from experiments.systems.base import Trained
from experiments.systems.starting import known_vocabulary
from spatial import Move, Vocabulary, format_tasks
from tests.builders import task

SMALL = {"model.features": 4, "model.rounds": 1, "model.members": 1, "data.mirror": False}


def first_weights(experiment):
    return flatten_dict(jax.device_get(experiment.weights(experiment.init())), sep="/")


@pytest.mark.slow
def test_another_width_loads_the_other_layers_and_lists_its_own(toy, finished, caplog):
    fields = toy["puddle_supervised"] | {"model.channels": (4,), "init.run": finished}
    new = first_weights(build_experiment(load_config("puddle_supervised", fields)))
    old = flatten_dict(Run(finished).load().weights, sep="/")
    fresh = {"conv0/kernel", "conv0/bias", "value/kernel"}
    assert {path for path in old if not np.array_equal(old[path], new[path])} == fresh
    assert not new["conv0/bias"].any()  # Nor is the narrower layer laid into the wider.

    (record,) = (each for each in caplog.records if each.levelno == logging.WARNING)
    summary, settings, *lists = record.message.splitlines()
    assert f"Loaded {len(old) - 3} of {len(old)}" in summary
    assert "model.channels=(3,)" in settings
    for line, arrays in zip(lists, (new, old), strict=True):
        assert {path for path in old if f" {path} {list(arrays[path].shape)}" in line} == fresh


def test_a_model_that_nothing_fits_is_refused_before_anything_is_written(toy, finished, tmp_path):
    fields = {"data.train": toy["puddle_rl"]["data.train"], "init.run": finished}
    with pytest.raises(UsageError, match=r"No parameter of init\.run.*model\.name=value_map"):
        train(load_config("puddle_supervised", fields | {"model.name": "uvfa_pos"}), tmp_path / "a")
    assert not (tmp_path / "a").exists()


def open_planner(path, names):
    objects = tuple((name, 0, column) for column, name in enumerate(names))
    path.write_text(format_tasks([task(instruction=" ".join(names), objects=objects)]))
    fields = {"data.train": path, "data.synthetic": 0, "text.encoder": "learned", "model.depth": 1}
    return "puddle_open", fields


def mover(path, names):
    blocks = tuple((name, 0.2 * place, 0.1, 0.0) for place, name in enumerate(names))
    move = Move(0, " ".join(names), blocks, 0, (0.0, 0.1, 0.3))
    path.write_text(json.dumps(dataclasses.asdict(move)))
    return "blocks_open", {"data.train": path}


@pytest.mark.slow
@pytest.mark.parametrize(("write", "other_kinds"), [(open_planner, 2), (mover, 1)])
def test_under_another_dropout_and_vocabulary_each_word_and_kind_keeps_its_weights(
    tmp_path, write, other_kinds
):
    def build(names, dropout, start=None):
        name, fields = write(tmp_path / names[0], names)
        config = load_config(name, fields | SMALL | {"model.dropout": dropout})
        return SYSTEM.find(config.system)(config, start)

    first, rng = build(["star", "tree"], 0.1), np.random.default_rng(0)
    shapes = first.weights(first.abstract_state())
    weights = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(x.dtype), shapes)
    second = build(["anvil", "tree"], 0.4, Trained(first.config, first.assets, {}, 1, weights))
    assert second.assets["vocabulary"]["objects"] == ("star", "tree", "anvil")
    assert second.assets["vocabulary"]["words"] == ("star", "tree", "anvil")

    old, new = flatten_dict(weights, sep="/"), first_weights(second)
    words, kinds = (f"parsers/SlotReader_0/{name}" for name in ("words", "kinds"))
    assert new[kinds].shape == (1, 5, 3 + other_kinds)
    assert not new[kinds][..., 2].any()
    new[words], new[kinds] = new[words][:, :-1], np.delete(new[kinds][:, :-1], 2, axis=-1)
    chex.assert_trees_all_equal(new, old)


def test_vectors_of_another_encoder_are_refused():
    def config(*anchors):
        return load_config("puddle_open", {"text.encoder": "minilm", "text.anchors": anchors})

    assets = {"vocabulary": dataclasses.asdict(Vocabulary(words=("up",)))}
    start = Trained(config("left", "right"), assets, {}, 1, {})
    assert known_vocabulary(start, config("left", "right")).words == ("up",)
    with pytest.raises(UsageError, match=r"text\.anchors=.*misread"):
        known_vocabulary(start, config("right", "left"))


def test_an_aligner_lists_the_stages_that_it_takes(own, fitted, caplog):
    fields = own | {"init.run": fitted, "model.split_cost": 9}
    with caplog.at_level(logging.INFO, "experiments"):
        build_experiment(load_config("align_multires", fields)).init()
    assert "prior, affinity. To be fitted here: splitpoints." in caplog.text
