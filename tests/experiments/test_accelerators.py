"""What only an accelerator does. Here it runs on the CPU, or is only compiled."""

import importlib.util
import json

import jax
import pytest

import spatial
from experiments.cli import main
from experiments.runs.checkpoints import Checkpoints
from experiments.tools import doctor
from experiments.tools.bench.hlo import describe_hlo
from spatial.platforms import batch_size


def test_batches_widen_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert batch_size(spatial.Model.cells_at_once) // 100 == 10_000


def test_loops_and_scatters_are_counted_in_a_compiled_program():
    text = """
%add (a: f32[], b: f32[]) -> f32[] {
  ROOT %sum = f32[] add(%a, %b)
}
%word (p: f32[4]) -> f32[4] {
  ROOT %f = f32[4]{0} fusion(%p), calls=%x
}
%update (p: f32[4]) -> f32[4] {
  %c = f32[4]{0} copy(%p)
  %g = f32[4]{0} custom-call(%c)
  ROOT %w = f32[4]{0} while(%g), condition=%t, body=%word
}
ENTRY %main (p: f32[4]) -> f32[4] {
  %ids = s32[50,8,1]{2,1,0} parameter(1)
  %table = f32[4]{0} while(%p), body=%update, backend_config={"known_trip_count":{"n":"9"}}
  ROOT %s = f32[4]{0} scatter(%table, %ids, %u), index_vector_dim=2, to_apply=%add
}
"""
    found = describe_hlo(text, steps=9)
    counts = [found[key] for key in ("kernels_per_step", "kernels_per_call", "unknown_loops")]
    assert counts == [2, 27, 1]
    assert found["scatters"] == [{"places": 400, "shape": [4], "contended": True}]


@pytest.mark.slow
def test_an_epoch_compiles_for_an_h100(groundlab, monkeypatch):
    words = ("bench", "reward_epoch", "--compile-for=h100", "--json")
    if not importlib.util.find_spec("jax_cuda12_plugin"):
        assert "groundlab[h100]" in groundlab(*words, status=2).err
        pytest.skip("needs the h100 extra")
    monkeypatch.delenv("XLA_FLAGS")
    (row,) = json.loads(groundlab(*words).out)["programs"]
    assert (row["kernels_per_step"] <= 105, row["unknown_loops"]) == (True, 0)
    # Only the gradient of the word embeddings, which have 15 features, adds to a row many times.
    assert [each["shape"][1:] for each in row["scatters"] if each["contended"]] == [[15]]


class TestDoctor:
    @pytest.fixture
    def examine(self, capsys, monkeypatch):
        monkeypatch.setattr(doctor, "JOBS", {"supervised": doctor.JOBS["supervised"]})

        def run(*flags):
            status = main(["doctor", "--json", *flags])
            checks = json.loads(capsys.readouterr().out)["checks"]
            return status, {each["name"]: each for each in checks if not each["ok"]}, len(checks)

        return run

    @pytest.mark.slow
    def test_it_passes_until_something_is_broken(self, examine, monkeypatch):
        assert examine() == (0, {}, 6)
        train, state = doctor._train, Checkpoints.state

        def coarse(*inputs):
            first, last, seconds = train(*inputs)
            return (
                first,
                last * (0.8 if jax.config.jax_default_matmul_precision == "default" else 1),
                seconds,
            )

        def forgetful(self, step, like=None):
            restored = state(self, step, like)
            return like and restored._replace(epoch=restored.epoch * 0)

        monkeypatch.setattr(doctor, "_train", coarse)
        monkeypatch.setattr(Checkpoints, "state", forgetful)
        monkeypatch.setattr(doctor, "sweep", lambda *_: 1 / 0)
        status, failed, _ = examine()
        assert (status, list(failed)) == (1, ["supervised/default", "resume", "sweep"])
        assert "--precision=highest" in failed["supervised/default"]["remedy"]

    @pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs no accelerator")
    def test_an_absent_platform_is_a_failed_check(self, examine):
        status, failed, count = examine("--platform=gpu")
        assert (status, list(failed), count) == (1, ["backend"], 1)

    def test_it_knows_a_bad_version(self, monkeypatch):
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        for version, ok in (((0, 11, 0), False), ((0, 11, 1), True)):
            monkeypatch.setattr(jax, "__version_info__", version)
            assert doctor._check("versions", doctor._versions, "")["ok"] == ok
