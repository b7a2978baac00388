"""The aligners' tables, from small runs on simulated matches."""

import collections
import json
import shutil
import types

import numpy as np
import pytest
from etils import epath

from alignment import Aligner, Alignment, Corpus, Fragment, Utterance
from experiments import Scores, compare, load_config, sweep
from experiments.analysis.scores import ScoreTable
from experiments.analysis.settings import Setting
from experiments.config import read_sweep
from experiments.datasets.corpora import CorpusSource
from experiments.registry import fingerprint
from experiments.runs.folder import Run
from experiments.systems.alignment.analysis import count_records
from experiments.systems.alignment.system import AlignmentSystem
from experiments.systems.alignment.tuning import METHODS, candidates
from experiments.tools.paper.page import make_parts
from tests.alignment.builders import event
from tests.experiments.intervals import numbers, one_interval, table

SMALL = {"data.games": 5, "data.minutes": 2, "data.validation_games": "1,2,3"}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The whole budget of `nearest`, and `joint` as it is, without roles and with stamps."""
    folder = tmp_path_factory.mktemp("aligners")
    tuning = sweep("align_tuning", folder / "tuning", candidates("simulated", "nearest"), SMALL)
    changes = [{}, {"model.without": ("roles",)}, {"data.minute_stamps": True}]
    sweep("align_joint", folder / "joint", changes, SMALL)
    return epath.Path(folder), tuning["trials"]


@pytest.fixture(scope="module")
def tables(swept):
    return make_parts(swept[0], "test")


def scored(folder):
    return Setting("", [Run(folder)], "test").scores.summaries[0]


def best(trials):
    def criterion(trial):
        return trial["validation"]["utterance.f1"] + trial["validation"]["fragment.f1"]

    return max(trials, key=criterion)


def test_every_method_has_as_many_different_candidates_on_a_data_set():
    tried = collections.defaultdict(set)
    for point in read_sweep("align_tuning"):
        config = load_config("align_tuning", point)
        tried[config.data.name, config.model.name].add(fingerprint(config))
    timed = dict.fromkeys(("robocup", "robocup_korean", "robocup_stitched", "premier_league"), 12)
    assert {key: len(each) for key, each in tried.items()} == {
        (data, method): count
        for data, count in (timed | {"hockey": 6, "webnlg": 3, "forecasts": 6}).items()
        for method in METHODS
    }


def test_a_folder_with_no_aligners_has_no_tables(tmp_path):
    assert make_parts(epath.Path(tmp_path), "test") == {}


def test_a_draw_of_games_pools_their_counts():
    said = [Utterance(n, "Moss", 0, 1, game) for n, game in enumerate("aab")]
    logged = [event(n, 0, game=game, player="Moss") for n, game in enumerate("aab")]
    gold = [Alignment(n, (Fragment(0, 4, (n,)),)) for n in range(3)]
    found = [Alignment(n, (Fragment(0, 4, (e,), 0.75),)) for n, e in enumerate((0, 0, 2))]
    source = types.SimpleNamespace(merge_identical=False)
    records = count_records(
        types.SimpleNamespace(corpus=Corpus(said, logged), source=source), found, gold
    )
    scores = ScoreTable(AlignmentSystem, [Scores(AlignmentSystem.summarize(records), records)])
    sample = scores.sample("utterance.f1")
    assert (sample.mean, sample.clusters) == (pytest.approx(2 / 3), 2)
    assert np.unique(sample.resampled).tolist() == pytest.approx([1 / 2, 2 / 3, 1])
    assert scores.sample("calibration_error").mean == pytest.approx(0.75 - 2 / 3)


@pytest.mark.slow
def test_eval_compare_sweep_and_paper_give_one_interval(groundlab, tmp_path, monkeypatch):
    fit_next = Aligner.fit_next  # Seed 1 is fitted on fewer utterances, so that the seeds differ.
    monkeypatch.setattr(
        Aligner, "fit_next", lambda self, scenes, seed: fit_next(self, scenes[25 * seed :], 0)
    )
    points = [{"seed": 0}, {"seed": 1}, {"data.minute_stamps": True}]
    trials = sweep("align_joint", tmp_path, points, SMALL)["trials"]
    assert len({trial["validation"]["fragment.f1"] for trial in trials}) == 3
    groundlab("paper", tmp_path, "--split=validation")
    page = (tmp_path / "paper.md").read_text()
    (seeds,), (alone,) = table(page, "Aligners, Table 3"), table(page, "The joint aligner in other")

    words = ["--config=align_joint", "--grid=seed=0"]
    words += [f"--config.{name}={value}" for name, value in SMALL.items()]
    first, second, third = (tmp_path / trial["trial"] for trial in trials)
    one_interval(groundlab, words, [first, second], "fragment.f1", seeds["`simulated`"])
    one_interval(groundlab, words, [third], "fragment.f1", alone["Fragment F1"])


def test_seeds_that_agree_have_the_interval_of_their_games(groundlab, tmp_path):
    (row,) = sweep("align_tuning", tmp_path, {"seed": [0, 1]}, SMALL | {"model.name": "nearest"})[
        "ranking"
    ]
    alone = json.loads(groundlab("eval", tmp_path / "trial-000", "--json").out)
    assert row["interval"] == pytest.approx(alone["intervals"]["utterance.f1"])
    assert row["interval"][0] < row["mean"] < row["interval"][1]


def test_a_method_is_reported_at_its_best_candidate_on_validation(swept, tables):
    folder, trials = swept
    (choice,) = tables["Aligners: the chosen settings"]
    assert (choice["Run"], choice["Candidates"]) == (best(trials)["trial"], 12)
    metrics = scored(folder / "tuning" / choice["Run"])
    for level, title in (("fragment", "Table 3: fragments"), ("utterance", "Table 4: utterances")):
        rows = {row["Method"]: row["`simulated`"] for row in tables[f"Aligners, {title}"]}
        assert list(rows) == ["`nearest`", "`joint`, at its defaults"]
        precision, recall, f1, low, high = numbers(rows["`nearest`"])
        expected = [metrics[f"{level}.{name}"] for name in ("precision", "recall", "f1")]
        assert [precision, recall, f1] == [*np.round(expected[:2], 2), round(expected[2], 3)]
        assert low < f1 < high


def test_a_lead_is_the_paired_test_of_compare(swept, tables):
    folder, trials = swept
    runs = folder / "tuning" / best(trials)["trial"], folder / "joint" / "trial-000"
    (expected,) = compare(*runs, metric="fragment.f1", split="test")["comparisons"]
    cell = tables["The joint aligner minus the baselines"][1]["The same, at its defaults"]
    assert cell.startswith("`nearest`")
    assert numbers(cell) == pytest.approx(
        [expected["difference"], *expected["interval"], expected["p"]], abs=1e-3
    )


def test_conditions_and_ablations_are_changes_from_the_defaults(swept, tables):
    whole, ablated, stamped = (scored(swept[0] / "joint" / f"trial-00{n}") for n in range(3))
    (row,) = tables["The joint aligner in other conditions"]
    change = stamped["fragment.f1"] - whole["fragment.f1"]
    assert numbers(row["Fragment F1"])[0] == round(stamped["fragment.f1"], 3)
    assert numbers(row["Fragment change"])[0] == round(change, 3)
    (row,) = tables["The joint aligner's ablations"]
    change = np.mean([ablated[name] - whole[name] for name in ("utterance.f1", "fragment.f1")])
    assert numbers(row["`simulated`"])[0] == round(change, 3) < 0


def test_a_method_with_part_of_its_budget_spent_has_no_row(swept, tmp_path, caplog):
    for name in ("trial-000", "trial-001"):
        shutil.copytree(swept[0] / "tuning" / name, tmp_path / name)
    assert make_parts(epath.Path(tmp_path), "test")["Aligners: the chosen settings"] == []
    assert "2 of its 12 candidates" in caplog.text


def test_a_run_on_other_games_is_no_condition(swept, tmp_path):
    for name in ("trial-000", "trial-002"):
        shutil.copytree(swept[0] / "joint" / name, tmp_path / name)
    config = json.loads((path := tmp_path / "trial-002" / "config.json").read_text())
    path.write_text(json.dumps(config | {"data": config["data"] | {"games": 6}}))
    assert make_parts(epath.Path(tmp_path), "test")["The joint aligner in other conditions"] == []


def test_a_stamp_spans_the_minutes_either_side_of_it():
    source = CorpusSource.from_config(load_config("align_joint", {"data.minute_stamps": True}))
    corpus = Corpus([Utterance(0, "Moss", 130.5, 133)], [event(0, 129, player="Moss")])
    (said,) = source.prepare(corpus).utterances
    assert (said.start, said.end) == (60, 180)
