import importlib
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import GridWorld, InputError, Vocabulary, format_tasks, step
from spatial.envs.instructed import InstructedWorlds, Place
from tests.builders import task, world

CORRIDOR = task([".~.", "###"], goal=(0, 2), objects=(("star", 0, 0), ("rock", 0, 0)))
UP, RIGHT = 0, 3


@pytest.fixture
def gymnasium():
    module = pytest.importorskip("gymnasium", reason="needs the gymnasium extra")
    importlib.import_module("spatial.envs.gymnasium")
    return module


@pytest.fixture
def adapter():
    pytest.importorskip("gymnax", reason="needs the gymnax extra")
    return importlib.import_module("spatial.envs.gymnax").GymnaxEnv


def test_an_observation_has_the_map_the_agent_and_the_tokens():
    seen = InstructedWorlds([CORRIDOR]).observe(Place(0, jnp.array([0, 1])))
    assert seen["map"].tolist() == [[[0, 2, 1], [1, 0, 0], [0, 0, 0]], [[2, 0, 0]] * 3]
    assert seen["agent"].tolist() == [[0, 1, 0], [0, 0, 0]]
    assert seen["tokens"].tolist() == [2, 4, 3] + [0] * 61  # "above the star", alphabetically.


def test_held_out_tasks_are_in_the_training_space(gymnasium):
    def make(each, vocabulary):
        return gymnasium.make("groundlab/Instructions-v0", tasks=[each], vocabulary=vocabulary)

    vocabulary = Vocabulary.from_tasks([CORRIDOR])
    space = make(CORRIDOR, None).observation_space
    held_out = make(task([".."], "star " * 42), vocabulary)
    assert held_out.observation_space == space
    assert space.contains(seen := held_out.reset(seed=0)[0])
    assert np.count_nonzero(seen["tokens"]) == 42

    for large in (task([".."], "star " * 65), task(["...."])):
        with pytest.raises(InputError, match="sized_for"):
            make(large, vocabulary)
        roomy = vocabulary.sized_for([large])
        assert make(CORRIDOR, roomy).observation_space.contains(make(large, roomy).reset()[0])


def test_an_episode_has_75_steps_however_the_env_is_built_unless_told_more(gymnasium):
    direct = importlib.import_module("spatial.envs.gymnasium").GymnasiumEnv([CORRIDOR])
    made = [gymnasium.make("groundlab/Instructions-v0", n, tasks=[CORRIDOR]) for n in (None, 80)]
    for env, limit in zip([direct, direct, *made], (75, 75, 75, 80), strict=True):
        env.reset()
        assert [env.step(UP)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_an_env_in_a_forked_process_names_spawn(gymnasium, monkeypatch):
    adapter = importlib.import_module("spatial.envs.gymnasium").GymnasiumEnv
    monkeypatch.setattr(adapter, "_jax_process", -1)  # As if JAX had started in a parent.
    env = adapter([CORRIDOR])
    with pytest.raises(InputError, match='context="spawn"'):
        env.reset()


@pytest.mark.parametrize("move", [4, -1])
@pytest.mark.parametrize("slip", [0, 0.5])
def test_a_fifth_move_is_refused(move, slip):
    grid, cell = world(["..."], (0, 2)), jnp.array([0, 0])
    with pytest.raises(InputError, match="Give 0, 1, 2 or 3"):
        GridWorld(slip).step(jax.random.key(0), grid, cell, move)
    with pytest.raises(InputError, match="Give 0, 1, 2 or 3"):
        step(grid, cell, jnp.int32(move))


def test_an_episode_starts_on_any_task_and_never_on_a_goal_or_a_wall():
    worlds = InstructedWorlds([CORRIDOR, task([".."], goal=(0, 0))])
    starts = jax.vmap(worlds.reset)(jax.random.split(jax.random.key(0), 4000))
    seen, counts = np.unique(np.column_stack(starts), axis=0, return_counts=True)
    assert seen.tolist() == [[0, 0, 0], [0, 0, 1], [1, 0, 1]]
    np.testing.assert_allclose(counts, [1000, 1000, 2000], rtol=0.1)
    with pytest.raises(InputError, match="every open cell is a goal"):
        InstructedWorlds([task(["."], goal=(0, 0))])


def test_gymnasiums_own_checks_pass(gymnasium, generated):
    check_env = importlib.import_module("gymnasium.utils.env_checker").check_env
    env = gymnasium.make("groundlab/Instructions-v0", tasks=generated[:20], env=GridWorld(0.2))
    with warnings.catch_warnings(action="error", category=UserWarning):
        check_env(env.unwrapped)


def test_gymnasium_keeps_truncation_apart_from_termination(gymnasium, tmp_path):
    (path := tmp_path / "tasks.jsonl").write_text(format_tasks([task(["~."], goal=(0, 1))]))
    env = gymnasium.make("groundlab/Instructions-v0", 2, tasks=path, render_mode="ansi")
    env.reset(seed=0)
    assert env.render().splitlines()[-1].split() == ["0", "@", "."]
    assert [env.step(UP)[1:4] for _ in range(2)] == [(-1, False, False), (-1, False, True)]
    env.reset()
    assert env.step(RIGHT)[1:4] == (3, True, False)


def test_gymnax_keeps_truncation_apart_from_termination(adapter):
    env, key = adapter([task(["~."], goal=(0, 1))]), jax.random.key(0)
    params = env.default_params.replace(max_steps_in_episode=1)
    seen, state = env.reset(key, params)
    assert env.observation_space(params).contains(seen)
    assert [x.item() for x in env.step(key, state, UP, params)[2:5]] == [-1, False, True]
    seen, _, *outcome, info = env.step(key, state, RIGHT)
    assert [x.item() for x in outcome] == [3, True, False]
    assert (seen["agent"].argmax(), info["final_observation"]["agent"].argmax()) == (0, 1)


def test_slips_are_those_of_gymnaxs_four_rooms(adapter):
    theirs = importlib.import_module("gymnax.environments.misc.rooms").FourRooms()
    terrain = ["".join(row) for row in np.where(theirs.env_map, ".", "#")]
    ours = adapter([task(terrain, goal=(8, 9), objects=())], GridWorld(slip=1 / 3))
    keys = jax.random.split(jax.random.key(0), 10_000)
    their_start, start = theirs.reset(keys[0])[1], ours.reset(keys[0])[1]
    start = start.replace(place=Place(jnp.int32(0), their_start.pos))
    reached = jax.vmap(lambda key: ours.step(key, start, UP)[1].place.cell)(keys)
    expected = jax.vmap(lambda key: theirs.step(key, their_start, UP)[1].pos)(keys)
    (cells, counts), (their_cells, their_counts) = (
        np.unique(each, axis=0, return_counts=True) for each in (reached, expected)
    )
    assert cells.tolist() == their_cells.tolist()
    np.testing.assert_allclose(counts, their_counts, atol=200)


@pytest.mark.parametrize("name", ["gymnax", "gymnasium"])
def test_a_missing_package_names_its_extra(monkeypatch, name):
    for module in [name, *(each for each in sys.modules if each.startswith(f"{name}."))]:
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"spatial.envs.{name}", raising=False)
    with pytest.raises(ImportError, match=rf"groundlab\[{name}\]"):
        importlib.import_module(f"spatial.envs.{name}")
