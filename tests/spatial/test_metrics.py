import json

import chex
import jax
import jax.numpy as jnp
import pytest

from experiments.storage.folders import data_folder
from spatial import score, value_iteration
from spatial.evaluation.metrics import greedy_arrivals, softmax_return
from tests.builders import pad, random_world, world

score = jax.jit(score)


def test_the_true_map_scores_perfectly():
    grid = world(["..~", "...", "~.."], (0, 1))
    perfect = {"policy_quality": 1, "distance": 0, "mse": 0, "accuracy": 1, "success": 1}
    assert jax.device_get(score(grid, value_iteration(grid))) == pytest.approx(perfect, abs=1e-6)


def test_a_constant_map_has_no_quality_and_points_at_the_first_cell():
    scores = score(world(["..~", "...", "~.."], (2, 1)), jnp.full((3, 3), 7.0))
    assert scores["policy_quality"] == pytest.approx(0, abs=1e-6)
    assert (scores["distance"], scores["accuracy"]) == (3, 0)


def test_scaling_a_map_up_raises_its_quality_and_its_error():
    grid = world([".."], (0, 1))
    scores = score(grid, 2 * value_iteration(grid))
    assert scores["policy_quality"] > 1
    assert scores["mse"] == pytest.approx((2.7**2 + 3**2) / 2)


def test_success_counts_the_starts_that_arrive_in_time():
    corridor = world(["....."], (0, 0))
    assert score(corridor, jnp.array([[3.0, 2, 0, 4, 5]]))["success"] == pytest.approx(2 / 5)
    arrivals = greedy_arrivals(corridor, -jnp.arange(5.0)[None], max_steps=2)
    assert arrivals.tolist() == [[True, True, True, False, False]]


def test_a_one_cell_map_has_finite_scores():
    assert score(world(["."], (0, 0)), jnp.zeros((1, 1)))["policy_quality"] == 1


def test_padding_changes_no_score():
    for seed in range(5):
        grid = random_world(seed, (4, 6))
        values = value_iteration(grid) + 0.2 * jax.random.normal(jax.random.key(seed), (4, 6))
        padded = score(jax.tree.map(pad, grid), pad(values, 99))
        chex.assert_trees_all_close(padded, score(grid, values), atol=1e-5)


def test_policy_quality_matches_the_authors_evaluation():
    path = data_folder().parent / "fixtures" / "policy_quality.jsonl"
    if not path.exists():
        pytest.skip(f"needs scores from the authors' code, in {path}")
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    assert cases
    for case in cases:
        grid, values = world(case["terrain"], case["goal"]), jnp.array(case["predicted_values"])
        maps = {"predicted": values, "true": value_iteration(grid), "uniform": 0 * values}
        for name, each in maps.items():
            # The authors stop iterating within 1e-3 of the exact return.
            assert softmax_return(grid, each) == pytest.approx(case[f"return_{name}"], abs=1e-3)
        quality = score(grid, values)["policy_quality"]
        assert quality == pytest.approx(case["policy_quality"], abs=1e-3)
