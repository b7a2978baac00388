import json
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import scipy

from experiments import Search, UsageError, load_run, sweep
from experiments.runs.active import ActiveRun
from experiments.runs.checkpoints import Checkpoints
from experiments.sweeps.progress import read_progress
from experiments.sweeps.pruning import find_poor
from experiments.systems.spatial.system import SpatialSystem
from tests.builders import snapshot
from tests.experiments.counting import Counting


class Curve(Counting):
    """Its score at a step is `level + slope * step + luck * seed`."""

    fields: ClassVar = {"train.epochs": 9, "level": 0.0, "slope": 0.0, "luck": 0.0}

    def evaluate(self, weights):
        config = self.config
        return {"score": config.level + config.slope * weights["step"] + config.luck * config.seed}


@pytest.fixture
def curves(tmp_path, monkeypatch):
    """Sweeps `Curve`. Its state is its step, so an empty folder serves as a checkpoint."""
    monkeypatch.setattr(
        Checkpoints, "save", lambda self, step, *_: (self._folder / str(step)).mkdir(parents=True)
    )
    monkeypatch.setattr(Checkpoints, "prune", lambda *_: None)
    monkeypatch.setattr(Checkpoints, "resumable", lambda self: max(self.steps(), default=0))
    monkeypatch.setattr(Checkpoints, "state", lambda self, step, like: {"step": np.int32(step)})
    config = tmp_path / "curve.json"
    config.write_text(json.dumps({"system": f"{__name__}:Curve", "log": {"every": 1}}))
    return lambda grid, name="s", **more: sweep(config, tmp_path / name, grid, **more)


@pytest.fixture
def optuna():
    pytest.importorskip("optuna", reason="needs the search extra: run `make install`")


def steps(summary):
    return [trial["step"] for trial in summary["trials"]]


class TestPruning:
    @pytest.mark.parametrize(
        ("method", "expected"),
        [("halving", [1, 9, 1, 3, 1, 1, 3, 1, 1]), ("median", [3, 9, 3, 9, 5, 3, 7, 3, 5])],
    )
    def test_each_rung_keeps_the_best_whatever_their_order(self, curves, method, expected):
        summary = curves({"level": [1, 9, 2, 8, 5, 3, 7, 4, 6]}, prune=method)
        assert steps(summary) == expected
        assert summary["ranking"][0]["setting"] == {"level": 9}
        assert [row["pruned_at"] or 9 for row in summary["ranking"]] == sorted(expected)[::-1]

    @pytest.mark.parametrize("method", ["halving", "median"])
    def test_ties_and_a_lone_setting_go_on(self, method):
        assert find_poor(method, dict.fromkeys("abcdef", 1.0)) == set()
        assert find_poor(method, {"a": 1.0}) == find_poor(method, {}) == set()

    def test_seeds_are_judged_by_their_mean_and_a_late_one_follows(self, curves):
        def points(seeds):
            settings = ({"level": 5.0, "luck": -8.0}, {"level": 2.0, "luck": 0.0})
            return [setting | {"seed": seed} for setting in settings for seed in seeds]

        assert steps(curves(points([0, 1]), prune="halving")) == [1, 1, 9, 9]
        rival = [{"level": 50.0, "luck": 0.0, "seed": 0}]
        assert steps(curves(points([0, 1, 2]) + rival)) == [1, 1, 9, 9, 1, 9, 9]

    @pytest.mark.parametrize("calls", [2, 7, 12])
    def test_an_interruption_changes_no_verdict(self, curves, monkeypatch, calls):
        grid, record, left = {"level": [1, 6, 2, 5, 3, 4]}, ActiveRun.record, iter(range(calls))

        def record_some(*arguments):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return record(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(ActiveRun, "record", record_some)
            with pytest.raises(KeyboardInterrupt):
                curves(grid, prune="halving")
        assert steps(curves(grid)) == [1, 9, 1, 3, 1, 1]

    def test_a_pruned_trial_can_be_let_go_on(self, curves, tmp_path):
        summary = curves({"level": [1, 2]}, prune="halving")
        assert summary["trials"][0]["message"] == "At step 1, its setting had score 1."
        (tmp_path / "s/trial-000/failure.json").unlink()
        assert steps(curves({"level": [1, 2]}, prune="none")) == [9, 9]

    def test_a_trial_too_short_for_the_rungs_is_judged_once_or_never(self, curves):
        grid = {"level": [1, 2, 3, 4]}
        two = curves(grid, "two", overrides={"train.epochs": 2}, prune="median")
        one = curves(grid, "one", overrides={"train.epochs": 1}, prune="median")
        assert steps(two) == [1, 1, 2, 2]
        assert {trial["status"] for trial in one["trials"]} == {"finished"}

    @pytest.mark.parametrize(("method", "kept"), [("halving", [5, 6]), ("median", [4, 5, 6])])
    def test_a_nan_is_the_worst_and_spares_no_other(self, curves, monkeypatch, method, kept):
        monkeypatch.setattr(
            Curve, "evaluate", lambda self, _: {"score": self.config.level or np.nan}
        )
        more = {"overrides": {"train.epochs": 2}, "prune": method}
        trials = curves({"level": [5, 2, 0, 6, 3, 4]}, **more)["trials"]
        assert sorted(each["point"]["level"] for each in trials if each["step"] == 2) == kept
        ranking = curves({"level": [1, 0, 2], "seed": [0, 1]}, "all", overrides={"train.epochs": 1})
        assert [(row["mean"], row["failed"]) for row in ranking["ranking"]] == [
            (2, 0),
            (1, 0),
            (None, 2),
        ]

    @pytest.mark.usefixtures("optuna")
    def test_an_adaptive_search_draws_all_its_points(self, curves):
        search = Search("tpe", 8, uniform={"level": (0, 1)})
        trials = curves(None, search=search, prune="halving", parallel=2)["trials"]
        assert (len(trials), {t["status"] for t in trials}) == (8, {"finished", "pruned"})
        assert max(trials, key=lambda t: t["point"]["level"])["status"] == "finished"

    def test_what_cannot_be_pruned_is_refused(self, groundlab, curves, tmp_path, monkeypatch):
        words = ("sweep", "--workdir", tmp_path / "a", "--prune=median")
        assert "is a stage" in groundlab(*words, "--config=align_joint", status=2).err
        assert "one job" in groundlab(*words, "--config=puddle_rl", "--slurm", status=2).err
        assert not (tmp_path / "a").exists()
        monkeypatch.setattr(Curve, "evaluate", lambda *_: {})
        with pytest.raises(UsageError, match="needs validation data"):
            curves({"level": [1, 2]}, prune="median")

    @pytest.mark.slow
    def test_a_survivor_keeps_its_program_and_ends_as_it_would_alone(
        self, tmp_path, toy, finished, monkeypatch
    ):
        widths, stacked = [], SpatialSystem.stacked
        monkeypatch.setattr(SpatialSystem, "stacked", lambda *a: widths.append(a[2]) or stacked(*a))
        monkeypatch.setattr(
            SpatialSystem, "evaluate", lambda self, _: {"distance": self.config.train.learning_rate}
        )
        grid = {"train.learning_rate": [1e-3, 2e-3, 3e-3]}
        summary = sweep("puddle_rl", tmp_path, grid, toy["puddle_rl"], prune="halving")
        assert (steps(summary), widths) == ([6, 1, 1], [3, 3, 3])
        ours, alone = (load_run(each).weights for each in (tmp_path / "trial-000", finished))
        np.testing.assert_allclose(ours["lstm"]["recurrent"], alone["lstm"]["recurrent"], atol=1e-4)


def test_ranking_by_the_best_step_forgives_a_decline(curves, tmp_path):
    points = [{"level": 10.0, "slope": -1.0}, {"level": 0.0, "slope": 0.5}]
    last, best = curves(points), curves(points, rank="best")
    assert [row["mean"] for row in last["ranking"]] == [4.5, 1]
    assert [row["mean"] for row in best["ranking"]] == [9, 4.5]
    assert [trial["ranked_step"] for trial in curves(points)["trials"]] == [1, 9]
    assert (tmp_path / "s/results.csv").read_text().splitlines()[1].endswith(",1")


def test_settings_rank_by_their_mean_with_students_interval(curves, monkeypatch):
    values = {1: [1, 2, 3], 2: [5], 3: [9, None], 4: [None]}
    monkeypatch.setattr(
        Curve, "evaluate", lambda s, _: {"score": float(values[s.config.level][s.config.seed])}
    )
    points = [{"level": x, "seed": n} for x, each in values.items() for n in range(len(each))]
    ranking = curves(points, overrides={"train.epochs": 1})["ranking"]
    assert [row["setting"]["level"] for row in ranking] == [2, 1, 3, 4]
    half = 4.302653 / 3**0.5  # From a table of t with two degrees of freedom.
    assert [row["interval"] for row in ranking[:2]] == [None, pytest.approx((2 - half, 2 + half))]


def test_an_interval_stays_within_the_metrics_range(curves, monkeypatch):
    monkeypatch.setattr(Curve, "bounds", {"score": (0, 1)})
    fields = {"train.epochs": 1, "level": 0.2, "luck": 0.7}
    (row,) = curves({"seed": [0, 1]}, overrides=fields)["ranking"]
    assert 0 < row["interval"][0] < 0.2 < 0.9 < row["interval"][1] < 1


def test_the_examples_of_the_ranked_step_are_kept_and_resampled(curves, tmp_path, monkeypatch):
    def evaluate(self, weights):
        records = [{"score": -abs(int(weights["step"]) - 2) + x} for x in np.linspace(-1, 1, 21)]
        return Curve.summarize(records) | {"per_example": records}

    monkeypatch.setattr(Curve, "evaluate", evaluate)
    (row,) = curves({"seed": [0, 1]}, rank="best")["ranking"]
    expected = scipy.stats.ttest_1samp(np.linspace(-1, 1, 21), 0).confidence_interval()
    assert (row["interval"], row["clusters"]) == (pytest.approx(tuple(expected), rel=0.08), 21)
    kept = tmp_path / "s" / "trial-000" / "validation-scores"
    assert sorted(path.name for path in kept.iterdir()) == ["2.jsonl", "9.jsonl"]

    (kept / "2.jsonl").unlink()  # Seeds that agree are then all that there is.
    (row,) = curves({"seed": [0, 1]})["ranking"]
    assert (row["interval"], row["clusters"]) == (None, 0)


def test_status_follows_a_sweep_while_it_runs(curves, groundlab, tmp_path, monkeypatch):
    seen, evaluate = [], Curve.evaluate

    def watch(self, weights):
        if (self.config.level, weights["step"]) == (2, 4):
            seen.append(read_progress(tmp_path / "s")["trials"])
        return evaluate(self, weights)

    monkeypatch.setattr(Curve, "evaluate", watch)
    curves({"level": [1, 2, 3]}, overrides={"slope": -1.0})
    assert [[t[k] for k in ("state", "step", "latest", "best", "best_step")] for t in seen[0]] == [
        ["finished", 9, -8, 0, 1],
        ["running", 3, -1, 1, 1],
        ["waiting", 0, None, None, None],
    ]
    before = snapshot(tmp_path)
    lines = groundlab("status", tmp_path / "s").out.splitlines()
    assert lines[2].split() == ["trial-001", "finished", "9/9", "-7", "1", "1", "-", "2"]
    assert (lines[-1], snapshot(tmp_path)) == ("3 finished.", before)
    assert not list(tmp_path.rglob(".heartbeat.json"))


def test_time_left_follows_the_pace_and_a_silent_trial_is_not_running(curves, groundlab, tmp_path):
    curves({"level": [1, 2]})
    first, second = (Path(tmp_path, "s", name) for name in ("trial-000", "trial-001"))
    for folder, age in ((first, 0), (second, 3600)):
        (folder / "checkpoints/9").rmdir()
        lines = (folder / "metrics.jsonl").read_text().splitlines(keepends=True)
        (folder / "metrics.jsonl").write_text("".join(lines[:4]))
        beat = {"time": time.time() - age, "seconds_per_step": 60.0}
        (folder / ".heartbeat.json").write_text(json.dumps(beat))
    progress = json.loads(groundlab("status", tmp_path / "s", "--json").out)
    assert [(t["state"], t["seconds_left"]) for t in progress["trials"]] == [
        ("running", 300),
        ("paused", None),
    ]
    assert progress["seconds_left"] == pytest.approx(600)
    assert "1 running. About 0:05:00 left." in groundlab("status", first).out
    assert "holds no run or sweep" in groundlab("status", tmp_path, status=2).err


@pytest.mark.usefixtures("optuna")
def test_tpe_follows_the_results_however_many_trials_could_run_at_once(curves, monkeypatch):
    def levels(name):
        more = {"search": Search("tpe", 8, uniform={"level": (0, 1)}), "parallel": 64}
        trials = curves(None, name, overrides={"train.epochs": 1}, **more)["trials"]
        return [trial["point"]["level"] for trial in trials]

    rising = levels("rising")
    monkeypatch.setattr(Curve, "evaluate", lambda self, _: {"score": -self.config.level})
    falling = levels("falling")
    assert rising[:4] == falling[:4]
    assert np.mean(rising[4:]) > np.mean(falling[4:])


@pytest.mark.usefixtures("optuna")
@pytest.mark.parametrize(("method", "points", "trials"), [("tpe", 8, 8), ("random", 12, 9)])
def test_a_searchs_points_are_distinct_while_any_remain(curves, method, points, trials):
    search = Search(method, points, uniform={"seed": (0, 2)}, choices={"level": (1, 2, 3)})
    assert len(curves(None, search=search, overrides={"train.epochs": 1})["trials"]) == trials
