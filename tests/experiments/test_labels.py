"""A person's labels outlive every command, and a run does not depend on their file."""

import json
import shutil
from pathlib import Path

import pytest

from tests.experiments.test_formats import project  # noqa: F401

CORPUS = ("--utterances=data/utterances.jsonl", "--events=data/events.jsonl")
NEAREST = {"model.name": "nearest"}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):  # noqa: F811
    monkeypatch.chdir(project)


def lines(path):
    return Path(path).read_text().splitlines(keepends=True)


def test_a_run_scores_the_same_whatever_becomes_of_its_labels_file(groundlab):
    flags = ("--gold=data/gold.jsonl", "--labels=labels.jsonl", "--workdir=run")
    groundlab("align", *CORPUS, *flags, config={"model.iterations": 1})
    before = groundlab("eval", "run", "--json").out
    assert json.loads(before)["count"] == len(lines("data/gold.jsonl")) - len(lines("labels.jsonl"))
    for kept in (20, 0):
        Path("labels.jsonl").write_text("".join(lines("data/gold.jsonl")[:kept]))
        assert groundlab("eval", "run", "--json").out == before
    Path("labels.jsonl").unlink()
    assert groundlab("eval", "run", "--json").out == before


def test_a_stored_run_with_no_copy_knows_its_labels_among_later_ones(groundlab):
    before = groundlab("eval", "labelled", "--json").out
    Path("labels.jsonl").write_text("".join(lines("data/gold.jsonl")[:20]))
    assert groundlab("eval", "labelled", "--json").out == before
    Path("labels.jsonl").write_text("".join(lines("data/gold.jsonl")[1:20]))
    assert "kept no copy of its labels" in groundlab("eval", "labelled", status=2).err


@pytest.mark.parametrize(("name", "called"), [("gold", "gold"), ("events", "corpus")])
def test_an_aligner_is_not_scored_on_data_that_has_changed(groundlab, name, called):
    Path(f"data/{name}.jsonl").write_text("".join(lines(f"data/{name}.jsonl")[:-1]))
    assert f"{called} data has changed" in groundlab("eval", "labelled", status=2).err
    groundlab("eval", "labelled", "--input=data/gold.jsonl", status=2 * (name == "events"))


def test_labels_are_not_passed_over_for_another_runs_stages(groundlab):
    flags = (*CORPUS, "--labels=data/gold.jsonl")
    printed = groundlab("align", *flags, config={"init.run": "labelled"}, status=2)
    assert "nothing would learn from data.labels" in printed.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "{broken"])
def test_no_output_replaces_labels(groundlab, encoding, ending):
    Path("mine").write_bytes(held := ("".join(lines("labels.jsonl")) + ending).encode(encoding))
    for words in (
        ("align", *CORPUS, "--output=mine"),
        ("align", *CORPUS, "--html=mine"),
        ("eval", "labelled", "--per-example=mine"),
    ):
        assert "mine holds labels" in groundlab(*words, status=2).err
    assert Path("mine").read_bytes() == held


def test_align_replaces_its_own_output_until_someone_has_corrected_it(groundlab):
    for _ in range(2):
        groundlab("align", *CORPUS, "--output=out.jsonl", config=NEAREST)
    Path("out.jsonl").write_text("".join(lines("out.jsonl")[1:]))
    groundlab("align", *CORPUS, "--output=out.jsonl", config=NEAREST, status=2)


def test_output_with_confidences_is_known_without_the_cache(groundlab):
    groundlab("align", *CORPUS, "--run=labelled", "--output=first.jsonl")
    shutil.copy("first.jsonl", "second.jsonl")
    groundlab("align", *CORPUS, "--output=second.jsonl", config=NEAREST)
    assert "confidence" not in Path("second.jsonl").read_text()
