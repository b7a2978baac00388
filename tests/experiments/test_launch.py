import json
import os
import shutil
import socket
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest
from etils.epath import backend, gpath

import alignment
import spatial
from experiments import load_config, load_run, sweep, train, write_report
from experiments.runs import serialization
from spatial.learning import LEARNERS
from tests.builders import task

pytestmark = pytest.mark.slow

MAIN = "import sys; from experiments.cli import main; sys.exit(main())"


def launch(*words, config, devices=1, script=MAIN, **variables):
    flags = [f"--config.{name}={value}" for name, value in config.items()]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment = {k: v for k, v in environment.items() if not k.lower().endswith("_proxy")}
    command, pipe = [sys.executable, "-c", script, *map(str, words), *flags], subprocess.PIPE
    return subprocess.Popen(
        command, env=environment | variables, stdout=pipe, stderr=pipe, text=True
    )


def finish(*processes, status=0):
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), outputs
    return outputs


def two_processes(*words, config, status=0):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        flags = (f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2")
    processes = [launch(*words, *flags, f"--process-id={i}", config=config) for i in range(2)]
    return finish(*processes, status=status)


def assert_same_run(ours, theirs):
    chex.assert_trees_all_close(load_run(ours).state, load_run(theirs).state, atol=1e-4)


def test_a_sweep_moves_from_one_device_to_four_and_matches(tmp_path, toy, finished):
    config, seeds = toy["puddle_rl"], {"seed": [0, 1, 2, 3, 4]}
    train(load_config("puddle_rl", config | {"seed": 4}), tmp_path / "alone")
    sweep("puddle_rl", tmp_path / "four", seeds, config | {"train.epochs": 3})
    words = ("sweep", "--config=puddle_rl", "--grid=seed=0,1,2,3,4", "--workdir", tmp_path / "four")
    ((_, log),) = finish(launch(*words, config=config, devices=4))
    assert "4 devices" in log
    assert [len(each["devices"]) for each in load_run(tmp_path / "four/trial-002").launches][1] == 4
    assert_same_run(tmp_path / "four/trial-000", finished)
    assert_same_run(tmp_path / "four/trial-004", tmp_path / "alone")


def test_trials_that_share_no_program_take_a_device_each(tmp_path):
    config = {"model.name": "nearest", "data.games": 1, "data.minutes": 2}
    words = ("sweep", "--config=align_joint", "--grid=data.seed=0,1,2", "--workdir", tmp_path)
    ((_, log),) = finish(launch(*words, config=config, devices=3))
    assert all(f"1 of 3 devices (cpu:{index})" in log for index in range(3))
    assert (tmp_path / "results.csv").read_text().count("finished") == 3


def test_reading_a_run_leaves_the_accelerator_alone(finished):
    script = "import os, sys; from experiments.cli import main; status = main(); "
    script += "sys.exit(status or os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] != 'false')"
    ((out, _),) = finish(
        launch("inspect", finished, config={}, script=script, JAX_PLATFORMS="cuda")
    )
    assert "Parameters" in out


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine with no accelerator")
def test_a_backend_that_cannot_start_is_not_damage(tmp_path, finished):
    copy = shutil.copytree(finished, tmp_path / "run")
    words = ("train", "--config", copy / "config.json", "--workdir", copy)
    ((_, log),) = finish(launch(*words, config={}, JAX_PLATFORMS="cuda"), status=2)
    assert ("cannot start its backend" in log, load_run(copy).step) == (True, 6)


def test_a_run_moves_to_two_processes_and_back_and_matches(tmp_path, toy, finished):
    config, words = (
        toy["puddle_rl"],
        ("train", "--config=puddle_rl", "--workdir", tmp_path, "--json"),
    )
    train(load_config("puddle_rl", config | {"train.epochs": 1}), tmp_path)
    (out, log), (other_out, other_log) = two_processes(*words, config=config | {"train.epochs": 5})
    assert (json.loads(out)["step"], other_out) == (5, "")
    assert ("share each batch" in log, "Training" in other_log, "step" in other_log) == (
        True,
        False,
        False,
    )
    train(load_config("puddle_rl", config), tmp_path)
    assert [each["processes"] for each in load_run(tmp_path).launches] == [1, 2, 1]
    chex.assert_trees_all_close(load_run(tmp_path).history, load_run(finished).history, atol=1e-4)
    assert_same_run(tmp_path, finished)

    refusals = two_processes(*words, config=config | {"seed": 1}, status=2)
    assert all("seed: 0 in the run, 1 now" in log for _, log in refusals)


def test_a_sweep_across_two_processes_matches(tmp_path, toy, finished):
    words = ("sweep", "--config=puddle_rl", "--grid=train.learning_rate=1e30,1e-3", "--json")
    (out, _), _ = two_processes(*words, "--workdir", tmp_path, config=toy["puddle_rl"])
    assert [each["status"] for each in json.loads(out)["trials"]] == ["diverged", "finished"]
    assert_same_run(tmp_path / "trial-001", finished)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
class TestLowering:
    """This shows that the programs can be built for an accelerator, not that they run on one."""

    @staticmethod
    def lowered(platform, function, *args):
        return jax.export.export(jax.jit(function), platforms=[platform])(*args).mlir_module()

    @pytest.mark.parametrize("name", ["reward", "supervised"])  # test_belief.py has the third.
    def test_a_learners_step(self, platform, name):
        tasks, learner, key = [task()], LEARNERS[name](), jax.random.key(0)
        vocabulary = spatial.Vocabulary.from_tasks(tasks)
        data, model = (
            spatial.encode_tasks(tasks, vocabulary),
            spatial.ValueMap(vocabulary.token_count),
        )

        def step(keys):
            states = jax.vmap(lambda key: learner.init(model, key, data))(keys)
            learners = jax.tree.map(lambda value: np.full(2, value, np.float32), learner)
            return spatial.train_trials(learners, model, keys, states, data, 1)[1]

        assert "stablehlo.dot_general" in self.lowered(platform, step, jax.random.split(key))

    def test_the_trellis(self, platform):
        def everything(nodes):
            edges = alignment.StayOrSwitch(nodes[:, 1:, 0], nodes[:, 1:, 1])
            trellis = alignment.Trellis(nodes, edges)
            paths = (*alignment.best_path(trellis), *alignment.best_paths(trellis, 3))
            return paths, alignment.marginals(trellis)

        assert "stablehlo.while" in self.lowered(platform, everything, np.zeros((2, 5, 3)))

    def test_the_svms_keep_full_precision(self, platform):
        def both(labels):
            sparse = alignment.SparseMatrix(np.arange(4), np.arange(4), np.ones(4))
            small = alignment.fit_small_svms(np.ones((2, 4, 4)), labels, labels**2)
            return small, alignment.fit_sparse_svms(sparse, labels, labels**2, 4)

        lines = self.lowered(platform, both, np.ones((2, 4))).splitlines()
        assert {"HIGHEST" in line for line in lines if "stablehlo.dot_general" in line} == {True}


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine with no accelerator")
@pytest.mark.parametrize(("platform", "extra"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_an_absent_accelerator_is_an_error(groundlab, tmp_path, platform, extra):
    words = ("train", "--config=puddle_rl", "--workdir", tmp_path / "a", "--platform", platform)
    assert f"groundlab[{extra}]" in groundlab(*words, status=2).err
    assert list(tmp_path.iterdir()) == []


def test_settings_are_recorded_and_programs_are_cached(tmp_path):
    words = ("train", "--config=align_multires", "--workdir", tmp_path / "a")
    config = {"model.name": "liang", "data.games": 1, "data.minutes": 1}
    variables = {"GROUNDLAB_CACHE": str(tmp_path), "JAX_COMPILATION_CACHE_DIR": ""}
    finish(launch(*words, "--precision=highest", "--deterministic", config=config, **variables))
    (recorded,) = load_run(tmp_path / "a").launches
    assert (recorded["precision"], "deterministic" in recorded["xla_flags"]) == ("highest", True)
    assert list(tmp_path.glob("compiled/*/*e_step*"))


def test_a_profile_leaves_a_trace_and_the_same_run(tmp_path, toy, finished):
    train(load_config("puddle_rl", toy["puddle_rl"] | {"log.every": 6}), tmp_path, profile=2)
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/perfetto_trace.json.gz"))
    assert [row["step"] for row in load_run(tmp_path).history] == [1, 2, 3, 6]
    assert_same_run(tmp_path, finished)


def test_a_run_starts_from_anothers_weights_and_adds_its_new_words(tmp_path, toy, finished):
    tasks = [task(instruction="aardvark star", objects=(("anvil", 0, 0), ("star", 1, 1)))]
    (tmp_path / "t").write_text(spatial.format_tasks(tasks))
    fields = {"data.train": tmp_path / "t", "train.epochs": 1, "train.learning_rate": 1e-9}
    fields |= {"init.run": finished, "init.step": 3, "model.channels": (3,)}
    train(load_config("puddle_supervised", fields), tmp_path / "a")
    old, new = load_run(finished, 3).model, load_run(tmp_path / "a").model
    assert (new.vocabulary.words[-1], new.vocabulary.objects[-1]) == ("aardvark", "anvil")
    known = spatial.read_tasks(toy["puddle_rl"]["data.train"])[:2]
    chex.assert_trees_all_close(new.predict(known), old.predict(known), atol=1e-5)


def test_an_aligner_starts_from_the_stages_that_still_apply(tmp_path, own, fitted):
    train(
        load_config("align_multires", own | {"init.run": fitted, "model.split_cost": 9}), tmp_path
    )
    reused = [any("reused" in name for name in row) for row in load_run(tmp_path).history]
    assert reused == [True, True, False]


def test_a_workdir_in_a_stand_in_for_a_bucket(tmp_path, toy, finished, monkeypatch):
    """Our code sees az:// paths. Below epath and Orbax, they are a folder: nothing is sent."""
    bucket = tmp_path / "bucket"

    def redirect(function):
        def local(value):
            is_path = isinstance(value, str | os.PathLike)
            return os.fspath(value).replace("az://name", str(bucket)) if is_path else value

        return lambda *args, **options: function(*map(local, args), **options)

    class Bucket:
        def __getattr__(self, name):
            assert name not in ("rename", "replace")
            return redirect(getattr(backend.os_backend, name))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(gpath._PREFIX_TO_BACKEND, "az", Bucket())
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    for name in ("save_checkpointables", "metadata", "load"):
        monkeypatch.setattr(serialization.ocp, name, redirect(getattr(serialization.ocp, name)))

    config = toy["puddle_rl"] | {"checkpoint.every": 1, "checkpoint.keep": 1}
    train(load_config("puddle_rl", config | {"train.epochs": 3}), "az://name/run")
    (bucket / "run/checkpoints/4").mkdir()  # A save that was cut short.
    train(load_config("puddle_rl", config), "az://name/run")
    assert_same_run("az://name/run", finished)
    assert load_run("az://name/run").history == load_run(finished).history
    assert len(list(bucket.glob("run/checkpoints/*"))) <= 2
    assert len(list(bucket.glob("run/tensorboard/*"))) >= 1
    assert str(write_report("az://name/run")) == "az://name/run/report.html"
    assert list(tmp_path.iterdir()) == [bucket]


def test_a_slurm_array_is_submitted_without_a_backend_and_each_job_can_run_again(tmp_path):
    """sbatch is a stub here, so the test runs what submitit would have run on a node."""
    pytest.importorskip("submitit", reason="needs the slurm extra: run `make install`")
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun"):
        (tmp_path / "bin" / name).write_text("#!/bin/sh\necho Submitted batch job 7\n")
        (tmp_path / "bin" / name).chmod(0o755)
    script = MAIN.replace("sys.exit(main())", "assert main() == 0; import jax; ")
    script += "jax.config.update('jax_num_cpu_devices', 2)  # Fails once a backend has started."
    words = ("sweep", "--config=align_multires", "--workdir", tmp_path / "s", "--grid=seed=0,1")
    config = {"model.name": "nearest", "data.games": 1, "data.minutes": 1}
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    more = ("--slurm.time=04:00:00", "--slurm.setup=module load cuda", "--slurm.use_srun=False")
    submission = launch(
        *words, "--slurm", "--slurm.partition=gpu", *more, config=config, script=script, PATH=path
    )
    assert finish(submission)[0][0].split() == ["7_0", "7_1"]
    batch = (tmp_path / "s/slurm/7_submission.sh").read_text()
    assert ("--array=0-1" in batch, "--partition=gpu" in batch) == (True, True)
    assert ("--time=240" in batch, "\nmodule load cuda\n" in batch) == (True, True)
    assert "srun --" not in batch

    run = "import pickle, sys; job = pickle.load(open(sys.argv[1], 'rb')); job.result(); "
    run += "job.function.checkpoint().result()"
    finish(
        *(launch(tmp_path / f"s/slurm/7_{i}_submitted.pkl", config={}, script=run) for i in (0, 1))
    )
    assert (tmp_path / "s/results.csv").read_text().count("finished") == 2
    assert len(load_run(tmp_path / "s/trial-001").launches) == 1
