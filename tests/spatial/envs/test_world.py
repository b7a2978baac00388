import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import reset, rollout, step
from spatial.envs.episodes import discounted_return
from spatial.envs.world import after_moves
from tests.builders import pad, random_world, world


def cells_of(trajectory):
    return trajectory.cells.tolist()[: int(trajectory.length)]


def test_water_costs_one_and_a_goal_on_water_pays_two():
    assert world([".~~"], (0, 2)).reward.tolist() == [[0, -1, 2]]
    assert world([".~~"], (0, 0)).reward.tolist() == [[3, -1, -1]]


def test_a_step_pays_the_cell_reached_and_stays_on_the_grid():
    grid = world([".~", ".."], (1, 0))
    steps = jax.vmap(step, (None, None, 0))(grid, jnp.array([0, 0]), jnp.arange(4))
    assert steps.cell.tolist() == [[0, 0], [1, 0], [0, 0], [0, 1]]
    assert steps.reward.tolist() == [0, 3, 0, -1]
    assert steps.terminal.tolist() == [False, True, False, False]


def test_after_moves_agrees_with_step_on_a_padded_world():
    grid = jax.tree.map(pad, random_world(0, (3, 4)))
    numbers = jnp.arange(35).reshape(5, 7)
    reached = after_moves(grid, numbers)
    for move, row, column in np.ndindex(4, 3, 4):
        assert (
            reached[move, row, column] == numbers[*step(grid, jnp.array([row, column]), move).cell]
        )


def test_reset_is_uniform_over_the_cells_inside():
    grid = jax.tree.map(pad, random_world(0, (2, 3)))
    starts = jax.vmap(reset, (0, None))(jax.random.split(jax.random.key(0), 6000), grid).cell
    cells, counts = np.unique(starts, axis=0, return_counts=True)
    assert cells.tolist() == [list(cell) for cell in np.ndindex(2, 3)]
    np.testing.assert_allclose(counts, 1000, rtol=0.1)


def test_a_rollout_ends_at_the_goal_and_is_zero_after_it():
    walk = rollout(world([".~.."], (0, 2)), jnp.arange(4.0)[None], jnp.array([0, 0]), max_steps=5)
    assert walk.cells.tolist() == [[0, 0], [0, 1], [0, 2], [0, 0], [0, 0]]
    assert walk.rewards.tolist() == [0, -1, 3, 0, 0]
    assert walk.terminal.tolist() == [False, False, True, False, False]
    assert discounted_return(walk, 0.5) == -0.5 + 0.75


def test_an_explorer_stops_when_every_neighbour_is_visited():
    walk = rollout(world(["...."], (0, 0)), jnp.array([[0.0, 1, 5, 2]]), jnp.array([0, 1]))
    assert cells_of(walk) == [[0, 1], [0, 2], [0, 3]]
    assert not walk.terminal.any()


def test_a_greedy_agent_circles_until_the_time_limit():
    values = jnp.array([[0.0, 1, 5, 2]])
    walk = rollout(world(["...."], (0, 0)), values, jnp.array([0, 1]), max_steps=4, revisit=True)
    assert cells_of(walk) == [[0, 1], [0, 2], [0, 2], [0, 2]]  # Up is off the grid, so it stays.


def test_ties_go_up_then_down_then_left():
    walk = rollout(world(["..", ".."], (1, 0)), jnp.zeros((2, 2)), jnp.array([1, 1]))
    assert cells_of(walk) == [[1, 1], [0, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize("revisit", [False, True])
def test_padding_changes_no_rollout(revisit):
    follow = jax.jit(functools.partial(rollout, revisit=revisit))
    for seed in range(10):
        grid, values = random_world(seed, (4, 6)), jax.random.normal(jax.random.key(seed), (4, 6))
        start = jnp.array([3, 5])
        chex.assert_trees_all_equal(
            follow(jax.tree.map(pad, grid), pad(values, 99), start), follow(grid, values, start)
        )
