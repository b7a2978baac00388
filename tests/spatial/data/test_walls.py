import functools

import jax
import numpy as np
import pytest
from scipy import ndimage

from spatial import GridWorld, Vocabulary, encode_tasks, generate_tasks
from spatial.agent import Agent
from spatial.drawing import format_prediction
from spatial.models import MODELS
from tests.builders import random_params


@functools.cache
def walled(style):
    return generate_tasks(seed=0, maps=20, height=8, width=9, walls=style, any_goals=0.3)


@pytest.mark.parametrize("style", ["rooms", "maze"])
def test_every_goal_can_be_reached(style):
    for task in walled(style):
        assert task.walls.sum() >= 9
        assert ndimage.label(~task.walls)[1] == 1
        assert {task.terrain[row][column] for row, column in task.goal_cells} == {"."}
        assert not any(task.walls[row, column] for _, row, column in task.objects)


def test_any_means_each_object_of_its_kind():
    tasks = [task for task in walled("rooms") if " any " in task.instruction]
    assert 40 < len(tasks) < 80
    for task in tasks:
        kind = task.instruction.split()[-1]
        assert task.goals == tuple((r, c) for name, r, c in task.objects if name == kind)
        assert len(task.goals) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if name != "follower"])
def test_no_model_predicts_a_wall(name):
    tasks = walled("maze")[:16]
    vocabulary = Vocabulary.from_tasks(tasks)
    model = MODELS[name](**MODELS[name].sizes(vocabulary), env=GridWorld(slip=0.2))
    seen = Agent(model, None, vocabulary).observe(tasks)
    predictions = Agent(model, random_params(model, seen), vocabulary).predict(tasks)
    for task, prediction in zip(tasks, predictions, strict=True):
        assert not task.walls[prediction.goal]
        assert np.isfinite(prediction.values).all()
    assert format_prediction(task, prediction).count("#") == 1 + 2 * task.walls.sum()


def test_a_task_with_fewer_goals_than_another_keeps_its_own():
    tasks = walled("rooms")
    worlds = encode_tasks(tasks, Vocabulary.from_tasks(tasks)).worlds
    for task, terminal in zip(tasks, jax.device_get(worlds.terminal), strict=True):
        assert {*map(tuple, np.argwhere(terminal).tolist())} == {*task.goal_cells}
