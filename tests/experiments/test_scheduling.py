"""What a launch asks of Slurm, of its hosts and of their devices."""

import contextlib
import threading
from unittest import mock

import jax
import pytest

from experiments import UsageError, load_config, train
from experiments.launch.runtime import Runtime
from experiments.launch.sbatch import read_parameters
from experiments.sweeps.jobs import Job
from experiments.sweeps.scheduling import default_parallel, devices_needed, run_jobs


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        *(("time", t, m) for t, m in [("04:00:00", 240), ("90", 90), ("30:01", 31), ("1-2", 1560)]),
        ("time", "2-00:30:00", 2910),
        ("mem", "16gb", "16G"),
        ("mem_per_cpu", "4000", "4000"),
        ("setup", "[ -f e ] && . e, f", ["[ -f e ] && . e, f"]),
        ("setup", '["module load cuda", "ulimit -n 4096"]', ["module load cuda", "ulimit -n 4096"]),
        ("srun_args", "--cpu-bind none -v", ["--cpu-bind", "none", "-v"]),
        ("additional_parameters", "nice=5,licenses=a,b", {"nice": "5", "licenses": "a,b"}),
        ("additional_parameters", '{"requeue": true}', {"requeue": True}),
        ("use_srun", "False", False),
        ("exclusive", "user", "user"),
    ],
)
def test_a_slurm_flag_gets_the_type_that_submitit_wants(name, text, expected):
    assert read_parameters({name: text}, None) == {name: expected}


@pytest.mark.parametrize(
    ("name", "text", "remedy"),
    [("mem", "16", "Write 16G"), ("time", "4h", "Write minutes"), ("use_srun", "no", "true or")],
)
def test_an_unclear_slurm_flag_is_refused(name, text, remedy):
    with pytest.raises(UsageError, match=remedy):
        read_parameters({name: text}, None)


def test_a_gpu_job_asks_for_a_gpu_unless_it_does_so_itself():
    assert read_parameters({}, "gpu") == {"gpus_per_node": 1}
    assert read_parameters({"gres": "gpu:a100:2"}, "gpu") == {"gres": "gpu:a100:2"}
    assert read_parameters({"gpus-per-task": "2"}, "gpu") == {"gpus_per_task": 2}


@pytest.mark.parametrize(("host", "bound"), [("127.0.0.1:9", "127.0.0.1:9"), ("node:9", None)])
def test_hosts_keep_no_cache_of_their_own_and_only_loopback_is_bound(monkeypatch, host, bound):
    settings, joined = {"jax_compilation_cache_dir": None, "jax_num_cpu_devices": 1}, {}
    monkeypatch.setattr(jax, "config", mock.Mock(values=settings, update=settings.__setitem__))
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: joined.update(options))
    Runtime(coordinator=host, processes=2, process_id=0).start()
    assert settings["jax_enable_compilation_cache"] is False
    assert joined["coordinator_bind_address"] == bound


def test_a_slice_that_was_not_joined_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    config = load_config("align_joint", {"model.name": "nearest", "data.games": 1})
    with pytest.raises(UsageError, match=r"span 4 hosts.*--distributed"):
        train(config, tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


def test_a_sweep_fills_its_devices_and_pads_little():
    assert [default_parallel(*each) for each in [("cpu", 2), ("cpu", 32), ("gpu", 4)]] == [
        16,
        32,
        1024,
    ]
    assert [devices_needed(*each) for each in [(8, 32), (5, 4), (8, 4), (1, 4)]] == [8, 3, 4, 1]


@pytest.mark.parametrize(("parallel", "together"), [(8, 4), (2, 2)])
def test_jobs_run_side_by_side_on_devices_of_their_own(monkeypatch, parallel, together):
    monkeypatch.setattr(jax, "default_device", contextlib.nullcontext)
    barrier, busy, done = threading.Barrier(together, timeout=20), set(), []

    def work(job, devices):
        assert busy.isdisjoint(devices)
        busy.update(devices)
        barrier.wait()
        assert len(busy) == together
        barrier.wait()
        busy.difference_update(devices)
        done.append(job)

    run_jobs(jobs := [Job((str(i),), 1) for i in range(8)], work, list("abcd"), parallel)
    assert sorted(done, key=jobs.index) == jobs


def test_an_error_in_one_job_starts_no_more(monkeypatch):
    monkeypatch.setattr(jax, "default_device", contextlib.nullcontext)
    started = []
    with pytest.raises(ZeroDivisionError):
        run_jobs([Job((), 1)] * 9, lambda *job: started.append(job) or 1 / 0, list("ab"), 8)
    assert len(started) <= 2
