"""`groundlab export`, and the predictor that it writes."""

import importlib.metadata
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util
from packaging.requirements import Requirement

import spatial
from experiments import load_run
from experiments.runs.folder import Run
from experiments.systems.spatial import analysis, exporting
from experiments.tools import export as runs_exporting
from experiments.tools.export import export
from spatial.text import minilm
from tests.builders import snapshot, task, write_files

load_file = pytest.importorskip("safetensors.numpy", reason="needs the export extra").load_file
pytest.importorskip("flatbuffers", reason="needs the export extra")

from experiments.systems.spatial.standalone.predict import Predictor  # noqa: E402

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
ASKED = task(["..~", ".#."], "above the star", (0, 0), objects=(("star", 1, 0),)).to_record()


class Counting(spatial.Model):
    """Its values are a cell's water, plus a count that a subclass may take over the padding."""

    def count(self, observation):
        return (observation.tokens > 0).sum(axis=1)

    @nn.compact
    def __call__(self, observation):
        vectors = observation.word_vectors
        total = self.count(observation) + (0 if vectors is None else vectors.sum(axis=(1, 2)))
        water = self.param("water", nn.initializers.ones, ()) * observation.water
        return (water + total[:, None, None]) * observation.mask


class CountingCells(Counting):
    def count(self, observation):
        return jnp.ones_like(observation.mask).sum(axis=(1, 2))


class CountingPlaces(Counting):
    def count(self, observation):
        return jnp.ones_like(observation.tokens).sum(axis=1)


class Small(Counting):
    def check(self, tasks):
        spatial.errors.require(max(tasks[0].shape) <= 5, "Too large.")


class Lengths:
    def encode_words(self, sentences):
        return [np.array([[len(word)] for word in words], float) for words in sentences]


class Places:
    def encode_words(self, sentences):
        return [np.arange(len(words), dtype=float)[:, None] for words in sentences]


@pytest.fixture
def export_as(monkeypatch, tmp_path):
    """Exports another model and encoder, with a stored run's vocabulary and 5x5 example."""

    def run(model, encoder=None):
        trained = Run(STORED / "value_map").load()._replace(weights={"water": np.float32(0.5)})
        vocabulary = spatial.Vocabulary.from_record(trained.assets["vocabulary"])
        agent = spatial.Agent(model(vocabulary.token_count), trained.weights, vocabulary, encoder)
        monkeypatch.setattr(Run, "load", lambda *_: trained)
        monkeypatch.setattr(analysis, "restore", lambda _: agent)
        monkeypatch.setattr(exporting, "_SIZES", ((0, 32), (8, 40)))
        return export(STORED / "value_map", tmp_path / "out")

    return run


def link_installed(requirements, folder):
    """Fills `folder` with links to what `pip install` would put there."""
    for wanted in map(Requirement, requirements):
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            package = importlib.metadata.distribution(wanted.name)
            assert package.version in wanted.specifier
            for name in {path.parts[0] for path in package.files} - {"..", "__pycache__"}:
                if not (folder / name).exists():
                    (folder / name).symlink_to(package.locate_file(name))
            link_installed(package.requires or (), folder)


@pytest.mark.slow
def test_with_only_its_requirements_it_gives_the_runs_answers(groundlab, monkeypatch, tmp_path):
    monkeypatch.setattr(exporting, "_SIZES", ((7, 32),))
    groundlab("export", STORED / "planner", "--output", tmp_path / "out")
    example = json.loads((STORED / "planner" / "example.json").read_text())
    record = example | {
        "terrain": ["..~..", ".#~..", ".....", "~~...", "....."],
        "objects": [each for each in example["objects"] if each[0] not in ("house", "spade")],
        "instruction": "Reach teh squaretwo ABOVE the heat, zebra, star and spades",
    }
    (tasks := tmp_path / "tasks").write_text(json.dumps(record))
    expected = json.loads(groundlab("predict", STORED / "planner", "--input", tasks).out)
    assert "teh -> the" in expected["changed_words"]
    assert "heat" in expected["unknown_words"]  # It is English, and so not a typo for "heart".
    assert "spade" in expected["absent_objects"]

    (packages := tmp_path / "packages").mkdir()
    link_installed((tmp_path / "out" / "requirements.txt").read_text().split(), packages)
    python = [sys.executable, "-S"]  # It has no site-packages.
    there = {"env": os.environ | {"PYTHONPATH": str(packages)}, "cwd": tmp_path}
    assert subprocess.run([*python, "-c", "import flax"], check=False, **there).returncode
    actual = json.loads(subprocess.check_output([*python, "out/predict.py", tasks], **there))

    bad = json.dumps(record) + "\n" + json.dumps(record | {"objects": [["zebra", 0, 0]]})
    command = [*python, "out/predict.py", "-"]
    refusal = subprocess.run(command, input=bad.encode(), capture_output=True, check=False, **there)
    assert (refusal.returncode, refusal.stdout) == (2, b"")
    assert refusal.stderr.startswith(b"predict.py: -, line 2: the training data has no object")

    np.testing.assert_allclose(actual.pop("values"), expected.pop("values"), atol=1e-5)
    assert actual.pop("top_goals") == [
        each | {"probability": pytest.approx(each["probability"], abs=1e-5)}
        for each in expected.pop("top_goals")
    ]
    assert actual == expected
    stored = (tmp_path / "out" / "predictor-7x7x32.jaxexport").read_bytes()
    assert jax.export.deserialize(bytearray(stored)).platforms == ("cpu", "cuda", "tpu")
    assert os.fsencode(Path(spatial.__file__).parent) not in stored


def test_tasks_of_any_size_and_number_keep_their_order(export_as):
    predict = Predictor(export_as(Counting))
    sizes = [(2, 3), (8, 1), (1, 40), (5, 2), (3, 1)]
    records = [
        {"terrain": ["." * side] * (side - 1) + ["." * (side - 1) + "~"], "objects": []}
        | {"instruction": "go " * words}
        for side, words in sizes
    ]
    for index, ((side, words), found) in enumerate(zip(sizes, predict(records), strict=True)):
        assert (found["id"], found["goal"]) == (index, [side - 1, side - 1])
        assert np.sum(found["values"]) == side * side * words + 0.5

    (refused,) = predict([ASKED | {"objects": []}])
    assert refused["goal"] is None
    assert "The map has no star" in refused["reason"]

    for change, message in [
        ({"terrain": ["." * 9] * 2}, "the map is 2x9 .* up to 8x8"),
        ({"instruction": "a " * 41}, "has 41 words.* up to 40"),
        ({"instruction": "?"}, "at least one word"),
        ({"terrain": ["..", "."]}, "equally long"),
        ({"terrain": ["##"], "objects": [], "goal": None}, "all walls"),
        ({"objects": [["zebra", 0, 0]]}, "no object 'zebra'"),
        ({"objects": [["star", -1, 0]]}, "count from 0"),
        ({"objects": None}, '"objects" is missing'),
    ]:
        with pytest.raises(spatial.InputError, match=f"task 1: .*{message}"):
            predict([ASKED, ASKED | change])


@pytest.mark.parametrize(("model", "limit"), [(Small, "up to"), (CountingCells, "exactly")])
def test_a_model_that_is_tied_to_a_map_size_refuses_others(export_as, model, limit):
    refused = ["." * 6] * 2 if model is Small else ASKED["terrain"]
    with pytest.raises(spatial.InputError, match=f"maps of {limit} 5x5, and up to 40 words"):
        Predictor(export_as(model))([ASKED | {"terrain": refused}])


def test_an_encoder_without_an_export_becomes_a_table_of_known_words(export_as):
    predict = Predictor(export_as(Counting, Lengths()))
    assert predict([ASKED])[0]["values"] == [[15, 15, 15.5], [15, 0, 15]]  # 3 words, 12 letters.
    with pytest.raises(spatial.InputError, match="none for 'zebra'"):
        predict([ASKED | {"instruction": "the zebra"}])


@pytest.mark.parametrize(
    ("model", "encoder", "cause"),
    [(CountingPlaces, None, "is padded"), (Counting, Places(), "in context")],
)
def test_no_predictor_is_written_that_would_answer_wrongly(
    export_as, caplog, model, encoder, cause
):
    folder = export_as(model, encoder)
    assert cause in caplog.text
    assert not (folder / "predict.py").exists()
    assert load_file(folder / "weights.safetensors") == {"water": 0.5}


@pytest.mark.slow
def test_the_exported_encoder_gives_the_same_vectors(tmp_path):
    encoder = minilm.MiniLM(anchors=("tree", "north", "three"))
    try:
        files = encoder.export()
    except spatial.InputError as error:
        pytest.skip(str(error))
    exported = runpy.run_path(write_files(tmp_path, files) / "encoder.py")["encode_words"]
    words = ["star", "northeasternmost", "r3_c7_r4_c8", "naïve", "東京x", "ᚠᚢ", "звезда", "x" * 101]
    np.testing.assert_allclose(exported([words]), encoder.encode_words([words]), atol=1e-4)


def test_an_encoders_requirements_join_the_predictors(export_as):
    class Needy(Lengths):
        def export(self):
            return {"encoder.py": b"", "requirements.txt": b"tokenizers\n"}

    lines = (export_as(Counting, Needy()) / "requirements.txt").read_text().split()
    assert (lines[0], lines[-1]) == (f"jax=={jax.__version__}", "tokenizers")


def test_an_aligner_gets_its_weights_and_is_told_of_no_predictor(groundlab, tmp_path):
    assert (
        "no standalone predictor" in groundlab("export", STORED / "joint", "--output", tmp_path).err
    )
    saved, written = load_run(STORED / "joint"), load_file(tmp_path / "weights.safetensors")
    np.testing.assert_equal(written, traverse_util.flatten_dict(saved.weights, sep="/"))
    ours, theirs = ((each / "vocabulary.json").read_text() for each in (tmp_path, STORED / "joint"))
    assert json.loads(ours) == json.loads(theirs) | {"splitting": "alphanumeric"}
    assert not json.loads((tmp_path / "export.json").read_text())["has_predictor"]


def test_an_export_replaces_an_earlier_one_and_nothing_else(groundlab, export_as, monkeypatch):
    folder = export_as(Counting)
    monkeypatch.undo()
    (folder / "notes.txt").write_text("mine")
    (folder / "predict.py").write_text("mine too")
    groundlab("export", STORED / "joint", "--output", folder)
    assert not list(folder.glob("predictor*"))
    assert [(folder / n).read_text() for n in ("notes.txt", "predict.py")] == ["mine", "mine too"]

    for name in ("README.md", "export.json"):
        (folder / name).write_text("{}")
        before = snapshot(folder)
        refusal = groundlab("export", STORED / "joint", "--output", folder, status=2)
        assert f"{name} would be overwritten" in refusal.err
        assert snapshot(folder) == before


def test_an_export_that_was_cut_short_can_be_repeated(tmp_path):
    before = snapshot(export(STORED / "joint", tmp_path))
    for name in ("export.json", "config.json"):
        (tmp_path / name).unlink()
    assert snapshot(export(STORED / "joint", tmp_path)) == before


@pytest.mark.slow
def test_a_killed_export_predicts_nothing_and_any_export_can_replace_it(export_as, monkeypatch):
    folder, write = export_as(Counting), runs_exporting.write_bytes
    assert f"jax=={jax.__version__}\n" in (folder / "requirements.txt").read_text()
    (record,) = Predictor(folder)([ASKED | {"instruction": "the heart"}])
    assert (record["goal"], "no heart" in record["reason"]) == (None, True)

    def die_after_the_weights(path, contents):
        write(path, contents)
        if path.name == "weights.safetensors":
            raise KeyboardInterrupt

    monkeypatch.undo()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(runs_exporting, "write_bytes", die_after_the_weights)
        export(STORED / "joint", folder)
    with pytest.raises(OSError, match="cut short"):
        Predictor(folder)
    export(STORED / "sweep" / "trial-000", folder)
    listed = json.loads((folder / "export.json").read_text())["files"]
    assert {path.name for path in folder.iterdir()} == {"export.json", *listed}


def test_a_stored_export_is_replaced_and_the_new_one_names_no_folder(tmp_path):
    project = shutil.copytree(STORED.with_name("format-1-project"), tmp_path / "project")
    folder = export(project / "labelled", project / "export")
    assert not (folder / "predict.py").exists()
    assert json.loads((folder / "config.json").read_text())["data"]["gold"] == "gold.jsonl"


@pytest.mark.parametrize("output", [".", "checkpoints/new", "metrics.jsonl/new"])
def test_an_export_stays_out_of_a_runs_own_files(groundlab, tmp_path, output):
    run = shutil.copytree(STORED / "joint", tmp_path / "run")
    before = snapshot(run)
    groundlab("export", run, "--output", run / output, status=2)
    assert snapshot(run) == before
