import collections
import re

import jax
import numpy as np
import pytest
from scipy import ndimage

from spatial import InputError, Task, generate_layout, generate_tasks
from spatial.data.layouts import REPEATABLE, UNIQUE

DIRECTIONS = {
    (-1, 0): ("above", "northernmost", "topmost"),
    (1, 0): ("below", "southernmost", "bottommost"),
    (0, -1): ("left", "westernmost", "leftmost"),
    (0, 1): ("right", "easternmost", "rightmost"),
}
DIRECTION_OF = {word: np.array(move) for move, words in DIRECTIONS.items() for word in words}


def interpret(task):
    """Returns the cell that each landmark's clause means, from the text and the map alone."""
    meant, offset, count, extreme = [], np.zeros(2, int), 0, None
    for word in task.instruction.split():
        if word in ("one", "two"):
            count = 1 + (word == "two")
        elif word.endswith("most"):
            extreme = DIRECTION_OF[word]
        elif word in DIRECTION_OF:
            offset = offset + count * DIRECTION_OF[word]
        elif word in UNIQUE + REPEATABLE:
            cells = np.array([cell for name, *cell in task.objects if name == word])
            if extreme is not None:
                assert len(cells) > 1
                cells = cells[cells @ extreme == (cells @ extreme).max()]
            (landmark,) = cells
            meant.append(tuple(landmark + offset))
            offset, extreme = np.zeros(2, int), None
    return meant


@pytest.mark.parametrize("shape", [(10, 10), (1, 18), (5, 4), (13, 21)])
def test_grass_is_connected_and_objects_stand_on_it_one_to_a_cell(shape):
    keys = jax.random.split(jax.random.key(0), 100)
    layouts = jax.jit(jax.vmap(lambda key: generate_layout(key, *shape)))(keys)
    for water, objects in zip(*jax.device_get(layouts), strict=True):
        assert ndimage.label(~water)[1] == 1
        assert (objects.sum(axis=0) <= ~water).all()
        counts = objects.sum(axis=(1, 2))
        assert (counts[:6] == 1).all()
        assert (counts[6:] >= 1).all()
        assert counts[6:].max() > 1


def test_every_instruction_means_its_goal_and_nothing_else(generated):
    for task in generated + generate_tasks(seed=1, maps=30, height=2, width=9):
        assert set(interpret(task)) == {task.goal}
        assert not task.water[task.goal]
        assert Task.from_record(task.to_record()) == task


def test_all_three_categories_occur_both_locally_and_globally(generated):
    counts = collections.Counter()
    for task in generated:
        assert ("most" in task.instruction) == (task.group == "global")
        placed = re.search("one|two", task.instruction) is not None
        counts[task.group, len(interpret(task)) if placed else 0] += 1
    assert len(counts) == 6
    assert min(counts.values()) > 40


def test_maps_differ_and_have_water(generated):
    assert len({task.terrain for task in generated}) == 60
    assert 0.15 < np.mean([task.water for task in generated]) < 0.5


def test_tasks_depend_on_the_seed_and_not_on_how_many_follow(generated):
    assert generate_tasks(seed=0, maps=2) == generated[:20]
    assert generate_tasks(seed=1, maps=2) != generated[:20]


def test_a_map_too_small_for_the_objects_is_refused():
    with pytest.raises(InputError, match="no room for 18 objects"):
        generate_tasks(seed=0, maps=1, height=4, width=4)
