import csv
import json

import chex
import pytest

from alignment import Multires
from experiments import Search, load_run, sweep, train
from experiments.config import builtin_configs
from experiments.runs.active import ActiveRun
from experiments.sweeps.search import suggest
from experiments.sweeps.space import parse_axes
from spatial import RewardLearner, train_epochs, train_trials
from tests.builders import snapshot
from tests.experiments.test_keeping import Hill

NEAREST = {"model.name": "nearest", "data.games": 1, "data.minutes": 3}  # It compiles nothing.


def rows(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


@pytest.fixture
def quick(groundlab, tmp_path):
    def run(*words, config=None, **options):
        words = ("sweep", "--config=align_multires", "--workdir", tmp_path / "s", *words)
        return groundlab(*words, config=NEAREST | (config or {}), **options)

    return run


@pytest.mark.slow
def test_eight_trials_trace_once_and_each_equals_its_run_alone(
    tmp_path, toy, finished, monkeypatch
):
    traces, train_epoch = [], RewardLearner.train_epoch
    monkeypatch.setattr(
        RewardLearner, "train_epoch", lambda *a: traces.append(1) or train_epoch(*a)
    )
    train_epochs.clear_cache()
    train_trials.clear_cache()
    grid = {"seed": [0, 1, 2, 3], "train.learning_rate": [1e-3, 3e-3]}
    summary = sweep("puddle_rl", tmp_path / "s", grid, toy["puddle_rl"], parallel=3)  # 3, 3 and 2.
    assert (len(traces), [row["seeds"] for row in summary["ranking"]]) == (1, [4, 4])

    train(load_run(tmp_path / "s" / "trial-007").config, tmp_path / "alone")
    for name, folder in (("trial-000", finished), ("trial-007", tmp_path / "alone")):
        stacked, alone = load_run(tmp_path / "s" / name), load_run(folder)
        assert stacked.config == alone.config
        chex.assert_trees_all_close(stacked.state, alone.state, atol=1e-4)
        chex.assert_trees_all_close(stacked.history, alone.history, atol=1e-4)


@pytest.mark.slow
def test_an_interrupted_sweep_repeats_nothing_and_a_divergence_is_recorded(
    tmp_path, toy, monkeypatch
):
    grid, recorded, record = {"train.learning_rate": [1e30, 1e-3, 3e-3]}, [], ActiveRun.record

    def note(self, step, *rest):
        recorded.append((self.run.folder.name[-1], step))
        if recorded[-1] == ("2", 5) and recorded.count(("2", 5)) == 1:
            raise KeyboardInterrupt
        return record(self, step, *rest)

    sweep("puddle_rl", tmp_path / "whole", grid, toy["puddle_rl"])
    monkeypatch.setattr(ActiveRun, "record", note)
    with pytest.raises(KeyboardInterrupt):
        sweep("puddle_rl", tmp_path / "cut", grid, toy["puddle_rl"])
    before = len(recorded)
    sweep("puddle_rl", tmp_path / "cut", grid, toy["puddle_rl"])
    # Trial 0 had diverged, and the job had saved the others at step 3.
    assert recorded[before:] == [(trial, step) for step in (4, 5, 6) for trial in "12"]
    assert [row["status"] for row in rows(tmp_path / "cut")] == ["diverged", "finished", "finished"]
    for name in ("trial-001", "trial-002"):
        cut, whole = (load_run(tmp_path / each / name).weights for each in ("cut", "whole"))
        chex.assert_trees_all_equal(cut, whole)


def test_one_trials_crash_spares_its_batch_and_is_tried_again(tmp_path_factory, monkeypatch):
    config, tmp_path = tmp_path_factory.mktemp("hill") / "c.json", tmp_path_factory.mktemp("sweep")
    config.write_text(json.dumps({"system": f"{Hill.__module__}:Hill"}))
    init = Hill.init
    with monkeypatch.context() as patch:
        patch.setattr(Hill, "init", lambda self: init(self) if self.config.seed else 1 / 0)
        summary = sweep(config, tmp_path, {"seed": [0, 1]})
    assert [each["status"] for each in summary["trials"]] == ["crashed", "finished"]
    assert (
        "ZeroDivisionError"
        in json.loads((tmp_path / "trial-000/failure.json").read_text())["traceback"]
    )
    assert sweep(config, tmp_path, {"seed": [0, 1]})["ranking"][0]["seeds"] == 2
    assert not (tmp_path / "trial-000/failure.json").exists()


@pytest.mark.slow
def test_a_pipeline_fits_each_distinct_stage_once_even_across_launches(
    tmp_path, own, fitted, monkeypatch
):
    fits, fit_stage = [], Multires.fit_stage
    monkeypatch.setattr(
        Multires, "fit_stage", lambda self, s, *a: fits.append(s) or fit_stage(self, s, *a)
    )
    sweep("align_multires", tmp_path, [{"model.split_cost": 9, "model.paths": 1}], own)
    sweep("align_multires", tmp_path, {"model.paths": [2, 3]}, own)
    assert fits == ["prior", "affinity", "splitpoints", "splitpoints"]
    chex.assert_trees_all_equal(load_run(tmp_path / "trial-001").weights, load_run(fitted).weights)


def test_a_dry_run_groups_by_what_is_traced_and_writes_nothing(groundlab, tmp_path):
    grids = (
        "--grid=model.channels=(3,6),(4,)",
        "--grid=train.discount=0.9,0.95",
        "--grid=seed=0,1,2",
    )
    words = (
        "sweep",
        "--config=puddle_rl",
        "--workdir",
        tmp_path / "s",
        "--dry-run",
        "--parallel=4",
    )
    jobs = json.loads(groundlab(*words, *grids, "--json").out)["jobs"]
    shapes = [{str(point["model.channels"]) for point in job["trials"].values()} for job in jobs]
    assert (shapes, {job["width"] for job in jobs}) == ([{"[3, 6]"}] * 2 + [{"[4]"}] * 2, {3})
    assert "15 of 15 trials" in groundlab(*words, config={"data.subset": "local"}).out
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", builtin_configs())
def test_each_config_has_a_sweep_beside_it(groundlab, tmp_path, name):
    words = ("sweep", "--config", name, "--workdir", tmp_path, "--dry-run", "--json")
    assert sum(len(job["trials"]) for job in json.loads(groundlab(*words).out)["jobs"]) >= 3


def test_a_larger_grid_adds_trials_and_leaves_the_old_ones(quick, tmp_path):
    quick("--grid=window.before=0,8")
    before = snapshot(tmp_path / "s" / "trial-001")
    table = quick("--grid=window.before=8.0,2", "--grid=seed=0,1", "--metric=fragment.f1").out
    assert snapshot(tmp_path / "s" / "trial-001") == before
    assert [(row["window.before"], row["seed"]) for row in rows(tmp_path / "s")] == [
        ("0.0", "0"),
        ("8.0", "0"),
        ("8.0", "1"),
        ("2.0", "0"),
        ("2.0", "1"),
    ]
    assert table.split()[:3] == ["rank", "window.before", "fragment.f1"]
    assert table.splitlines()[-1].split()[:2] == ["3", "0"]


@pytest.mark.slow
def test_a_sweep_may_be_trained_for_longer(tmp_path, toy):
    for epochs in (2, 4):
        summary = sweep(
            "puddle_rl", tmp_path, {"seed": [0]}, toy["puddle_rl"] | {"train.epochs": epochs}
        )
    assert [(each["trial"], each["step"]) for each in summary["trials"]] == [("trial-000", 4)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grid=seed=0", "--config.window.after=1"], "window.after: 10.0 in the run, 1.0 now"),
        (["--grid=sede=0,1"], "no field sede"),
        (["--grid=window.before=1,-1"], "window.before is -1.0"),
        (["--grid=seed=0,"], "lacks a value"),
        (["--grid=seed=0", "--grid=seed=1"], "twice"),
        (["--grid=data.games=1,2"], "also set some other way"),
        (["--grid=seed=0", "--metric=mse"], "Choose one of: utterance.precision"),
        (["--grid=seed=0", "--parallel=0"], "1 or more"),
        (["--slurm.time=5"], "goes with"),
    ],
)
def test_a_mistake_leaves_a_sweep_untouched(quick, tmp_path, words, message):
    quick("--grid=seed=0")
    before = snapshot(tmp_path)
    assert message in quick(*words, status=2).err
    assert snapshot(tmp_path) == before


def test_a_run_and_a_sweep_do_not_share_a_folder(groundlab, quick, tmp_path, finished):
    assert (
        "holds a run"
        in groundlab("sweep", "--config=puddle_rl", "--workdir", finished, status=2).err
    )
    quick("--grid=seed=0")
    words = ("train", "--config=align_multires", "--workdir", tmp_path / "s")
    assert "holds sweep.json" in groundlab(*words, config=NEAREST, status=2).err


def test_bad_data_in_every_trial_is_a_mistake_that_can_be_corrected(quick, tmp_path):
    absent = {"data.gold": tmp_path / "absent"}
    assert "No such file" in quick("--grid=seed=0,1", config=absent, status=2).err
    assert list(tmp_path.iterdir()) == []
    assert "Every trial failed" in quick("--grid=data.seed=0,1", config=absent, status=2).err
    quick("--grid=seed=0,1")
    assert [row["status"] for row in rows(tmp_path / "s")] == ["finished"] * 2


def test_users_text_is_no_formula_in_the_results(quick, tmp_path):
    quick("--grid=data.feed==1+1")
    assert rows(tmp_path / "s")[0]["data.feed"] == "'=1+1"


def test_commas_in_brackets_part_nothing():
    assert parse_axes("--grid", ["a=(1,2), (3,)", "b=x,y"]) == {
        "a": ["(1,2)", "(3,)"],
        "b": ["x", "y"],
    }


@pytest.mark.slow
class TestSearch:
    @pytest.fixture(autouse=True)
    def optuna(self):
        pytest.importorskip("optuna", reason="needs the search extra: run `make install`")

    @pytest.mark.parametrize("method", ["random", "tpe"])
    def test_a_search_that_is_continued_equals_one_done_at_once(self, tmp_path, method):
        def run(name, points):
            search = Search(
                method, points, {"model.max_events": (1, 4)}, {"window.before": (0.1, 9)}
            )
            summary = sweep(
                "align_multires", tmp_path / name, None, NEAREST, search=search, parallel=2
            )
            return [each["point"] for each in summary["trials"]]

        first, continued = run("a", 6), run("a", 8)
        assert (continued[:6], continued) == (first, run("b", 8))
        assert all(
            type(p["model.max_events"]) is int and 0.1 <= p["window.before"] <= 9 for p in first
        )

    def test_tpe_closes_in_on_the_best_and_away_from_failures(self):
        search, tried = Search("tpe", 40, uniform={"x": (0, 1)}), []
        for _ in range(20):
            points = suggest(search, {"x": 0.0}, tried, 2)
            tried += [(p, None if p["x"] > 0.6 else abs(p["x"] - 0.3)) for p in points]
        later = [loss for _, loss in tried[20:]]
        assert later.count(None) <= 4  # By chance, 8.
        assert sum(loss is not None and loss < 0.15 for loss in later) >= 10  # By chance, 6.

    def test_each_point_is_run_with_each_seed(self, quick):
        words = ("--search=random", "--points=2", "--uniform=window.after=0,9", "--grid=seed=0,1")
        ranking = json.loads(quick(*words, "--choice=model.max_events=1,2", "--json").out)[
            "ranking"
        ]
        assert [row["seeds"] for row in ranking] == [2, 2]
        assert "holds another search" in quick(*words, "--choice=model.max_events=1", status=2).err

    @pytest.mark.parametrize(
        ("flag", "message"),
        [
            ("--log-uniform=window.after=0,9", "above 0"),
            ("--uniform=data.name=1,2", "not a number"),
        ],
    )
    def test_a_bad_range_is_explained(self, quick, flag, message):
        assert message in quick("--search=random", "--points=2", flag, status=2).err
