import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import MOVES, bellman_backup, evaluate_policy, softmax_policy, value_iteration
from tests.builders import random_world, world


def test_backup_ignores_value_beyond_the_goal():
    backed_up = bellman_backup(world(["~."], (0, 1)), jnp.array([[50.0, 4.0]]), discount=0.5)
    assert backed_up.tolist() == [[24.0, 3.0]]


def test_values_decay_with_distance_and_pay_for_water():
    np.testing.assert_allclose(value_iteration(world([".~."], (0, 2))), [[1.53, 1.7, 3]], rtol=1e-6)


def test_an_agent_stays_put_rather_than_cross_a_wide_lake():
    assert value_iteration(world([".~~~~."], (0, 5)))[0, 0] == 0


def test_values_reach_the_end_of_a_long_corridor():
    values = value_iteration(world(["." * 300], (0, 0)), discount=0.99)
    np.testing.assert_allclose(values[0], 3 * 0.99 ** np.arange(300), rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (5, 1), (4, 7)])
@pytest.mark.parametrize("discount", [0.0, 0.9, 0.99])
def test_policy_evaluation_equals_a_linear_solve(shape, discount):
    grid = random_world(1, shape)
    policy = np.asarray(softmax_policy(grid, jax.random.normal(jax.random.key(0), shape)))
    transitions = np.zeros(shape + shape)
    for move, *cell in np.ndindex(4, *shape):
        reached = np.clip(np.add(cell, MOVES[move]), 0, np.subtract(shape, 1))
        transitions[*cell, *reached] += policy[move, *cell]
    transitions[np.asarray(grid.terminal)] = 0
    size = grid.reward.size
    system = np.eye(size) - discount * transitions.reshape(size, size)
    expected = np.linalg.solve(system, np.ravel(grid.reward)).reshape(shape)
    np.testing.assert_allclose(evaluate_policy(grid, policy, discount), expected, atol=2e-4)


def test_a_traced_discount_gives_the_same_values():
    grid = random_world(0, (9, 7))
    traced = jax.jit(value_iteration)(grid, 0.97)
    np.testing.assert_allclose(traced, value_iteration(grid, 0.97), atol=1e-5)


def test_a_values_gradient_is_the_discount_at_each_cell_of_the_best_path():
    grid = world([".~.."], (0, 2))
    gradient = jax.jit(jax.grad(lambda reward: value_iteration(grid._replace(reward=reward))[0, 0]))
    np.testing.assert_allclose(gradient(grid.reward), [[1, 0.9, 0.81, 0]], atol=1e-6)
