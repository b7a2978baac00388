"""What a run keeps between launches: its best step, its history and its arithmetic."""

import json
import math
import os
import shutil
import signal
import time
from pathlib import Path
from typing import ClassVar

import jax
import pytest

from experiments import load_config, load_run, train
from experiments.launch import slurm
from experiments.launch.runtime import Runtime
from experiments.runs.folder import Run
from tests.experiments.counting import Counting
from tests.experiments.test_tracking import Ramps


class Hill(Counting):
    """Its score is NaN at step 1, and highest at the step `peak`. `before_step` is a hook."""

    fields: ClassVar = {"train.epochs": 8, "peak": 3.0}
    before_step = staticmethod(lambda step: None)

    @classmethod
    def outline(cls, config):
        return super().outline(config)._replace(family="", stacks=True)

    def advance(self, state, steps):
        self.before_step(int(state["step"]) + 1)
        return super().advance(state, steps)

    def evaluate(self, weights):
        step = int(weights["step"])
        return {"score": math.nan if step == 1 else -abs(step - self.config.peak)}

    def stacked(self, others, width, devices):
        return Ramps([self, *others])


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = {"system": f"{__name__}:Hill", "log": {"every": 1}, "checkpoint": {"every": 4}}
    Path("hill.json").write_text(json.dumps(fields))


def climb(epochs=8, **fields):
    train(load_config("hill.json", {"train.epochs": epochs} | fields), "run")
    return Run("run")


def test_the_best_step_is_the_best_that_was_validated_and_displaces_no_other():
    assert climb().checkpoints.steps() == [3, 4, 8]
    assert climb(epochs=12).checkpoints.steps() == [3, 8, 12]
    assert load_run("run", "best").validation == {"score": 0}


def test_the_history_outlives_the_checkpoints():
    history = (climb(epochs=2).folder / "metrics.jsonl").read_text()
    for launches in (1, 2):
        shutil.rmtree("run/checkpoints")
        climb(epochs=2)
        assert Path("run/metrics-superseded.jsonl").read_text() == history * launches


@pytest.mark.parametrize("command", [["train"], ["sweep", "--grid=seed=0"]])
def test_a_resume_inherits_the_precision_and_the_determinism(groundlab, monkeypatch, command):
    def launch(epochs, *flags):
        """As in a new process."""
        monkeypatch.setenv("XLA_FLAGS", usual)
        words = (*command, "--config=hill.json", "--workdir=run", *flags)
        try:
            groundlab(*words, config={"train.epochs": epochs})
        finally:
            jax.config.update("jax_default_matmul_precision", None)
        last = Run(next(Path().rglob("run.json")).parent).launches[-1]
        return last["precision"], "deterministic" in last["xla_flags"]

    usual, _ = os.environ["XLA_FLAGS"], jax.devices()
    monkeypatch.setattr(Runtime, "_split_cpu", lambda _: None)
    assert launch(1, "--precision=highest", "--deterministic") == ("highest", True)
    assert launch(2) == ("highest", True)
    assert launch(3, "--precision=high", "--no-deterministic") == ("high", False)


def test_a_resume_from_python_inherits_the_precision_too():
    with jax.default_matmul_precision("highest"):
        climb(epochs=1)
    assert [each["precision"] for each in climb(epochs=2).launches] == ["highest"] * 2
    assert jax.config.values["jax_default_matmul_precision"] is None


@pytest.fixture
def requeued():
    """Stands in for submitit's handler. It has the steps that were saved when that was called."""
    pytest.importorskip("submitit", reason="needs the slurm extra")

    def requeue(*_):
        saved.extend(Run("run").checkpoints.steps())
        raise SystemExit

    before = {number: signal.getsignal(number) for number in (signal.SIGUSR2, signal.SIGTERM)}
    signal.signal(signal.SIGUSR2, requeue)
    yield (saved := [])
    for number, handler in before.items():
        signal.signal(number, handler)


def signal_in_step_6(monkeypatch, *numbers, then=lambda: None):
    def hook(step):
        if step == 6:
            for number in numbers:
                signal.raise_signal(number)
            then()

    monkeypatch.setattr(Hill, "before_step", staticmethod(hook))


@pytest.mark.parametrize("numbers", [[signal.SIGUSR2], [signal.SIGTERM, signal.SIGUSR2]])
def test_a_slurm_job_saves_before_it_is_queued_again(monkeypatch, requeued, numbers):
    signal_in_step_6(monkeypatch, *numbers)
    with pytest.raises(SystemExit):
        slurm._Requeued(climb, notice=90)()
    assert requeued == [3, 4, 6]


def test_it_is_queued_again_though_its_chunk_outlasts_the_notice(monkeypatch, requeued):
    signal_in_step_6(monkeypatch, signal.SIGUSR2, then=lambda: time.sleep(60))
    with pytest.raises(SystemExit):
        slurm._Requeued(climb, notice=0.1)()
    assert requeued == [3, 4]


def test_a_job_that_may_have_been_cancelled_saves_and_is_not_queued(monkeypatch, requeued):
    signal_in_step_6(monkeypatch, signal.SIGTERM)
    slurm._Requeued(climb, notice=90)()
    assert (requeued, [each["step"] for each in Run("run").launches]) == ([], [0, 6])
