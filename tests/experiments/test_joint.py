import dataclasses
import json

import chex
import pytest

from alignment import Corpus, Joint, fit, format_records, read_alignments, read_utterances
from experiments import load_config, load_run, train
from experiments.datasets.catalog import find_dataset
from experiments.systems.alignment.system import AlignmentSystem

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory, files):
    """A run on game 1, with its labels given, that leaves game 2 out."""
    folder = tmp_path_factory.mktemp("runs") / "joint"
    fields = {f"data.{name}": path for name, path in files.items()}
    train(load_config("align_joint", fields | {"data.held_out_games": "2"}), folder)
    return folder


def test_fitting_reads_neither_gold_nor_a_game_that_is_held_out(run, simulated):
    corpus = simulated[0]
    first = (
        [r for r in records if r.game == "1"] for records in (corpus.utterances, corpus.events)
    )
    chex.assert_trees_all_equal(load_run(run).model.weights, fit(Joint(), Corpus(*first)).weights)


def test_align_uses_it_by_default_and_reports_the_clock(groundlab, files, simulated, tmp_path):
    corpus = simulated[0]
    late = [
        dataclasses.replace(u, start=u.start + 70, end=u.end + 70) if u.game == "2" else u
        for u in corpus.utterances
    ]
    (tmp_path / "late").write_text(format_records(late))
    inputs = (
        "--utterances",
        tmp_path / "late",
        "--events",
        files["events"],
        "--gold",
        files["gold"],
    )
    printed = groundlab("align", *inputs, "--output", tmp_path / "out", "--json")
    results = json.loads(printed.out)
    assert results["offsets"] == pytest.approx({"game 1 period 1": 2, "game 2 period 1": 72}, abs=1)
    assert "s behind the log" in printed.err
    assert results["fragment"]["f1"] > 0.9
    written = read_alignments(tmp_path / "out", corpus)
    assert min(f.confidence for each in written for f in each.fragments) >= Joint.threshold


def test_a_saved_run_takes_another_threshold(groundlab, run, files):
    inputs = ("--utterances", files["utterances"], "--events", files["events"], "--run", run)
    usual, strict = (
        json.loads(groundlab("align", *inputs, "--gold", files["gold"], "--json", *flag).out)
        for flag in ([], ["--threshold=0.999"])
    )
    assert strict["utterance"]["recall"] < usual["utterance"]["recall"]
    assert "threshold is 2.0" in groundlab("align", *inputs, "--threshold=2", status=2).err


def test_commentate_writes_utterances_and_scores_a_game(groundlab, run, files, tmp_path):
    groundlab("commentate", run, "--events", files["events"], "--output", tmp_path / "said")
    assert {each.game for each in read_utterances(tmp_path / "said")} == {"1", "2"}
    assert "It has: 1, 2" in groundlab("commentate", run, "--game=3", status=2).err
    refusal = groundlab("commentate", run, "--game=2", "--output", files["events"], status=2)
    assert "is an input" in refusal.err

    pytest.importorskip("sacrebleu", reason="needs the bleu extra: run `make install`")
    results = json.loads(groundlab("commentate", run, "--game=2", "--score", "--json").out)
    assert results["held_out"]
    assert results["selection"]["f1"] > 0.6
    assert results["wording"]["bleu"] > 2 * results["wording"]["template_free"]


def test_inspect_shows_the_lag_and_the_templates(groundlab, run):
    printed = groundlab("inspect", run).out
    assert "{player} passes to {recipient}" in printed
    assert "-0.1 to 0.9" in printed


def test_korean_names_are_learned_with_no_table_of_them():
    if find_dataset("robocup_korean").locate() is None:
        pytest.skip("needs Korean RoboCup: run `groundlab data fetch robocup_korean`")
    experiment = AlignmentSystem(load_config("align_joint", {"data.name": "robocup_korean"}))
    assert sum(bool(label.fragments) for label in experiment.data.gold) == 1763
    state, _ = experiment.advance(experiment.init(), 1)
    assert experiment.evaluate(state)["utterance.f1"] > 0.88
    assert "보라9" in experiment.aligner(state).explain()["stems"]["purple9"]


@pytest.mark.usefixtures("robocup_source")
def test_stitched_robocup_is_split_without_punctuation():
    fields = {"window.before": 20, "window.after": 2, "model.threshold": 0.9}
    config = load_config("align_joint", fields | {"data.name": "robocup_stitched"})
    experiment = AlignmentSystem(config)
    state, _ = experiment.advance(experiment.init(), 1)
    assert experiment.evaluate(state)["fragment.f1"] > 0.85
