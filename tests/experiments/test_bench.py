import dataclasses
import json

import jax
import pytest

from experiments import RunError
from experiments.tools.bench import learning, scaling, suite
from experiments.tools.bench.measuring import Entry, Measurement, measure


@pytest.fixture
def small(monkeypatch):
    """Makes each benchmark tiny, and runs it in this process."""
    sizes = {"trellis": 70, "forward_backward": 3, "exemplar_svms": 1}
    for name, benchmark in suite.BENCHMARKS.items():
        tiny = dataclasses.replace(benchmark, size=sizes.get(name, 16), rounds=1, runs=1)
        monkeypatch.setitem(suite.BENCHMARKS, name, tiny)
    monkeypatch.setattr(suite, "in_fresh_process", lambda function, *given: function(*given))


PEERS = [
    pytest.param(name, peer, id=f"{name}-{peer.name}", marks=pytest.mark.slow)
    for name, benchmark in suite.BENCHMARKS.items()
    if name not in ("sweep", "env_steps")
    for peer in benchmark.peers
]


@pytest.mark.parametrize(("name", "peer"), PEERS)
def test_each_peer_gives_our_answer(small, name, peer):
    benchmark = dataclasses.replace(suite.BENCHMARKS[name], peers=(peer,))
    if benchmark.lacking():
        pytest.skip(f"needs {peer.needs}: install the `bench` extra")
    assert max(suite.compare(name, benchmark)["differences"].values()) < benchmark.tolerance


def test_a_peer_that_disagrees_gets_no_ratio(small, monkeypatch):
    wrong = Entry(lambda: None, lambda _: {"values": 0.0})
    monkeypatch.setattr(
        "experiments.tools.bench.peers.numba_loops.value_iteration", lambda _: wrong
    )
    with pytest.raises(RunError, match="give different answers"):
        suite.compare("value_iteration", suite.BENCHMARKS["value_iteration"])


def test_the_ratio_is_the_peers_time_over_ours(small, groundlab):
    (row,) = json.loads(groundlab("bench", "value_iteration", "--json").out)["benchmarks"]
    times = {peer["name"]: peer["seconds"] for peer in row["peers"]}
    assert [*times] == ["parallel Numba"]
    assert row["peer_seconds"] == times[row["peer"]]
    assert row["ratio"] == row["peer_seconds"] / row["seconds"]
    assert "Choose one of: reward_epoch" in groundlab("bench", "nope", status=2).err


def test_the_ratio_is_to_the_fastest_peer(small, monkeypatch):
    def measure(side, *settings):
        seconds = {"learning": 1, "eager": 5, "compiled": 3}
        return Measurement({}, 9, [seconds[side.rpartition(".")[2]]], 0, None, {})

    monkeypatch.setattr(suite, "measure", measure)
    peers = tuple(suite.Peer(name, name) for name in ("eager", "compiled"))
    benchmark = dataclasses.replace(suite.BENCHMARKS["env_steps"], ours="learning", peers=peers)
    row = suite.compare("job", benchmark)
    assert (row["peer"], row["ratio"], len(row["peers"])) == ("compiled", 3, 2)


def test_a_scaling_job_trains_and_scores():
    inputs = ("align_multires", {"model.name": "nearest", "data.games": 1})
    assert measure(f"{scaling.__name__}:job", inputs, 1, 1).answer["utterance.f1"] > 0.5


def test_answers_are_compared_at_the_highest_precision_whatever_is_timed(
    small, groundlab, monkeypatch
):
    def rounding(inputs):
        entry, seen = ours(inputs), jax.config.jax_default_matmul_precision
        precisions.append(seen)
        return entry._replace(answer=lambda values: {"values": values + (seen != "highest")})

    ours, precisions = learning.value_iteration, []
    monkeypatch.setattr(learning, "value_iteration", rounding)
    groundlab("bench", "value_iteration", "--precision=default")
    assert precisions == ["default", "highest"]
