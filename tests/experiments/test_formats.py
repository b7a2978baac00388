"""What a release stored must open in every later one.

`fixtures/format-1` has tiny runs on synthetic data, and in `expected.json` what they gave when
they were made. Never change them: add a folder for a new format.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from alignment import format_records, simulate
from experiments import load_run
from experiments.sweeps.folder import Sweep
from experiments.sweeps.results import summarize
from tests.builders import task

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"


def expected(name):
    return json.loads((STORED / "expected.json").read_text())[name]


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
def test_a_stored_run_trains_on(groundlab, tmp_path):
    copy = shutil.copytree(STORED / "value_map", tmp_path / "run")
    groundlab(
        "train", "--config", copy / "config.json", "--workdir", copy, config={"train.epochs": 3}
    )
    run = load_run(copy)
    assert [launch["step"] for launch in run.launches] == [0, 2]
    assert (run.history[:2], run.step) == (load_run(STORED / "value_map").history, 3)


def test_a_stored_sweep_keeps_its_results():
    (trial,) = summarize(Sweep(STORED / "sweep"))["trials"]
    assert (trial["status"], trial["point"]) == ("finished", {"model.paths": 2})
    assert trial["validation"]["utterance.f1"] == pytest.approx(0.8718, abs=1e-4)
