"""A job's trials share a checkpoint while they train, and end as folders of their own."""

import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from experiments import compare, load_run, sweep
from experiments.analysis.tables import format_comparison
from experiments.runs import serialization
from experiments.runs.folder import Run
from experiments.runs.sharing import JobCheckpoints
from experiments.sweeps.memory import trials_that_fit
from experiments.sweeps.progress import read_progress
from experiments.systems.spatial.batches import StackedTrials
from experiments.systems.spatial.system import SpatialSystem
from tests.experiments.test_keeping import Hill

PEAKS = {"peak": [3, 6, 7]}


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = {"system": f"{Hill.__module__}:Hill", "log": {"every": 1}, "checkpoint": {"every": 2}}
    Path("hill.json").write_text(json.dumps(fields))


@pytest.fixture
def at_each_step(monkeypatch):
    """Sets `Hill`'s hook. Each of a job's saves is over by the time that it is called."""
    save = JobCheckpoints.save
    monkeypatch.setattr(JobCheckpoints, "save", lambda job, *a: save(job, *a) or job.wait())
    return lambda hook: monkeypatch.setattr(Hill, "before_step", staticmethod(hook))


def kill_at(last):
    def hook(step):
        if step == last:
            raise KeyboardInterrupt

    return hook


def saved_steps(folder="s"):
    return [Run(each).checkpoints.steps() for each in sorted(Path(folder).glob("trial-*"))]


def test_a_job_saves_once_for_all_and_a_finished_trial_moves_alone(monkeypatch):
    write = mock.Mock(wraps=serialization.write)
    monkeypatch.setattr(serialization, "write", write)
    sweep("hill.json", "s", PEAKS)
    by_job = [call.args[0].name for call in write.call_args_list if "jobs" in call.args[0].parts]
    assert (by_job, write.call_count) == (["2", "4", "6"], 3 + 8)
    assert saved_steps() == [[3, 6, 8], [6, 8], [6, 7, 8]]
    assert not Path("s/jobs").exists()
    moved = Path("s/trial-000").rename("moved")
    assert [load_run(moved, step).state["step"] for step in ("best", None)] == [3, 8]


def test_a_running_trial_can_be_read(at_each_step):
    def read(step):
        if step == 6 and not seen:
            best, latest = (load_run("s/trial-000", each) for each in ("best", None))
            trial = read_progress(Path("s"))["trials"][0]
            seen.extend([best.weights["step"], latest.state["step"], trial["state"], trial["step"]])

    seen = []
    at_each_step(read)
    sweep("hill.json", "s", PEAKS)
    assert seen == [3, 4, "running", 5]


@pytest.mark.parametrize(("is_damaged", "first"), [(False, 7), (True, 5)])
def test_a_killed_job_goes_on_together_from_its_last_whole_save(at_each_step, is_damaged, first):
    at_each_step(kill_at(8))
    with pytest.raises(KeyboardInterrupt):
        sweep("hill.json", "s", PEAKS)
    if is_damaged:
        next(Path("s").glob("jobs/*/6/trials/*")).write_bytes(b"PK")
    at_each_step((trained := []).append)
    sweep("hill.json", "s", PEAKS)
    assert trained == np.repeat(range(first, 9), 3).tolist()
    assert saved_steps() == [[3, 6, 8], [6, 8], [6, 7, 8]]
    assert [row["step"] for row in Run("s/trial-001").history()] == [*range(1, 9)]
    assert not Path("s/jobs").exists()


def test_train_takes_one_trial_out_of_a_killed_job(at_each_step, groundlab):
    at_each_step(kill_at(5))
    with pytest.raises(KeyboardInterrupt):
        sweep("hill.json", "s", PEAKS)
    at_each_step((trained := []).append)
    groundlab("train", "--config=s/trial-000/config.json", "--workdir=s/trial-000")
    assert (trained, saved_steps()) == ([5, 6, 7, 8], [[3, 6, 8], [2, 4], [2, 4]])


def test_survivors_wait_in_memory_and_pruned_trials_get_their_own_checkpoints(monkeypatch):
    monkeypatch.setattr(serialization, "read_tree", lambda *_: pytest.fail("It was loaded."))
    trials = sweep("hill.json", "s", {"peak": [3, 8, 9, 20]}, prune="median")["trials"]
    assert [each["step"] for each in trials] == [8, 4, 2, 2]
    assert [len(Run(f"s/{each['trial']}").launches) for each in trials] == [1] * 4
    shutil.copytree("s/trial-001", "moved")
    assert (saved_steps("s")[1], Run("moved").checkpoints.steps()) == ([2, 4], [2, 4])
    assert not Path("s/jobs").exists()


@pytest.mark.parametrize(("size", "tried"), [(None, [20, 10, 5, 5, 5, 5]), (1, [5, 5, 5, 5])])
def test_a_job_is_as_wide_as_memory_allows(monkeypatch, size, tried):
    def within_memory(self, others, width, devices):
        widths.append(width)
        if width > 6:
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return stacked(self, others, width, devices)

    widths, stacked = [], Hill.stacked
    monkeypatch.setattr(Hill, "stacked", within_memory)
    monkeypatch.setattr(Hill, "trial_bytes", lambda _: size)
    monkeypatch.setattr("experiments.sweeps.worker.trials_that_fit", lambda *_: 6)
    summary = sweep("hill.json", "s", {"seed": [*range(20)]}, {"train.epochs": 1}, parallel=20)
    assert (widths, {each["status"] for each in summary["trials"]}) == (tried, {"finished"})


def test_each_accelerator_holds_whole_trials():
    device = mock.Mock(memory_stats=lambda: {"bytes_limit": 1000})
    assert [trials_that_fit(size, [device] * 2) for size in (300, 900)] == [4, 1]


def test_a_comparison_of_many_settings_shows_the_best():
    sweep("hill.json", "s", {"peak": [*range(30, 5, -1)]}, {"train.epochs": 2})
    text = format_comparison(compare("s"))
    assert "the best 19 of 24 other settings" in text
    assert ["peak=30 " in text, "peak=6 " in text, "peak=29 " in text] == [True, True, False]


class Reversed(SpatialSystem):
    def evaluate(self, weights):
        return {"distance": -self.config.seed}


@pytest.mark.slow
class TestStacked:
    def test_one_program_scores_the_trials_as_eval_does(self, toy, groundlab, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr("spatial.agent.by_length", lambda *_: pytest.fail("It was alone."))
            grid = {"seed": [0, 1], "env.water_reward": [-1.0, -3.0]}
            trials = sweep("puddle_supervised", "s", grid, toy["puddle_supervised"])["trials"]
        scores = json.loads(groundlab("eval", "s/trial-003", "--json").out)
        logged = trials[3]["validation"]
        assert logged == pytest.approx({name: scores[name] for name in logged}, abs=1e-4)
        assert logged["mse"] != pytest.approx(trials[2]["validation"]["mse"], abs=0.1)

    def test_an_accelerators_vmapped_job_gives_what_a_cpus_does(self, toy, monkeypatch):
        def run(name):
            fields = toy["puddle_supervised"] | {"train.epochs": 2}
            trials = sweep("puddle_supervised", name, {"seed": [1, 2]}, fields)["trials"]
            return [each["validation"]["mse"] for each in trials]

        in_turn = run("a")
        vmapping = functools.partialmethod(StackedTrials.__init__, in_turn=False)
        monkeypatch.setattr(StackedTrials, "__init__", vmapping)
        assert run("b") == pytest.approx(in_turn, rel=1e-3)

    def test_a_subclass_is_asked_itself(self, toy):
        fields = toy["puddle_supervised"] | {"system": f"{__name__}:Reversed", "train.epochs": 1}
        trials = sweep("puddle_supervised", "s", {"seed": [1, 2]}, fields)["trials"]
        assert [each["validation"] for each in trials] == [{"distance": -1}, {"distance": -2}]

    def test_compare_scores_one_run_and_takes_what_the_others_kept(self, toy, monkeypatch):
        sweep("puddle_supervised", "s", {"seed": [1, 2]}, toy["puddle_supervised"])
        monkeypatch.setattr(SpatialSystem, "score", score := mock.Mock(wraps=SpatialSystem.score))
        (kept,) = compare("s/trial-000", "s/trial-001")["comparisons"]
        assert score.call_count == 1
        shutil.rmtree("s/trial-001/validation-scores")
        (scored,) = compare("s/trial-000", "s/trial-001")["comparisons"]
        assert (kept["flips"], kept["p"]) == (scored["flips"], pytest.approx(scored["p"]))


@pytest.mark.slow
@pytest.mark.parametrize("saving", ["jobs/*/4*", "trial-001/checkpoints/8*"])
def test_a_sweep_that_is_killed_while_it_saves_ends_the_same(saving):
    command = [sys.executable, "-m", "experiments", "sweep", "--config=hill.json", "--workdir=s"]
    paths = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(
        [*command, "--grid=peak=3,6,7"], env=paths, stderr=subprocess.DEVNULL
    ) as job:
        while job.poll() is None and not any(Path("s").glob(saving)):
            time.sleep(0.001)
        job.kill()
    assert job.returncode == -signal.SIGKILL
    sweep("hill.json", "s", PEAKS)
    assert saved_steps() == [[3, 6, 8], [6, 8], [6, 7, 8]]
    assert [row["step"] for row in Run("s/trial-002").history()] == [*range(1, 9)]
    assert not Path("s/jobs").exists()
