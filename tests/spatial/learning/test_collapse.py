import jax.numpy as jnp

from spatial import Vocabulary, encode_tasks
from spatial.learning.collapse import has_collapsed
from tests.builders import task

RAMP = jnp.arange(9.0).reshape(3, 3)


def collapsed(maps, goals=((0, 1), (2, 2)), terrain=("...",) * 3):
    tasks = [task(terrain, f"word{index}", goal) for index, goal in enumerate(goals)]
    return has_collapsed(jnp.stack(maps), encode_tasks(tasks, Vocabulary.from_tasks(tasks)))


def test_flat_maps_are_a_collapse():
    assert collapsed([0 * RAMP, 0 * RAMP + 1])


def test_one_map_for_different_goals_is_a_collapse():
    assert collapsed([RAMP, RAMP])


def test_maps_that_could_be_right_are_no_collapse():
    assert not collapsed([RAMP, RAMP.T])
    assert not collapsed([RAMP, RAMP], goals=[(2, 2), (2, 2)])
    assert not collapsed([jnp.ones((1, 1))], goals=[(0, 0)], terrain=["."])
