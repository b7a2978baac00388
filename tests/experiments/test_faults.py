import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import chex
import numpy as np
import pytest
from orbax.checkpoint import v1 as ocp

from experiments import load_config, load_run, train
from experiments.runs.backlog import Snapshot
from experiments.runs.checkpoints import Checkpoints
from experiments.runs.folder import Run
from experiments.storage.files import write_text
from experiments.systems.spatial.system import SpatialSystem
from tests.builders import snapshot
from tests.experiments.test_training import on_cpu

# After a failed read or write, TensorStore's other requests call back into a closed loop.
late_callbacks = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
pytestmark = [pytest.mark.slow, on_cpu, late_callbacks]


def assert_same(folder, finished):
    ours, theirs = load_run(folder), load_run(finished)
    assert (ours.step, ours.history) == (theirs.step, theirs.history)
    chex.assert_trees_all_equal(ours.state, theirs.state)


def resuming(finished, folder):
    return "train", f"--config={finished / 'config.json'}", f"--workdir={folder}"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(groundlab, monkeypatch, tmp_path, finished, number):
    advance, before = SpatialSystem.advance, signal.getsignal(number)

    def signal_in_step_2(self, state, steps):
        if state.epoch == 1:
            signal.raise_signal(number)
        return advance(self, state, steps)

    monkeypatch.setattr(SpatialSystem, "advance", signal_in_step_2)
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    signal.signal(number, usual)  # A job in the background starts with SIGINT ignored.
    try:
        groundlab(*resuming(finished, tmp_path), status=128 + number)
        assert signal.getsignal(number) == usual
    finally:
        signal.signal(number, before)
    assert Run(tmp_path).checkpoints.steps()[-1] == 2
    groundlab(*resuming(finished, tmp_path))
    assert_same(tmp_path, finished)


def test_a_kill_in_the_middle_of_a_save_loses_only_that_save(groundlab, tmp_path, finished):
    words = resuming(finished, tmp_path)
    command = [sys.executable, "-m", "experiments", *words]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(tmp_path.glob("checkpoints/6*")):
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert 3 in Run(tmp_path).checkpoints.steps()
    groundlab(*words)
    assert_same(tmp_path, finished)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["3", "6"]


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(groundlab, tmp_path, finished, damage):
    copy = shutil.copytree(finished, tmp_path / "copy")
    files = [path for path in (copy / "checkpoints/6/weights").rglob("*") if path.is_file()]
    for path in (each for each in files if each.parent.name == "d"):
        contents = bytearray(path.read_bytes())
        contents[len(contents) // 2] ^= 1
        path.write_bytes(contents if damage == "flip" else contents[:9])
        if damage == "delete":
            path.unlink()

    printed = groundlab("eval", copy, "--json")
    assert (json.loads(printed.out)["step"], "Falling back" in printed.err) == (3, True)
    assert "6 cannot be read" in groundlab("eval", copy, "--step=6", status=2).err
    assert "Falling back" in groundlab(*resuming(finished, copy)).err
    assert_same(copy, finished)
    assert (copy / "checkpoints" / "6.damaged").is_dir()


def test_arrays_that_read_well_but_differ_count_as_damage(monkeypatch, tmp_path):
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(1, Snapshot.take({}, {"x": np.ones(2)}, {"w": np.ones(2)}))
    monkeypatch.setattr(ocp, "load", lambda *_, **__: {"w": np.zeros(2)})
    with pytest.raises(ValueError, match=r"checksum of its weights.*There is no earlier one"):
        checkpoints.resumable()
    assert checkpoints.steps() == [1]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (OSError(errno.EIO, "Input/output error"), 2),
        (ValueError("Error reading local file [OS error 116: Stale file handle]"), 2),
        (ValueError("UNAVAILABLE: the bucket did not answer"), 2),
        (RuntimeError("CUDA_ERROR_OUT_OF_MEMORY"), 1),
    ],
)
def test_the_machines_fault_withdraws_no_step(
    groundlab, monkeypatch, tmp_path, finished, error, status
):
    def fail(*_, **__):
        raise Exception("Encountered an error while reading") from error

    copy = shutil.copytree(finished, tmp_path / "copy")
    before = snapshot(copy / "checkpoints")
    monkeypatch.setattr(ocp, "load", fail)
    assert "Falling back" not in groundlab(*resuming(finished, copy), status=status).err
    assert snapshot(copy / "checkpoints") == before


def test_an_error_that_passes_is_tried_again(monkeypatch, finished):
    load, errors = ocp.load, [ValueError("something odd")]

    def flaky(*args, **options):
        if errors:
            raise errors.pop()
        return load(*args, **options)

    monkeypatch.setattr(ocp, "load", flaky)
    assert (load_run(finished).step, errors) == (6, [])


def test_a_disk_that_fills_loses_nothing(groundlab, tmp_path, toy, finished):
    train(load_config("puddle_rl", toy["puddle_rl"] | {"train.epochs": 3}), tmp_path / "run")
    write_text(tmp_path / "out", "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8_000, limits[1]))  # Too little for a checkpoint.
    try:
        printed = groundlab(*resuming(finished, tmp_path / "run"), status=2)
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            write_text(tmp_path / "out", "new" * 8_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert re.search(r"run/.*: File too large. What was saved before is whole", printed.err)
    assert (tmp_path / "out").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "run"]
    groundlab(*resuming(finished, tmp_path / "run"))
    assert_same(tmp_path / "run", finished)


def test_a_read_only_folder_is_named_before_any_work(groundlab, monkeypatch, tmp_path, finished):
    def refuse(path, *_, **__):
        raise PermissionError(errno.EACCES, "Permission denied", os.fspath(path))

    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind root.
    monkeypatch.setattr(os, "mkdir", refuse)
    words = ("predict", finished, "--instruction=go", "--output", tmp_path / "a" / "b")
    assert f"{tmp_path} is read-only" in groundlab(*words, status=2).err
    printed = groundlab(*resuming(finished, tmp_path / "a"), status=2)
    assert f"{tmp_path / 'a'}: Permission denied" in printed.err


def test_no_output_goes_into_a_runs_own_files(groundlab, tmp_path, files, finished):
    before, inputs = snapshot(finished), [f"--{k}={files[k]}" for k in ("utterances", "events")]
    for words in [
        ("eval", finished, "--per-example", finished / "checkpoints" / "6" / "_new"),
        ("align", *inputs, "--workdir", tmp_path, "--output", tmp_path / "config.json"),
    ]:
        assert "would be overwritten" in groundlab(*words, status=2).err
    assert (snapshot(finished), snapshot(tmp_path)) == (before, {})


def test_an_asset_of_another_system_is_protected_too(groundlab, tmp_path, finished):
    copy = shutil.copytree(finished, tmp_path / "copy")
    manifest = json.loads((copy / "run.json").read_text())
    manifest["assets"].append("grammar")
    (copy / "run.json").write_text(json.dumps(manifest))
    (copy / "grammar.json").write_text("{}")
    printed = groundlab("eval", copy, "--per-example", copy / "grammar.json", status=2)
    assert "would be overwritten" in printed.err


def test_a_vast_grid_is_refused_before_it_is_listed(groundlab, tmp_path):
    values = ",".join(map(str, range(1, 1001)))
    grid = [f"--grid={field}={values}" for field in ("seed", "data.seed", "data.maps", "log.every")]
    printed = groundlab("sweep", "--config=puddle_rl", *grid, "--workdir", tmp_path, status=2)
    assert f"That is {10**12} trials" in printed.err


def test_flags_name_a_tables_columns(groundlab, tmp_path):
    (tmp_path / "u").write_bytes("Zeit;Text\n0:05;Müller schießt\n".encode("cp850"))
    (tmp_path / "e").write_bytes("Wann;Wer\n4,5;Müller\n".encode("cp850"))
    words = ["align", "--utterances", tmp_path / "u", "--events", tmp_path / "e"]
    words += ["--utterance-columns=start=Zeit", "--event-columns=time=Wann", "--encoding=cp850"]
    printed = groundlab(*words, config={"model.name": "nearest", "names.attributes": "Wer"})
    assert json.loads(printed.out)["fragments"] == [{"start": 0, "end": 14, "events": [0]}]
