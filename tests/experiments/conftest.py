import pytest

from alignment import format_records
from experiments import load_config, train
from experiments.cli import main
from spatial import format_tasks


@pytest.fixture(scope="session")
def task_files(tmp_path_factory, generated):
    folder = tmp_path_factory.mktemp("tasks")
    splits = {"train": generated[:40], "validation": generated[40:50], "test": generated[50:60]}
    for name, tasks in splits.items():
        (folder / f"{name}.jsonl").write_text(format_tasks(tasks))
    return {name: folder / f"{name}.jsonl" for name in splits}


@pytest.fixture(scope="session")
def toy(task_files):
    """Overrides for a six-epoch run of each config. From reward, the memory wraps around."""
    shared = {f"data.{name}": path for name, path in task_files.items()}
    shared |= {"train.epochs": 6, "log.every": 1, "checkpoint.every": 3, "model.channels": (3,)}
    reward = {
        "train.warmup_episodes": 8,
        "train.episodes_per_epoch": 8,
        "train.updates_per_epoch": 4,
        "train.replay_size": 20,
        "train.target_period": 2,
    }
    return {"puddle_rl": shared | reward, "puddle_supervised": shared}


@pytest.fixture(scope="session")
def finished(tmp_path_factory, toy):
    """A finished run from reward, which tests must not change."""
    folder = tmp_path_factory.mktemp("runs") / "finished"
    train(load_config("puddle_rl", toy["puddle_rl"]), folder)
    return folder


@pytest.fixture
def groundlab(capsys):
    """Runs a command and returns what it printed. A refusal must be a message and no more."""

    def run(*words, config=None, status=0):
        flags = [f"--config.{name}={value}" for name, value in (config or {}).items()]
        capsys.readouterr()
        actual = main([*map(str, words), *flags])
        printed = capsys.readouterr()
        assert actual == status, printed.err
        if status:
            assert printed.out == ""
            assert printed.err.count("groundlab: ") == 1
        return printed

    return run


@pytest.fixture(scope="session")
def files(tmp_path_factory, simulated):
    folder, (corpus, gold) = tmp_path_factory.mktemp("corpus"), simulated
    records = {"utterances": corpus.utterances, "events": corpus.events, "gold": gold}
    for name, items in records.items():
        (folder / name).write_text(format_records(items))
    return {name: folder / name for name in records}


@pytest.fixture(scope="session")
def own(files):
    fields = {f"data.{name}": path for name, path in files.items()}
    return fields | {"model.parser": "none", "data.validation_games": "1"}


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, own):
    folder = tmp_path_factory.mktemp("runs") / "fitted"
    train(load_config("align_multires", own | {"checkpoint.keep": 3}), folder)
    return folder
