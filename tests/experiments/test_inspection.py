import dataclasses
import html
import json
import re
import shutil

import numpy as np
import pytest

from experiments import load_run, sweep
from experiments.analysis.inspection import dead_units, describe_array
from spatial import Task
from tests.builders import snapshot

pytestmark = pytest.mark.slow


@pytest.fixture
def inspect(groundlab):
    return lambda *words: json.loads(groundlab("inspect", *words, "--json").out)


@pytest.fixture
def orphan(tmp_path, finished):
    """A copy of a run, whose data is gone."""
    folder = shutil.copytree(finished, tmp_path / "<i>run")
    config = json.loads((folder / "config.json").read_text())
    config["data"] |= dict.fromkeys(("train", "validation", "test"), str(tmp_path / "gone"))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_an_array_is_summarized_by_its_finite_entries():
    array = np.array([[3, 0, np.nan], [-4, 0, 0]], np.float32)
    assert dead_units(array) == 1
    assert describe_array(array) == {
        "shape": [2, 3],
        "dtype": "float32",
        "norm": 5,
        "max_abs": 4,
        "non_finite": 1,
    }


def test_inspect_needs_no_data_and_changes_nothing(groundlab, inspect, orphan):
    before, shown, saved = snapshot(orphan), inspect(orphan, "--step=3"), load_run(orphan, 3)
    assert (shown["step"], shown["steps"]) == (3, [3, 6])
    assert shown["parameters"]["cells"]["norm"] == pytest.approx(
        np.linalg.norm(saved.weights["cells"])
    )
    assert shown["optimizer"]["1/count"]["max_abs"] == 3 * saved.config.train.updates_per_epoch
    assert shown["validation"]["mse"] == saved.history[2]["validation.mse"]
    assert "1/mu/lstm/recurrent" in groundlab("inspect", orphan).out
    assert snapshot(orphan) == before


def test_the_kernels_of_a_maps_objects_add_up_to_z1(inspect, finished):
    learned = inspect(finished, "--instruction=above the zebra")["learned"]
    example = json.loads((finished / "example.json").read_text())
    z1 = np.zeros((12, 12))
    for name, row, column in example["objects"]:
        z1[row : row + 3, column : column + 3] += np.flip(learned["kernel_by_object"][name])
    np.testing.assert_allclose(z1[1:-1, 1:-1], learned["z1"], atol=1e-4)
    np.testing.assert_allclose(np.diff(learned["z2"], 2), 0, atol=1e-5)  # A plane.
    (prediction,) = load_run(finished).model.predict(
        [Task.from_record(example | {"instruction": "above the zebra"})]
    )
    np.testing.assert_allclose(prediction.values, learned["values"], atol=1e-5)
    assert learned["unknown_words"] == ["zebra"]


def test_a_channel_that_never_fires_is_dead(finished):
    agent, example = load_run(finished).model, json.loads((finished / "example.json").read_text())
    layer = agent.params["conv0"] | {"bias": np.array([99, -99, 99], np.float32)}
    broken = dataclasses.replace(agent, params=agent.params | {"conv0": layer})
    learned = broken.explain(Task.from_record(example))
    assert learned["dead_channels"] == {"conv0": [1]}


def test_a_diff_is_against_a_step_or_a_run(groundlab, inspect, finished, orphan, fitted):
    change = load_run(finished).weights["cells"] - load_run(finished, 3).weights["cells"]
    for other in (["--diff=3"], ["--diff", orphan, "--diff-step=3"]):
        diff = inspect(finished, *other)["diff"]
        assert diff["parameters"]["cells"]["distance"] == pytest.approx(np.linalg.norm(change))
    assert sorted(diff["config"]) == ["data.test", "data.train", "data.validation"]
    assert re.search(
        "system +spatial +alignment", groundlab("inspect", finished, "--diff", fitted).out
    )


def test_an_aligner_shows_its_top_words_and_splitpoint_weights(groundlab, inspect, fitted):
    learned = inspect(fitted)["learned"]
    assert next(iter(learned["top_words"]["outcome:wide"])) == "wide"
    assert learned["splitpoints"]["marker"]["right"] > 1 > learned["splitpoints"]["marker"]["left"]
    assert "outcome:wide: wide" in groundlab("inspect", fitted).out


def test_a_report_is_self_contained_and_shows_the_worst_task(groundlab, finished, tmp_path):
    assert (
        groundlab("report", finished, "--output", tmp_path / "r.html")
        .out.strip()
        .endswith("r.html")
    )
    scored = groundlab("eval", finished, "--json", "--per-example", tmp_path / "rows")
    rows = map(json.loads, (tmp_path / "rows").read_text().splitlines())
    worst, page = (
        max(rows, key=lambda r: (r["distance"], r["mse"])),
        (tmp_path / "r.html").read_text(),
    )
    assert re.search("Worst predictions.*?<small>(.*?)<", page, re.DOTALL)[1] == str(worst["id"])
    assert "{:.3f} to {:.3f}".format(*json.loads(scored.out)["intervals"]["mse"]) in page
    assert {link[:14] for link in re.findall('(?:src|href)="(.*?)"', page)} == {"data:image/png"}


def test_a_report_without_the_data_says_so_and_keeps_text_as_text(groundlab, orphan):
    assert "has no predictions" in groundlab("report", orphan).err
    page = (orphan / "report.html").read_text()
    assert ("Curves" in page, "<i>" in page, html.escape("<i>run") in page) == (True, False, True)


def test_a_sweeps_report_has_its_plots_its_failures_and_its_best_trial(groundlab, tmp_path):
    grid = {"window.before": [0, 8, 4], "data.feed": [r"$\oops$", ""], "data.games": [1]}
    points = [{"data.gold": str(tmp_path / "absent")}]
    fields = {"model.name": "nearest", "data.minutes": 3}
    sweep("align_multires", tmp_path, grid, fields)
    best = sweep("align_multires", tmp_path, points, fields)["ranking"][0]["trials"][0]
    groundlab("report", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Hyperparameters", "crashed", f"The best setting: {best}"))
