"""Nothing here leaves the machine: W&B is offline, and MLflow's store is a file."""

import json
import os
import shutil
import struct
import sys
import threading
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from matplotlib.figure import Figure

from experiments import Exhibit, RunError, UsageError, load_config, sweep, train
from experiments.launch import hosts
from experiments.runs import mirror, trackers
from experiments.runs.logs import read_history
from tests.experiments.counting import Counting
from tests.experiments.test_formats import STORED


class Ramp(Counting):
    """Its score is `slope * step`. With a slope below 0, it diverges after the first step."""

    fields: ClassVar = {"train.epochs": 2, "slope": 1.0}

    @classmethod
    def outline(cls, config):
        return super().outline(config)._replace(family="", stacks=True)

    def advance(self, state, steps):
        loss = np.nan if self.config.slope < 0 and state["step"] else 0.5
        return super().advance(state, steps)[0], {"loss": loss}

    def evaluate(self, weights):
        return {"score": self.config.slope * weights["step"]}

    def stacked(self, others, width, devices):
        return Ramps([self, *others])

    @classmethod
    def exhibits(cls, trained, count):
        return {"best": [Exhibit([], Figure(figsize=(1, 1)))], "worst": [Exhibit([])]}


class Ramps:
    devices = "no device"

    def __init__(self, ramps):
        self.ramps = ramps

    def load(self, states):
        self.states = states

    def advance(self, steps):
        pairs = zip(self.ramps, self.states, strict=True)
        self.states, metrics = zip(*(ramp.advance(x, steps) for ramp, x in pairs), strict=True)
        return list(metrics)

    def state(self, index):
        return self.states[index]


@pytest.fixture(autouse=True)
def private(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ramp.json").write_text(json.dumps({"system": f"{__name__}:Ramp", "log": {"every": 1}}))
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
    settings |= {f"WANDB_{name}DIR": tmp_path for name in ("", "CONFIG_", "CACHE_", "DATA_")}
    settings |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    settings |= {"MLFLOW_TRACKING_URI": (tmp_path / "store").as_uri(), "NETRC": tmp_path / "netrc"}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    mirror._sender.cache_clear()


@pytest.fixture
def no_curves(monkeypatch):
    monkeypatch.setattr("experiments.runs.curves.curves", lambda history: None)


@pytest.fixture
def notices(monkeypatch):
    monkeypatch.setattr(mirror._LOG, "warning", lambda text, *x: said.append(text % x))
    return (said := [])


def ramp(to, epochs=2, **more):
    return train(load_config("ramp.json", {"log.to": to, "train.epochs": epochs} | more), "run")


@pytest.mark.slow
class TestMlflow:
    @pytest.fixture
    def client(self, private):
        return pytest.importorskip("mlflow", reason="needs the mlflow extra").MlflowClient()

    def records(self, client):
        found = client.search_runs([client.get_experiment_by_name("groundlab").experiment_id])
        return sorted(found, key=lambda run: run.info.run_name)

    def scores(self, client, run):
        return [
            (m.step, m.value)
            for m in client.get_metric_history(run.info.run_id, "validation/score")
        ]

    def test_a_resumed_run_continues_its_record(self, client, capsys):
        ramp("mlflow")
        ramp("mlflow", epochs=3)
        (run,) = self.records(client)
        assert self.scores(client, run) == [(1, 1), (2, 2), (3, 3)]
        assert (run.data.params["train.epochs"], run.data.tags["train.epochs"]) == ("2", "3")
        assert (run.info.status, run.data.metrics["train/loss"]) == ("FINISHED", 0.5)
        plots = client.list_artifacts(run.info.run_id, "plots")
        assert {plot.path for plot in plots} == {"plots/curves.png", "plots/best-1.png"}
        assert capsys.readouterr().out == ""

    def test_stacked_trials_have_a_record_each(self, client, no_curves):
        sweep("ramp.json", "s", {"slope": [2, -1]}, {"log.to": "mlflow"})
        assert set(json.loads(Path("s/sweep.json").read_text())["widths"].values()) == {2}
        assert [
            (run.info.run_name, run.info.status, self.scores(client, run))
            for run in self.records(client)
        ] == [("s/trial-000", "FINISHED", [(1, 2), (2, 4)]), ("s/trial-001", "FAILED", [(1, -1)])]

    def test_a_copy_has_its_own_record_and_a_moved_run_keeps_its(self, client, no_curves):
        ramp("mlflow")
        shutil.copytree("run", "copy")
        Path("run").rename("moved")
        for folder, epochs in (("copy", 4), ("moved", 3)):
            train(load_config(f"{folder}/config.json", {"train.epochs": epochs}), folder)
        found = [(run.info.run_name, len(self.scores(client, run))) for run in self.records(client)]
        assert found == [("copy", 4), ("run", 3)]

    def test_a_deleted_experiment_is_refused_at_the_start(self, client):
        client.delete_experiment(client.create_experiment("groundlab"))
        with pytest.raises(UsageError, match="has been deleted"):
            ramp("mlflow")
        assert not Path("run").exists()

    def test_what_an_outage_lost_is_sent_later(self, client, no_curves, notices):
        def refuse(*_, **__):
            raise ConnectionError("refused")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(type(client), "log_batch", refuse)
            assert ramp("mlflow") == {"score": 2}
        assert [notice.split(".")[0] for notice in notices] == [
            "Training goes on, but mlflow failed",
            "mlflow may lack some of run",
        ]
        ramp("mlflow")
        (run,) = self.records(client)
        assert (self.scores(client, run), run.info.status) == ([(1, 1), (2, 2)], "FINISHED")

    def test_a_run_of_an_earlier_release_is_sent_whole(self, client, no_curves, monkeypatch):
        monkeypatch.setattr(mirror.Mirror, "_exhibits", lambda self: {})
        copy = shutil.copytree(STORED / "value_map", Path("old"))
        last = train(load_config(copy / "config.json", {"log.to": "mlflow"}), copy)
        (run,) = self.records(client)
        assert run.data.metrics["train/loss"] == read_history(copy)[-1]["train.loss"]
        assert last == {
            k.removeprefix("validation/"): v for k, v in run.data.metrics.items() if k[0] == "v"
        }


@pytest.mark.slow
class TestWandb:
    @pytest.fixture
    def wandb(self, private, no_curves):
        wandb = pytest.importorskip("wandb", reason="needs the wandb extra")
        yield wandb
        wandb.teardown()

    def launches(self, wandb):
        """Returns the run and the history in each offline file, which is a short LevelDB log."""
        wandb.teardown()
        found = []
        for path in Path("wandb").glob("offline-run-*/*.wandb*"):
            data, records = path.read_bytes()[7:], []
            while data:
                _, size, _ = struct.unpack("<IHB", data[:7])
                records.append(wandb.proto.wandb_internal_pb2.Record.FromString(data[7 : 7 + size]))
                data = data[7 + size :]
            rows = [
                {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in row}
                for row in (each.history.item for each in records if each.HasField("history"))
            ]
            found.append((next(each.run for each in records if each.HasField("run")), rows))
        return sorted(found, key=lambda pair: (pair[0].display_name, len(pair[1])))

    def scores(self, rows):
        return [(row["step"], row["validation/score"]) for row in rows if "validation/score" in row]

    def test_stacked_trials_have_a_record_each_and_keep_it_when_resumed(self, wandb):
        for epochs in (1, 2):
            sweep("ramp.json", "s", {"slope": [2, 3]}, {"log.to": "wandb", "train.epochs": epochs})
        runs, histories = zip(*self.launches(wandb), strict=True)
        assert runs[0].run_id == runs[1].run_id != runs[2].run_id == runs[3].run_id
        assert {(run.project, run.run_group) for run in runs} == {("groundlab", "s")}
        assert [*map(self.scores, histories[1::2])] == [[(1, 2), (2, 4)], [(1, 3), (2, 6)]]
        assert {item.key: item.value_json for item in runs[3].config.update}["slope"][0] == "3"
        assert histories[3][-1]["plots/best-1.format"] == "png"

    def test_nothing_about_the_machine_is_sent(self, wandb):
        ramp("wandb")
        ((run, _),) = self.launches(wandb)
        assert (run.host, run.git.commit) == ("unknown", "")
        (log,) = Path("wandb").glob("offline-run-*/*.wandb*")
        assert sys.executable.encode() not in log.read_bytes()
        assert [path.name for path in (log.parent / "files").iterdir()] == ["media"]

    @pytest.mark.parametrize("project", ["team/work", "x" * 200, " "])
    def test_a_name_that_it_forbids_is_refused_at_the_start(self, wandb, project):
        with pytest.raises(UsageError, match=r"log\.project"):
            ramp("wandb", **{"log.project": project})
        assert not Path("run").exists()


@pytest.fixture
def fake(monkeypatch):
    """Puts a class in W&B's place."""
    monkeypatch.setattr(trackers, "import_extra", lambda *_, **__: None)
    return lambda record: monkeypatch.setitem(trackers.RECORDS, "wandb", record)


def test_a_tracker_that_hangs_holds_up_neither_training_nor_later_runs(fake, monkeypatch, notices):
    fake(lambda *_: threading.Event().wait())
    monkeypatch.setattr(mirror, "_PATIENCE", 0.1)
    assert ramp("wandb") == {"score": 2}
    monkeypatch.setattr(mirror, "_TICK", 1e6)  # A second wait would never end.
    assert ramp("wandb", epochs=3) == {"score": 3}
    assert ["may lack some of run" in notice for notice in notices] == [True, True]


def test_a_tracker_that_fails_hides_no_error_of_the_run(fake, notices):
    fake(lambda *_: 1 / 0)
    with pytest.raises(RunError, match="NaN"):
        ramp("wandb", slope=-1)
    assert "ZeroDivisionError" in notices[0]


def test_only_the_leader_logs(fake, monkeypatch):
    ramp("none")
    fake(lambda *_: opened.append(1) or 1 / 0)
    opened = []
    with monkeypatch.context() as patch:
        patch.setattr(hosts, "by_leader", lambda action: {})  # As on any other host.
        ramp("wandb")
        ramp("wandb", epochs=3)
    assert not opened
    ramp("wandb", epochs=3)
    assert opened


def test_a_bad_or_absent_tracker_is_refused_before_anything_is_written(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(UsageError, match="none, wandb, mlflow"):
        ramp("neptune")
    with pytest.raises(UsageError, match=r"groundlab\[wandb\]"):
        ramp("wandb")
    with pytest.raises(UsageError, match=r"groundlab\[wandb\]"):
        sweep("ramp.json", "run", {"slope": [1, 2]}, {"log.to": "wandb"})
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("tracker", "variable", "off", "on"),
    [
        ("wandb", "WANDB_ERROR_REPORTING", "false", "true"),
        ("mlflow", "MLFLOW_DISABLE_TELEMETRY", "true", "false"),
    ],
)
def test_telemetry_is_off_before_the_import_unless_chosen(monkeypatch, tracker, variable, off, on):
    monkeypatch.setattr(trackers, "import_extra", lambda *_, **__: os.environ[variable])
    monkeypatch.delenv(variable)
    assert trackers._library(tracker) == off
    monkeypatch.setenv(variable, on)
    assert trackers._library(tracker) == on
