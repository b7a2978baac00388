"""What a release stored must open in every later one.

`fixtures/format-1` has tiny runs on synthetic data, and in `expected.json` what they gave when
they were made. `fixtures/format-1-project` is a whole project in the same way: data, labels, runs,
sweeps and an export, which lacks its copies of other people's packages. `format-1-devanagari` is an
aligner whose words ended at their vowel signs. Never change them: add a folder for a new format.
"""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from alignment import format_records, read_alignments, simulate
from experiments import Search, load_config, load_run
from experiments.analysis.ranking import rank_sweep
from experiments.registry import flatten
from experiments.sweeps.folder import Sweep
from experiments.sweeps.launching import Request
from spatial import InputError, Vocabulary, read_tasks
from spatial.models.base import apply_model
from spatial.text import minilm
from tests.builders import task

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
PROJECT = STORED.with_name("format-1-project")


def expected(name, folder=STORED):
    return json.loads((folder / "expected.json").read_text())[name]


def values(name):
    return load_run(STORED / name).model.predict([task()])[0].values.tolist()


def fragments(name):
    found = load_run(STORED / name).model.align(simulate(games=1, minutes=1)[0])
    records = map(json.loads, format_records(found).splitlines())
    return [[f["start"], f["end"], *f["events"]] for each in records for f in each["fragments"]]


@pytest.mark.parametrize("name", ["value_map", "planner"])
def test_a_stored_agent_predicts_as_it_did(full_precision, name):
    np.testing.assert_allclose(values(name), expected(name), atol=1e-4)


@pytest.mark.parametrize("name", ["joint", "sweep/trial-000"])
def test_a_stored_aligner_aligns_as_it_did(name):
    assert fragments(name) == expected(name) != []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["value_map", "planner"])
def test_a_stored_run_trains_on_and_keeps_its_old_steps(groundlab, tmp_path, name):
    stored, copy = load_run(STORED / name), shutil.copytree(STORED / name, tmp_path / "run")
    longer = {"train.epochs": stored.step + 1, "checkpoint.keep": 2}
    groundlab("train", "--config", copy / "config.json", "--workdir", copy, config=longer)
    run, old = load_run(copy), load_run(copy, stored.step)
    assert [launch["step"] for launch in run.launches] == [0, stored.step]
    assert run.history[:-1] == stored.history
    assert run.state["network"]["step"] > old.state["network"]["step"] > 0
    np.testing.assert_equal(old.state, stored.state)
    assert json.loads((copy / "run.json").read_text())["format_version"] == 2


@pytest.mark.slow
def test_an_unfinished_stored_aligner_resumes_to_the_same_templates(groundlab, tmp_path):
    """Its files have Unix times and headers with vowel signs, which are read otherwise today."""
    run = shutil.copytree(STORED.with_name("format-1-devanagari"), tmp_path / "project") / "joint"
    finished = load_run(run)
    shutil.rmtree(run / "checkpoints" / "2")
    groundlab("train", "--config", run / "config.json", "--workdir", run)
    resumed = load_run(run)
    assert resumed.validation["utterance.f1"] == pytest.approx(finished.validation["utterance.f1"])
    np.testing.assert_equal(*(each.weights["templates"]["texts"] for each in (resumed, finished)))


def test_a_stored_config_that_left_out_ghosts_leaves_out_null_events(tmp_path):
    path = shutil.copytree(STORED / "joint", tmp_path / "run") / "config.json"
    path.write_text(path.read_text().replace('"without": []', '"without": ["lag", "ghosts"]'))
    assert load_run(path.parent).model.method.without == ("lag", "null_events")
    assert load_config(path).model.without == ("lag", "null_events")


def test_a_stored_sweep_keeps_its_results():
    (trial,) = rank_sweep(Sweep(STORED / "sweep"))["trials"]
    assert (trial["status"], trial["point"]) == ("finished", {"model.paths": 2})
    assert trial["validation"]["utterance.f1"] == pytest.approx(0.8718, abs=1e-4)


@pytest.fixture
def project(tmp_path):
    """A copy of the stored project, which is not where it was made."""
    return shutil.copytree(PROJECT, tmp_path / "project")


@pytest.mark.slow
def test_a_stored_open_planner_believes_as_it_did(full_precision):
    try:
        minilm.embed(["star"])
    except InputError as error:
        pytest.skip(str(error))
    first = read_tasks(PROJECT / "data" / "test.jsonl")[:1]
    agent = load_run(PROJECT / "puddle_open").model
    log_belief = apply_model(agent.model, agent.params, agent.observe(first), method="belief")[0]
    np.testing.assert_allclose(np.exp(log_belief), expected("puddle_open", PROJECT), atol=1e-4)


@pytest.mark.slow
def test_a_stored_mover_moves_as_it_did(groundlab, full_precision, tmp_path):
    groundlab("eval", PROJECT / "blocks_open", "--per-example", tmp_path / "scores")
    moved = [
        json.loads(each)["predicted"] for each in (tmp_path / "scores").read_text().splitlines()
    ]
    found = [[each["source"], *each["target"]] for each in moved]
    np.testing.assert_allclose(found, expected("blocks_open", PROJECT), atol=1e-3)


def test_a_stored_aligner_with_labels_scores_as_it_did(groundlab):
    scores = json.loads(groundlab("eval", PROJECT / "labelled", "--json").out)
    del scores["intervals"]  # That release gave an aligner none.
    assert flatten(scores) == pytest.approx(flatten(expected("labelled", PROJECT)), abs=1e-3)


def test_stored_labels_are_read_whole():
    corpus, gold = simulate(seed=0, games=2, minutes=2)
    assert read_alignments(PROJECT / "labels.jsonl", corpus) == gold[:8]


@pytest.mark.parametrize("name", ["pruned", "search"])
def test_a_stored_pruned_sweep_or_search_keeps_its_results(name):
    trials = rank_sweep(Sweep(PROJECT / name))["trials"]
    found = [[t["status"], t["step"], t["point"], t["validation"].get("mse")] for t in trials]
    assert found == expected(name, PROJECT)


def test_a_stored_search_goes_on_from_its_points(project):
    pytest.importorskip("optuna", reason="needs the search extra")
    base = Sweep(project / "search").base
    fields = {k: v for k, v in base.items() if k.startswith(("model.", "log.", "checkpoint."))}
    fields |= {
        f"data.{s}": project / "data" / f"{s}.jsonl" for s in ("train", "validation", "test")
    }
    search = Search(
        "tpe",
        3,
        log_uniform={"train.learning_rate": ["1e-3", "1e-1"]},
        choices={"train.word_dropout": ["0", "0.1"]},
    )
    request = Request(
        "puddle_supervised", project / "search", None, fields | {"train.epochs": 1}, search, None, 8
    )
    stored, (job,) = request.dry_run()
    points = [point for _, _, point, _ in expected("search", PROJECT)]
    assert ([*map(stored.point, stored.trials[:2])], job.trials) == (points, ("trial-002",))


@pytest.mark.slow
def test_a_stored_export_predicts_as_it_did(project):
    for name in ("flatbuffers", "safetensors"):
        pytest.importorskip(name, reason="needs the export extra")
    if json.loads((project / "export" / "export.json").read_text())["jax"] != jax.__version__:
        pytest.skip("needs the JAX that exported it")
    command = [sys.executable, project / "export" / "predict.py", project / "data" / "test.jsonl"]
    first = json.loads(subprocess.check_output(command).splitlines()[0])
    np.testing.assert_allclose(first["values"], expected("export", PROJECT), atol=1e-4)


def test_a_stored_mover_is_not_scored_on_other_moves(groundlab, project):
    shutil.copy(project / "data" / "train_moves.jsonl", project / "data" / "validation_moves.jsonl")
    assert "has changed" in groundlab("eval", project / "blocks_open", status=2).err


@pytest.mark.slow
def test_a_stored_aligner_reads_devanagari_and_unix_times_as_it_did(groundlab, tmp_path):
    folder = shutil.copytree(STORED.with_name("format-1-devanagari"), tmp_path / "project")
    scores = json.loads(groundlab("eval", folder / "joint", "--json").out)
    assert scores["utterance"] == pytest.approx(expected("utterance", folder))
    flags = [f"--{name}={folder}/data/{name}.jsonl" for name in ("utterances", "events")]
    flags += ["--utterance-clock=unit=s", "--event-clock=unit=s"]
    records = map(
        json.loads, groundlab("align", "--run", folder / "joint", *flags).out.splitlines()
    )
    found = [[f["start"], f["end"], *f["events"]] for each in records for f in each["fragments"]]
    assert found == expected("fragments", folder)


def test_a_stored_vocabulary_splits_words_as_it_did_and_a_new_one_tells_them_apart():
    stored = load_run(STORED / "value_map").model.vocabulary
    assert stored.read("तारे तीर 星の上") == ["त", "र", "त", "र", "星の上"]
    new = Vocabulary.from_tasks([task(instruction="तारे तीर")])
    assert Vocabulary.from_record(dataclasses.asdict(new)).tokens("तीर तारे") == [3, 2]
