"""A researcher's own components, in a copy of docs/examples outside the checkout."""

import ast
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import chex
import numpy as np
import pytest

import alignment
import experiments
import spatial
from experiments import UsageError, imports, load_config, load_run, registry
from experiments.runs.training import build_experiment

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture(autouse=True)
def forget(monkeypatch, tmp_path_factory):
    """Returns what makes this process as ignorant of users' modules as a new one."""
    root = str(tmp_path_factory.getbasetemp())

    def forget():
        monkeypatch.setattr(imports._FINDER, "beside_configs", [])
        registry._SOURCES.clear()
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(root):
                del sys.modules[name]

    forget()
    yield forget
    forget()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "lab"))
    return tmp_path / "lab"


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """A run of the example config, by the installed command, from another folder than its own."""
    root = tmp_path_factory.mktemp("film")
    for name in ("configs", "experiments"):
        (root / name).mkdir()
        (root / name / "__init__.py").write_text("raise RuntimeError")
    config = shutil.copytree(EXAMPLES, root / "lab") / "config.py"
    command = [Path(sys.executable).with_name("groundlab"), "train", "--config", config]
    subprocess.run([*command, "--workdir=run"], cwd=root, check=True)
    return root / "run"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_is_short_and_uses_public_names(path):
    packages = {each.__name__: each.__all__ for each in (alignment, experiments, spatial)}
    assert len(path.read_text().splitlines()) <= 40
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.module.partition(".")[0] not in packages
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in packages:
            assert node.attr in packages[node.value.id]


@pytest.mark.slow
class TestSpatial:
    def test_it_is_scored_and_predicts(self, groundlab, lab, film):
        assert json.loads(groundlab("eval", film, "--split=test", "--json").out)["accuracy"] > 0.9
        task = {"terrain": ["...."] * 4, "objects": [["well", 1, 1], ["gate", 2, 2]]}
        Path("t").write_text(json.dumps(task | {"instruction": "east of the gate"}))
        assert json.loads(groundlab("predict", film, "--input=t").out)["goal"] == [2, 3]

    def test_it_is_inspected_and_reported(self, groundlab, lab, film):
        shown = json.loads(groundlab("inspect", film, "--json").out)
        assert [len(shown["learned"][name]) for name in ("activity", "values")] == [7, 7]
        assert shown["parameters"]["lstm/input/kernel"]["shape"] == [16 + 32, 4 * 16]
        groundlab("report", film, "--output=page.html")
        assert all(text in Path("page.html").read_text() for text in ("activity", "Worst pred"))

    def test_it_resumes_and_says_when_the_source_has_changed(self, groundlab, lab, film, forget):
        words = ("train", "--config=config.py", "--workdir=run")
        assert "changed" not in groundlab(*words, config={"train.epochs": 4}).err
        Path("film.py").write_text(Path("film.py").read_text() + "# A remark.\n")
        forget()
        assert groundlab(*words).err.count("has changed") == 1
        chex.assert_trees_all_equal(load_run("run").weights, load_run(film).weights)
        first, second = (launch["components"] for launch in load_run("run").launches)
        assert [name for name in first if first[name] != second[name]] == ["film:Film"]

    def test_its_sweep_is_one_program_and_matches_a_run_alone(self, groundlab, lab, film):
        words = ("sweep", "--config=config.py", "--workdir=sweep", "--json")
        assert [job["width"] for job in json.loads(groundlab(*words, "--dry-run").out)["jobs"]] == [
            4
        ]
        groundlab(*words, config={"train.epochs": 2})
        losses = [load_run(f"sweep/trial-00{i}").history[0]["train.loss"] for i in range(4)]
        assert len(set(losses)) == 4
        assert losses[1] == pytest.approx(load_run(film).history[0]["train.loss"], rel=0.02)

    def test_without_its_modules_a_run_is_still_inspected(self, groundlab, film):
        shown = groundlab("inspect", film, "--json", "--diff=8")
        assert "The module compass was not found" in shown.err
        description = json.loads(shown.out)
        assert description["config"]["model"]["features"] == 16
        assert description["validation"]["accuracy"] > 0.9
        assert "Conv_0/kernel" in description["parameters"]
        assert "Conv_0/kernel" in groundlab("inspect", film).out
        for words in (["eval"], ["predict", "--instruction=north"], ["report"]):
            assert "module compass" in groundlab(*words, film, status=2).err

    @pytest.mark.parametrize("on_path", [False, True])
    def test_no_code_is_imported_from_a_run(self, groundlab, film, tmp_path, monkeypatch, on_path):
        monkeypatch.chdir(run := shutil.copytree(film, tmp_path / "run"))
        (run / "compass.py").write_text("open('ran', 'w')")
        if on_path:
            monkeypatch.syspath_prepend(run)
        groundlab("eval", ".", status=2)
        groundlab("train", "--config=config.json", "--workdir=.", status=2)
        assert not (run / "ran").exists()

    def test_an_env_decides_the_true_values(self, groundlab, lab, film):
        fields = {"env.name": "windy:Windy", "env.wind": 1, "train.epochs": 1}
        groundlab(
            "train",
            "--config=config.py",
            "--workdir=run",
            config=fields | {"train.method": "supervised"},
        )
        world = spatial.make_world(
            np.zeros((1, 3)), np.array([0, 1]), env=load_run("run").model.model.env
        )
        assert spatial.value_iteration(world)[0].tolist() == pytest.approx([2.7, 3, 0])
        true_values = load_run("run").state["true_values"]
        assert np.mean(true_values == 0) > 0.8  # Only cells due west of the goal get there.

    def test_the_planner_reads_word_vectors_too(self, lab):
        fields = {"data.name": "compass:Compass", "text.encoder": "trigrams:Trigrams"}
        params = build_experiment(load_config("puddle_planner", fields)).abstract_state().network
        assert params.params["readers"]["gru"]["forward"]["kernel"].shape[1] == 48 + 2 + 32


@pytest.mark.slow
def test_a_plain_optax_loop_trains_a_planner_that_an_agent_scores(lab, monkeypatch):
    monkeypatch.syspath_prepend(lab)
    scores = runpy.run_path("loop.py")["scores"]
    right = scores["accuracy"] == 1
    assert right.mean() > 0.95
    # No learner has fitted its rewards, and yet it plans the true values for a right goal.
    np.testing.assert_allclose(scores["mse"][right], 0, atol=1e-6)
    np.testing.assert_allclose(scores["policy_quality"][right], 1, atol=1e-3)


def test_an_aligner_goes_through_every_command(groundlab, lab, files):
    mine = {"model.name": "lag:UsualLag", "data.games": 2, "data.minutes": 10}
    words = ("--config=align_joint", "--workdir=s", "--grid=model.tolerance=0.01,5", "--json")
    ranking = json.loads(groundlab("sweep", *words, config=mine).out)["ranking"]
    assert ranking[0]["setting"] == {"model.tolerance": 5}
    run = "s/trial-001"
    assert json.loads(groundlab("eval", run, "--split=test", "--json").out)["utterance"]["f1"] > 0.5
    assert 0 < json.loads(groundlab("inspect", run, "--json").out)["learned"]["usual_lag"] < 4
    assert "usual_lag" in Path(groundlab("report", "s").out.strip()).read_text()
    own = [f"--{name}={path}" for name, path in files.items()]
    assert json.loads(groundlab("align", *own, "--run", run, "--json").out)["utterance"]["f1"] > 0.5
    refusal = groundlab("align", *own, "--run", run, "--html=p", "--trellis", status=2).err
    assert "has no trellis" in refusal


def test_a_corpus_of_ones_own_has_fields_and_splits(groundlab, lab):
    Path("mine.py").write_text(
        "import dataclasses, alignment\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Short:\n"
        "    length: float = 5\n"
        "    validation = ('2',)\n"
        "    def load_corpus(self): return alignment.simulate(0, 2, self.length)\n"
    )
    fields = {"data.name": "mine:Short", "data.length": 2.5, "model.name": "nearest"}
    groundlab("train", "--config=align_joint", "--workdir=run", config=fields)
    said = [each for each in alignment.simulate(0, 2, 2.5)[0].utterances if each.game == "2"]
    assert json.loads(groundlab("eval", "run", "--json").out)["count"] == len(said)


def test_a_system_goes_through_every_command(groundlab, lab, forget, monkeypatch):
    Path("line.json").write_text('{"system": "line:Line", "log": {"every": 5}}')
    words = ("train", "--config=line.json", "--workdir=run")
    groundlab(*words, config={"train.epochs": 5})
    assert "from step 5" in groundlab(*words).err
    assert json.loads(groundlab("eval", "run", "--json").out)["mse"] < 1e-4
    Path("x").write_text('{"x": 2}')
    assert json.loads(groundlab("predict", "run", "--input=x").out)["y"] == pytest.approx(6, 0.01)
    grid = ("--grid=train.learning_rate=0.01,0.5", "--workdir=s", "--json")
    ranking = json.loads(groundlab("sweep", "--config=line.json", *grid).out)["ranking"]
    assert ranking[0]["setting"] == {"train.learning_rate": 0.5}
    assert "slope" in Path(groundlab("report", "s").out.strip()).read_text()
    forget()
    monkeypatch.chdir("..")
    assert "slope" in groundlab("inspect", "lab/run").out


_WRONG = """
import spatial
from flax import struct
def function(*args, **kwargs): open("called", "w")
class Other:
    def __init__(self, *args, **kwargs): open("called", "w")
class Silent(spatial.Model): pass
class Plain(spatial.SupervisedLearner): pass
@struct.dataclass
class Long(spatial.SupervisedLearner):
    epochs: int = 3
class Outside:
    def load_tasks(self): return {"train": [spatial.Task("a", ("..",), (), "go", (5, 5))]}
class Dev:
    def load_tasks(self): return {"dev": []}
"""


@pytest.mark.parametrize(
    ("field", "name", "cause"),
    [
        ("model.name", "wrong:function", "is not a class"),
        ("model.name", "wrong:Other", "does not subclass Model"),
        ("model.name", "wrong:Silent", "lacks __call__"),
        ("model.name", "wrong:Absent", "has no Absent"),
        ("model.name", "os:system", "a part of Python"),
        ("model.name", "pytest.__main__:X", "a program"),
        ("model.name", "absent:Film", "The module absent was not found"),
        ("model.name", "broken:Film", "broken.py, line 2: ZeroDivisionError"),
        ("model.name", "film", "or name your own as module:Name"),
        ("train.method", "wrong:Other", "lacks init, train_epoch, validate"),
        ("train.method", "wrong:Plain", "must be a flax.struct.dataclass"),
        ("train.method", "wrong:Long", "train.epochs has a meaning already"),
        ("text.encoder", "film:Film", "lacks encode_words"),
        ("data.name", "wrong:Other", "lacks load_tasks"),
        ("data.name", "wrong:Outside", "task 'a': the goal is at [5, 5], outside"),
        ("data.name", "wrong:Dev", "'dev'. Choose one of: train, validation, test"),
        ("system", "wrong:Other", "does not subclass System"),
    ],
)
def test_a_wrong_component_is_explained_and_never_called(groundlab, lab, field, name, cause):
    Path("wrong.py").write_text(_WRONG)
    Path("broken.py").write_text("\n1 / 0")
    words = ("train", "--config=puddle_supervised", "--workdir=run")
    assert cause in groundlab(*words, config={field: name}, status=2).err
    assert not Path("called").exists()
    assert not Path("run").exists()


def test_installed_modules_come_first_and_then_those_beside_the_config(lab, monkeypatch):
    (lab / "sub").mkdir()
    (lab / "sub" / "c.json").write_text('{"system": "spatial"}')
    (lab / "sub" / "film.py").write_text(Path("film.py").read_text().replace("= 32", "= 5"))
    (lab / "sub" / "jellyfish.py").write_text("raise RuntimeError")
    monkeypatch.delitem(sys.modules, "jellyfish")
    assert load_config("sub/c.json", {"model.name": "film:Film"}).model.features == 5
    assert hasattr(imports.import_user_module("jellyfish"), "metaphone")


def test_a_replaced_component_takes_its_fields_along(lab):
    config = load_config("puddle_rl", {"train.method": "softmax:GoalSoftmax"})
    assert ("loss" in config.train, config.train.updates_per_epoch) == (False, 125)
    with pytest.raises(UsageError, match=r"no field train\.loss"):
        load_config("puddle_rl", {"train.method": "softmax:GoalSoftmax", "train.loss": "huber"})
    with pytest.raises(UsageError, match=r"No trial's config has the field model\.kernel_size"):
        experiments.sweep("puddle_rl", "s", {"model.name": ["film:Film"]}, {"model.kernel_size": 5})


def test_a_subclass_inherits_a_data_sets_defaults_unless_it_has_its_own(lab):
    Path("mine.py").write_text(
        "import dataclasses, alignment\n"
        "class Same(alignment.Prior): pass\n"
        "@dataclasses.dataclass(frozen=True)\n"
        "class Own(alignment.Prior):\n"
        "    threshold: float = 0.4\n"
        "    betas: tuple = (0.5, 1)\n"
    )
    same, own = (
        load_config("align_joint", {"data.name": "robocup"} | fields).model
        for fields in (
            {"model.name": "mine:Same"},
            {"model.name": "mine:Own", "model.betas": "1,.2"},
        )
    )
    assert (same.threshold, own.threshold, own.betas) == (0.6, 0.4, (1.0, 0.2))
