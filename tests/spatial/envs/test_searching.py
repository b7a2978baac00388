import jax
import numpy as np
import pytest

from spatial import GridWorld, make_world
from spatial.envs.searching import search

KEY = jax.random.key(0)


def walk(chances, goal, start, mask=None, env=None, max_steps=20):
    chances = np.array(chances, np.float32)
    world = make_world(np.zeros(chances.shape, bool), np.array(goal), mask, env)
    played = jax.jit(search, static_argnames="max_steps")(
        world, chances, np.array(start), max_steps=max_steps, key=KEY
    )
    return [*map(tuple, played.cells[: played.length].tolist())], played


def test_a_wrong_guess_leads_back_over_its_path_to_the_next_best():
    cells, played = walk([[0.1, 0, 0, 0, 0, 0.9]], goal=(0, 0), start=(0, 2))
    assert [column for _, column in cells] == [2, 3, 4, 5, 4, 3, 2, 1, 0]
    assert played.terminal.tolist().index(True) == 8
    assert played.rewards.sum() == 3


def test_a_near_cell_goes_before_a_far_one_that_is_a_little_likelier():
    cells, _ = walk([[0.4, 0, 0, 0, 0, 0.6]], goal=(0, 5), start=(0, 1))
    assert cells[1] == (0, 0)


def test_it_goes_round_a_wall_and_stops_when_no_chance_is_left():
    mask = np.array([[1, 0, 1, 1], [1, 1, 1, 1]], bool)
    cells, played = walk([[0, 0, 1, 0], [0, 0, 0, 0]], goal=(1, 3), start=(0, 0), mask=mask)
    assert cells == [(0, 0), (1, 0), (1, 1), (1, 2), (0, 2)]
    assert not played.terminal.any()


@pytest.mark.parametrize(("slip", "max_steps"), [(0.0, 12), (0.3, 75)])
def test_even_chances_sweep_the_map(slip, max_steps):
    mask = np.ones((3, 4), bool)
    cells, _ = walk(mask, (2, 3), (0, 0), env=GridWorld(slip=slip), max_steps=max_steps)
    assert cells[-1] == (2, 3)
    assert slip or len(set(cells)) == len(cells)
