"""Worlds whose state is more than a cell. Expected values are worked out on paper."""

import dataclasses
import runpy
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import spatial
from spatial import GridWorld, InputError, Turning, Vocabulary, score, step, value_iteration
from spatial.data.encoding import encode_worlds, take
from spatial.envs.instructed import InstructedWorlds
from spatial.envs.world import outcomes
from tests.builders import task

EXAMPLE = Path(__file__).parents[3] / "docs/examples/pickup.py"
PickUp = runpy.run_path(str(EXAMPLE))["PickUp"]

ERRAND = task(["..."], goal=(0, 0), via=((0, 2),))
CORNER = task(["...", "##.", "##."], goal=(2, 2), agent=(0, 0), agent_heading="east")
NORTH, SOUTH, WEST, EAST = range(4)


def world_of(each, env=None, stages=2):
    return take(encode_worlds([each], env, stages), 0)


def steps_left(world):
    """Returns the steps from each state to the end, from its optimal value."""
    return np.round(np.log(jax.jit(value_iteration)(world) / 3 + 1e-30) / np.log(0.9)).astype(int)


def test_the_last_goal_pays_only_after_the_first():
    assert steps_left(world_of(ERRAND))[0].T.tolist() == [[4, 3, 2], [0, 1, 2]]


def test_a_task_with_fewer_goals_ends_at_its_last():
    assert steps_left(world_of(task(["..."], goal=(0, 0))))[0, :, 0].tolist() == [0, 1, 2]


def test_picking_up_is_a_fifth_action_and_takes_a_step():
    world = world_of(ERRAND, PickUp())
    assert steps_left(world)[0, :, 0].tolist() == [5, 4, 3]
    assert step(world, jnp.array([0, 2, 0]), 2).cell.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="Give 0, 1, 2, 3 or 4"):
        step(world, jnp.array([0, 2, 0]), 5)
    assert len(EXAMPLE.read_text().splitlines()) < 40


def test_turning_takes_a_step_and_a_stride_needs_an_open_corridor():
    world = world_of(dataclasses.replace(CORNER, goal_heading="east"), Turning(2))
    assert steps_left(world)[0, 0].tolist() == [5, 5, 6, 4]
    assert np.argwhere(world.starts).tolist() == [[0, 0, EAST]]
    assert step(world, jnp.array([0, 0, SOUTH]), 0).cell.tolist() == [0, 0, SOUTH]
    assert step(world, jnp.array([0, 0, SOUTH]), 1).cell.tolist() == [0, 0, EAST]


def test_an_unknown_heading_may_be_any():
    world = world_of(dataclasses.replace(CORNER, agent_heading=None), Turning(2))
    drawn = jax.vmap(spatial.reset, (0, None))(jax.random.split(jax.random.key(0), 64), world)
    assert {*map(tuple, drawn.cell.tolist())} == {(0, 0, heading) for heading in range(4)}


def test_the_grids_shifts_are_its_table():
    plain = task([".#.", "~..", "..#"], goal=(2, 0))
    values = np.arange(9.0).reshape(3, 3)
    tabled = outcomes(world_of(plain, spatial.Process(), 1), values[..., None])
    np.testing.assert_array_equal(np.squeeze(tabled), outcomes(world_of(plain, None, 1), values))


def test_slips_apply_at_every_stage():
    world, keys = world_of(ERRAND, GridWorld(slip=0.3)), jax.random.split(jax.random.key(0), 4000)
    values = np.asarray(value_iteration(world))
    reached = jax.vmap(world.env.step, (0, None, None, None))(keys, world, jnp.array([0, 2, 0]), 2)
    assert 0.9 * values[*reached.cell.T].mean() == pytest.approx(values[0, 2, 0], rel=0.01)


def test_a_belief_is_accurate_only_if_every_stage_is():
    world = world_of(ERRAND)
    values, right = value_iteration(world), world.goals * 1.0
    wrong = right.at[..., 0].set(np.array([0.0, 1.0, 0.0]))
    scores = jax.jit(jax.vmap(score, (None, None, 0)))(world, values, jnp.stack([right, wrong]))
    assert (scores["accuracy"].tolist(), scores["distance"].tolist()) == ([1, 0], [0, 0])
    assert scores["success"].tolist() == [1, 1]


def test_the_wrong_heading_in_the_right_cell_is_wrong():
    world = world_of(dataclasses.replace(CORNER, goal_heading="east"), Turning(2))
    scores = jax.jit(score)(world, world.reward, jnp.zeros((3, 3, 4)).at[2, 2, WEST].set(1))
    assert (scores["accuracy"], scores["distance"]) == (0, 0)


@pytest.mark.parametrize(
    ("each", "env", "stages", "cause"),
    [
        (ERRAND, None, 1, "no training task had over 1"),
        (ERRAND, Turning(), 2, 'takes no "via"'),
        (dataclasses.replace(CORNER, goal_heading="east"), None, 1, "env.name=turning"),
    ],
)
def test_what_a_world_cannot_hold_is_refused(each, env, stages, cause):
    with pytest.raises(InputError, match=cause):
        world_of(each, env, stages)


class FreeValues(spatial.Model):
    @nn.compact
    def __call__(self, observation):
        shape = observation.state_mask(self.env).shape
        return jnp.broadcast_to(self.param("v", nn.initializers.normal(0.01), shape[1:]), shape)


def test_the_papers_learner_finds_the_values_of_goals_in_order():
    data = spatial.encode_tasks([ERRAND], Vocabulary.from_tasks([ERRAND]))
    sizes = {"warmup_episodes": 8, "episodes_per_epoch": 8, "updates_per_epoch": 20, "max_steps": 6}
    learner = spatial.RewardLearner(
        "adam", learning_rate=0.02, discount=0.9, target_period=2, **sizes
    )
    model, key = FreeValues(9), jax.random.key(0)
    state = jax.jit(learner.init, static_argnums=0)(model, key, data)
    learned = spatial.train_epochs(learner, model, key, state, data, 60)[0].network.params["v"]
    np.testing.assert_allclose(learned[0, :, 0], 3 * 0.9 ** np.array([4, 3, 2]), atol=0.1)


def test_an_rl_env_shows_the_layer_and_never_the_goals():
    worlds = InstructedWorlds([CORNER], Turning(2))
    seen = worlds.observe(worlds.reset(jax.random.key(0)))
    assert (sorted(seen), seen["layer"]) == (["agent", "layer", "map", "tokens"], EAST)


def test_gymnasium_plays_a_route():
    gymnasium = pytest.importorskip("gymnasium", reason="needs the gymnasium extra")
    name = "spatial.envs.gymnasium:groundlab/Instructions-v0"
    env = gymnasium.make(name, tasks=[CORNER], env=Turning(2), render_mode="ansi")
    assert env.observation_space.contains(env.reset(seed=0)[0])
    assert (env.action_space.n, ">" in env.render()) == (3, True)
    assert [env.step(action)[1:3] for action in (0, 2, 0)] == [(0, False), (0, False), (3, True)]


def test_gymnax_plays_an_errand():
    pytest.importorskip("gymnax", reason="needs the gymnax extra")
    from spatial.envs.gymnax import GymnaxEnv  # noqa: PLC0415

    env, key, ends = GymnaxEnv([ERRAND], PickUp()), jax.random.key(0), []
    _, state = env.reset(key)
    for action in (3, 3, 4, 2, 2):
        seen, state, _, terminated, *_ = env.step(key, state, action)
        ends.append((int(seen["layer"]), bool(terminated)))
    assert env.num_actions == 5
    assert ends == [(0, False), (0, False), (1, False), (1, False), (0, True)]
