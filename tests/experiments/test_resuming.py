"""What may change between two launches of a run or a sweep, and what must not pass quietly."""

import json
import shutil
import subprocess
import sys

import jax
import pytest

from experiments import load_config, load_run, train
from experiments.errors import UsageError
from experiments.storage.relocation import relocate
from tests.builders import write_files

SPLITS = ("train", "validation", "test")


@pytest.fixture(scope="module")
def short(toy):
    return toy["puddle_supervised"] | {"train.epochs": 2, "checkpoint.every": 1}


@pytest.fixture
def project(tmp_path, task_files, short):
    """Returns a folder with its own data, and a function that gives the config's fields there."""
    shutil.copytree(task_files["train"].parent, tmp_path / "old" / "data")
    return (
        tmp_path / "old",
        lambda at: short | {f"data.{s}": at / "data" / f"{s}.jsonl" for s in SPLITS},
    )


def sweep(groundlab, folder, fields, seeds="0", **more):
    flags = ["--config=puddle_supervised", f"--grid=seed={seeds}", "--parallel=1", "--json"]
    return groundlab("sweep", *flags, f"--workdir={folder / 'sweep'}", config=fields, **more)


def test_a_moved_project_is_scored_and_resumed(groundlab, project, tmp_path):
    old, fields = project
    train(load_config("puddle_supervised", fields(old)), old / "runs" / "a")
    before = groundlab("eval", old / "runs" / "a", "--json").out
    run = old.rename(tmp_path / "new") / "runs" / "a"
    assert groundlab("eval", run, "--json").out == before

    changes = {"train.epochs": 3, "checkpoint.keep": 1, "log.every": 2}
    printed = groundlab(
        "train", f"--config={run / 'config.json'}", f"--workdir={run}", config=changes
    )
    assert "from step 2" in printed.err
    assert load_run(run).config.data.train == str(tmp_path / "new" / "data" / "train.jsonl")

    renamed = (tmp_path / "new" / "data" / "validation.jsonl").rename(tmp_path / "held.jsonl")
    assert "validation.jsonl" in groundlab("eval", run, status=2).err
    assert (
        json.loads(groundlab("eval", run, "--json", config={"data.validation": renamed}).out)[
            "count"
        ]
        == 10
    )


def test_a_sweep_moves_with_its_data_and_refuses_other_data(groundlab, project, tmp_path):
    old, fields = project
    sweep(groundlab, old, fields(old))
    new = old.rename(tmp_path / "new")
    ranking = json.loads(sweep(groundlab, new, fields(new) | {"checkpoint.keep": 1}, "0,1").out)[
        "ranking"
    ]
    assert ranking[0]["seeds"] == 2

    (new / "sweep" / "trial-000" / "metrics.jsonl").unlink()
    assert "metrics.jsonl is missing" in sweep(groundlab, new, fields(new), "0,1").err

    shutil.copy(new / "data" / "test.jsonl", new / "data" / "validation.jsonl")
    assert (
        "validation data has changed" in sweep(groundlab, new, fields(new), "0,1,2", status=2).err
    )
    assert not (new / "sweep" / "trial-002").exists()


def test_a_split_that_has_changed_or_gone_is_not_scored(groundlab, project, tmp_path):
    old, fields = project
    train(load_config("puddle_supervised", fields(old)), run := old / "runs" / "a")
    test, before = old / "data" / "test.jsonl", groundlab("eval", run, "--split=test").out
    original = test.rename(tmp_path / "original")

    shutil.copy(old / "data" / "train.jsonl", test)
    for words in (("eval", run, "--split=test"), ("eval", run, "--split=all")):
        assert "test data has changed" in groundlab(*words, status=2).err
    test.rename(old / "test.jsonl")  # Another file of that name.
    assert f"{test}" in groundlab("eval", run, "--split=test", status=2).err
    assert load_run(run).config.data.test == str(test)
    original.rename(old / "test.jsonl")
    assert groundlab("eval", run, "--split=test").out == before

    shutil.copy(old / "test.jsonl", old / "data" / "validation.jsonl")
    assert "validation data has changed" in groundlab("eval", run, status=2).err


def test_with_no_digest_only_files_that_moved_together_are_adopted(tmp_path):
    fields = {f"data.{s}": str(tmp_path / "old" / "data" / s) for s in SPLITS}
    write_files(tmp_path / "old", {"data/train": b"", "data/validation": b"", "test": b""})
    assert relocate(fields, tmp_path / "old" / "run") == fields
    new = (tmp_path / "old").rename(tmp_path / "new")
    moved = {f"data.{s}": str(new / "data" / s) for s in ("train", "validation")}
    assert relocate(fields, new / "run") == fields | moved


def test_values_that_explode_stop_a_run_though_they_are_finite(groundlab, short, tmp_path):
    fields = short | {"train.learning_rate": 30}
    printed = groundlab(
        "train", "--config=puddle_supervised", f"--workdir={tmp_path}", config=fields, status=1
    )
    assert "exploded" in printed.err


@pytest.mark.slow
def test_a_truncated_checkpoint_gets_one_notice(finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    for path in (run / "checkpoints" / "6").rglob("d/*"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    command = [sys.executable, "-m", "experiments", "inspect", run, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.count("Falling back") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_batch_larger_than_the_data_is_all_of_it(short, tmp_path):
    for size in (40, 10**9):
        train(
            load_config("puddle_supervised", short | {"train.batch_size": size}),
            tmp_path / str(size),
        )
    ours, theirs = (jax.tree.leaves(load_run(tmp_path / str(size)).weights) for size in (40, 10**9))
    assert all((a == b).all() for a, b in zip(ours, theirs, strict=True))


def test_a_field_with_config_before_it_is_pointed_to_the_field():
    with pytest.raises(UsageError, match=r"Did you mean seed\?"):
        load_config("puddle_rl", {"config.seed": 1})
