import json
import re
from pathlib import Path

import pytest

from experiments import UsageError, load_config, load_run, train
from experiments.config import builtin_configs, differences
from experiments.registry import flatten
from tests.builders import blocks_files, write_files


def test_overrides_are_read_as_their_fields_types():
    given = {
        "train.epochs": "1e3",
        "train.learning_rate": "1",
        "data.hold_out": "false",
        "data.train": "123",
        "model.channels": "4,8",
    }
    fields = flatten(load_config("puddle_rl", given))
    assert [repr(fields[name]) for name in given] == ["1000", "1.0", "False", "'123'", "(4, 8)"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("train.learning_rat", "1", "Did you mean train.learning_rate?"),
        ("epochs", "1", "Did you mean train.epochs?"),
        ("model.xyz", "1", "Choose from: model.name, model.cells"),
        ("train", "1", "Choose from: train.method"),
        ("train.epochs", "1.5", "a whole number"),
        ("train.epochs", "True", "a whole number"),
        ("train.learning_rate", "nan", "a number"),
        ("data.hold_out", "maybe", "true or false"),
        ("model.channels", "(a,b)", "a tuple"),
        ("log.every", "0", "from 1"),
        ("system", "other", "one of: spatial"),
        ("model.name", "other", "one of: value_map, no_gradient"),
    ],
)
def test_a_bad_override_gives_the_cause_and_the_remedy(name, value, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_config("puddle_rl", {name: value})


def test_a_learner_has_only_its_own_fields():
    with pytest.raises(UsageError, match=r"no field train\.discount"):
        load_config("puddle_supervised", {"train.discount": 0.5})


def test_a_users_file_can_extend_a_built_in_config(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from experiments import load_config\n"
        "def get_config():\n"
        "    config = load_config('puddle_rl')\n"
        "    config.seed = 5\n"
        "    return config\n"
    )
    mine = load_config(tmp_path / "mine.py")
    assert differences(load_config("puddle_rl"), mine) == {"seed": (0, 5)}


def test_a_saved_config_loads_back_and_a_missing_field_takes_its_default(tmp_path):
    saved = load_config("puddle_rl").to_dict()
    del saved["model"]["kernel_size"]
    (tmp_path / "config.json").write_text(json.dumps(saved))
    assert differences(load_config(tmp_path / "config.json"), load_config("puddle_rl")) == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def get_config():\n    return oops", "mine.py, line 2: NameError"),
        ("def get_config(:", "line 1"),
        ("x = 1", "get_config() returns a ConfigDict"),
        ("def get_config(): pass", "gives a NoneType"),
        ("def get_config(): return {'system': 'spatial', 'sede': 1}", "no field sede"),
    ],
)
def test_a_broken_config_file_is_explained(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(UsageError, match=re.escape(message)):
        load_config(tmp_path / "mine.py")


@pytest.mark.parametrize("text", ["cook,dish", "('cook', 'dish')", "[cook, dish]"])
def test_a_tuple_of_words_needs_no_quotes(text):
    config = load_config("align_multires", {"names.attributes": text})
    assert config.names.attributes == ("cook", "dish")


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        *((name, {}) for name in builtin_configs()),
        *(("puddle_rl", {"model.name": name}) for name in ("cnn_lstm", "uvfa_text")),
        ("align_multires", {"model.name": "liang"}),
    ],
)
def test_the_docs_name_every_field(name, overrides):
    docs = "".join(p.read_text("utf-8") for p in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    assert [
        field for field in flatten(load_config(name, overrides)) if f"`{field}`" not in docs
    ] == []


def test_a_data_sets_default_for_one_method_leaves_the_others_alone():
    def iterations(method):
        fields = {"data.name": "premier_league", "model.name": method}
        return load_config("align_joint", fields).model.iterations

    assert (iterations("liang"), iterations("joint")) == (3, 14)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["blocks_planner", "blocks_rl"])
def test_a_config_trains_on_its_data_set_at_toy_size(name, tmp_path, monkeypatch):
    """A synthetic miniature takes a published data set's place. Other tests train the rest."""
    monkeypatch.setenv("GROUNDLAB_DATA", str(tmp_path))
    write_files(tmp_path / "blocks", blocks_files())
    toy = {"train.epochs": 3, "train.warmup_episodes": 8, "train.episodes_per_epoch": 8}
    toy |= {"train.updates_per_epoch": 4, "train.replay_size": 20, "train.batch_size": 4}
    toy |= {"model.members": 1, "model.mentions": 1, "model.depth": 1, "model.channels": (3,)}
    fields = flatten(load_config(name))
    config = load_config(name, {k: v for k, v in toy.items() if k in fields} | {"log.every": 1})
    train(config, tmp_path / "run")
    history = load_run(tmp_path / "run").history
    falling = [row["train.loss" if "planner" in name else "validation.mse"] for row in history]
    assert falling[-1] < falling[0]
