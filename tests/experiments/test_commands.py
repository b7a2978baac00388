import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from experiments import load_run
from experiments.runs.folder import Run
from spatial import format_tasks, read_tasks
from tests.builders import snapshot, task

PNG = b"\x89PNG"


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_eval_scores_validation_unless_asked_for_more(groundlab, finished, task_files):
    def scores(*flags):
        return json.loads(groundlab("eval", finished, "--json", *flags).out)

    last = records((finished / "metrics.jsonl").read_text())[-1]
    for name in ("policy_quality", "distance", "mse", "accuracy", "success"):
        assert scores()[name] == last[f"validation.{name}"]
    assert scores("--split=test")["mse"] == scores("--input", task_files["test"])["mse"]
    assert scores("--split=test")["mse"] != scores()["mse"]
    everything = scores("--split=all")
    assert (everything["count"], everything["groups"]["local"]["count"]) == (20, 10)


def test_eval_reads_any_saved_step(groundlab, finished):
    log = {record["step"]: record for record in records((finished / "metrics.jsonl").read_text())}
    early = json.loads(groundlab("eval", finished, "--json", "--step=3").out)
    assert early["mse"] == log[3]["validation.mse"]
    best = json.loads(groundlab("eval", finished, "--json", "--step=best").out)
    assert best["distance"] == min(log[step]["validation.distance"] for step in (3, 6))
    assert "its steps: 3, 6" in groundlab("eval", finished, "--step=4", status=2).err


def test_per_example_scores_add_up_to_the_summary(groundlab, finished, tmp_path):
    printed = groundlab("eval", finished, "--json", "--per-example", tmp_path / "each.jsonl")
    each = records((tmp_path / "each.jsonl").read_text())
    distances = [np.abs(np.subtract(one["goal"], one["predicted"])).sum() for one in each]
    assert distances == [one["distance"] for one in each]
    assert np.mean(distances) == json.loads(printed.out)["distance"]


def test_predict_takes_any_sizes_without_goals_in_input_order(groundlab, finished, tmp_path):
    tasks = [task(["." * 14] * 12, id="../wide", goal=None), task(id=7, instruction="Zig star!")]
    (tmp_path / "in").write_text(format_tasks(tasks))
    words = ("predict", finished, "--input", tmp_path / "in")
    printed = groundlab(*words, "--output", tmp_path / "out", "--plots", tmp_path / "plots")
    assert (printed.out, "training data: zig" in printed.err) == ("", True)
    assert groundlab(*words).out == (tmp_path / "out").read_text()

    for given, record in zip(tasks, records((tmp_path / "out").read_text()), strict=True):
        values = np.array(record["values"])
        assert (record["id"], values.shape) == (given.id, given.shape)
        assert values[*record["goal"]] == values.max()
    plots = {path.name: path.read_bytes()[:4] for path in (tmp_path / "plots").iterdir()}
    assert plots == {"0000-_wide.png": PNG, "0001-7.png": PNG}


def test_predict_follows_one_instruction_on_the_chosen_map(groundlab, finished, task_files):
    chosen = read_tasks(task_files["train"])[25]
    words = ("predict", finished, "--instruction=reach the rock", "--input", task_files["train"])
    record = json.loads(groundlab(*words, "--map", chosen.map, "--json").out)
    (expected,) = load_run(finished).model.predict(
        [dataclasses.replace(chosen, instruction="reach the rock")]
    )
    np.testing.assert_array_equal(record["values"], expected.values)
    drawing = groundlab(*words, "--map", chosen.id).out
    assert "Predicted goal: row {}, column {}".format(*expected.goal) in drawing


def test_a_moved_run_predicts_without_its_data_and_is_not_written_to(groundlab, finished, tmp_path):
    moved = shutil.copytree(finished, tmp_path / "moved")
    config = json.loads((moved / "config.json").read_text())
    config["data"] |= dict.fromkeys(["train", "validation", "test"], str(tmp_path / "gone"))
    (moved / "config.json").write_text(json.dumps(config))
    before = snapshot(moved)
    instruction = "--instruction=reach the star"
    assert (
        groundlab("predict", moved, instruction).out
        == groundlab("predict", finished, instruction).out
    )
    assert snapshot(moved) == before


def test_no_output_goes_over_an_input(groundlab, finished, task_files, tmp_path):
    source = shutil.copy(task_files["test"], tmp_path)
    for words in [
        ("predict", finished, "--input", source, "--output", source),
        ("predict", finished, "--input", source, "--output", finished / "config.json"),
        ("eval", finished, "--per-example", task_files["validation"]),
    ]:
        assert "would be overwritten" in groundlab(*words, status=2).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "required: COMMAND"),
        (("eval", "typo"), "typo is not a run folder"),
        (("eval", "RUN", "--config.seed=1"), "takes no --config.FIELD"),
        (("eval", "RUN", "--split=test", "--input=x"), "not allowed with"),
        (("train", "--config=puddle_rl", "--config.seed", "--workdir=x"), "has no value"),
        (("predict", "RUN"), "nothing to predict"),
        (("predict", "RUN", "--instruction="), "at least one word"),
        (("predict", "RUN", "--instruction=go", "--map=3"), "Give both"),
        (("predict", "RUN", "--instruction=go", "--start=up"), "not a cell"),
        (("predict", "RUN", "--instruction=go", "--start=0,10"), "outside the 10x10 map"),
        (("data", "fetch", "nope"), "one of: generated, puddleworld"),
    ],
)
def test_a_mistake_gives_one_message(groundlab, monkeypatch, tmp_path, finished, words, message):
    monkeypatch.chdir(tmp_path)
    assert message in groundlab(*(finished if w == "RUN" else w for w in words), status=2).err
    assert list(tmp_path.iterdir()) == []


def test_a_newer_format_is_refused(groundlab, finished, tmp_path):
    copy = shutil.copytree(finished, tmp_path / "copy")
    (copy / "run.json").write_text('{"format_version": 99}')
    assert "Upgrade groundlab" in groundlab("eval", copy, status=2).err


@pytest.mark.slow
def test_the_demo_needs_no_data_set(groundlab, monkeypatch, tmp_path):
    monkeypatch.setenv("GROUNDLAB_DATA", str(tmp_path / "none"))
    config = {"data.maps": 4, "train.epochs": 1, "train.episodes_per_epoch": 8}
    config |= {"model.mentions": 1, "model.depth": 1, "model.shapes": 1}
    printed = groundlab("demo", "--workdir", tmp_path, config=config)
    models = [Run(tmp_path / name).config.model.name for name in ("spatial", "alignment")]
    assert models == ["planner", "joint"]
    assert printed.out.split()[-1] == str(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("Worst predictions") == 2
    assert "<mark" in (tmp_path / "alignments.html").read_text()


def test_parsing_imports_no_jax_and_importing_makes_no_array(tmp_path):
    for name in ("configs", "experiments"):  # Users have such folders too.
        (tmp_path / name).mkdir()
    script = (
        "import sys, experiments.cli\n"
        "assert experiments.cli.main(['train']) == 2 and 'jax' not in sys.modules\n"
        "from experiments import *\n"
        "import jax, spatial.drawing\n"
        "load_config('puddle_rl')\n"
        "jax.config.update('jax_num_cpu_devices', 2)  # Fails once a backend has started.\n"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
