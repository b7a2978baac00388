import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import (
    GridWorld,
    RewardLearner,
    Trajectory,
    ValueMap,
    Vocabulary,
    encode_tasks,
    train_epochs,
    value_iteration,
)
from spatial.learning.reward import bellman_targets
from tests.builders import task, world
from tests.spatial.learning.table import Table

KEY = jax.random.key(0)
BRIEF = RewardLearner(
    warmup_episodes=4,
    episodes_per_epoch=4,
    updates_per_epoch=3,
    max_steps=8,
    replay_size=64,
    target_period=2,
)


def test_targets_bootstrap_from_on_grid_neighbours_except_at_the_goal():
    trajectory = Trajectory(
        cells=jnp.array([[0, 1], [0, 2], [0, 3], [0, 0]]),
        rewards=jnp.array([-1.0, 0.0, 3.0, 0.0]),
        terminal=jnp.array([False, False, True, False]),
        length=jnp.array(3),
    )
    values = jnp.array([[-8.0, -2.0, -4.0, -6.0], [99.0] * 4])
    grid = world(["....", "####"], (0, 3))
    targets, visited = bellman_targets(trajectory, values, grid, discount=0.5)
    assert targets.tolist() == [[0, -1 + 0.5 * -4, 0.5 * -2, 3], [0] * 4]
    assert visited.tolist() == [[False, True, True, True], [False] * 4]

    cut_short, _ = bellman_targets(trajectory._replace(length=2), values, grid, discount=0.5)
    assert cut_short[0].tolist() == [0, -3, -1, 0]

    slippery, _ = bellman_targets(trajectory, values, grid._replace(env=GridWorld(0.3)), 0.5)
    assert slippery[0, 1] == pytest.approx(-1 + 0.5 * (0.7 * -4 + 0.1 * -8 + 0.2 * -2))


@pytest.mark.slow
def test_learning_sees_only_the_rewards_of_visited_cells(generated):
    vocabulary = Vocabulary.from_tasks(generated)
    model, data = ValueMap(vocabulary.token_count), encode_tasks(generated[:6], vocabulary)
    init = jax.jit(BRIEF.init, static_argnums=0)

    def learn(reward, terminal):
        changed = data._replace(worlds=data.worlds._replace(reward=reward, terminal=terminal))
        return train_epochs(BRIEF, model, KEY, init(model, KEY, changed), changed, 5)[0]

    reward, terminal, _ = data.worlds
    state = learn(reward, terminal)
    visited = np.zeros(reward.shape, bool)
    played, trajectories = jax.device_get(state.replay.episodes)
    for index, cells, length in zip(played, trajectories.cells, trajectories.length, strict=True):
        visited[index, *cells[:length].T] = True
    assert 0.05 < visited.mean() < 0.5
    assert (terminal & ~visited).any()

    # Any use of an unvisited cell's reward or of an unfound goal would now show.
    poisoned = learn(jnp.where(visited, reward, jnp.nan), jnp.where(visited, terminal, ~terminal))
    chex.assert_tree_all_finite(poisoned)
    chex.assert_trees_all_equal(poisoned, state)

    with pytest.raises(AssertionError):
        chex.assert_trees_all_equal(learn(reward + visited, terminal).network, state.network)


@pytest.fixture(scope="module")
def tiny():
    tasks = [task(instruction="one", goal=(0, 1)), task(instruction="two", goal=(2, 2))]
    return encode_tasks(tasks, Vocabulary.from_tasks(tasks))


@pytest.mark.parametrize(("loss", "optimizer"), [("huber", "rmsprop"), ("squared", "adam")])
def test_a_table_learns_the_optimal_values_from_reward(tiny, loss, optimizer):
    learner = BRIEF.replace(
        loss=loss, optimizer=optimizer, learning_rate=0.01, updates_per_epoch=20, averaging=0.99
    )
    state, metrics = train_epochs(
        learner, Table(), KEY, learner.init(Table(), KEY, tiny), tiny, 300
    )
    expected = jax.vmap(value_iteration, (0, None))(tiny.worlds, 0.95)
    np.testing.assert_allclose(state.network.ema_params["values"][2:4], expected, atol=0.05)
    assert 0.9 < metrics["reached"] <= 1


def test_a_table_learns_the_values_of_a_slippery_world_with_walls():
    tasks = [task(["...", ".#.", "..."], "one", None, goals=((0, 1), (2, 2)))]
    data = encode_tasks(tasks, Vocabulary.from_tasks(tasks), env=GridWorld(slip=0.2))
    learner = BRIEF.replace(learning_rate=0.01, updates_per_epoch=20, averaging=0.99)
    state, _ = train_epochs(learner, Table(), KEY, learner.init(Table(), KEY, data), data, 300)
    (expected,), (mask,) = jax.vmap(value_iteration, (0, None))(data.worlds, 0.95), data.worlds.mask
    np.testing.assert_allclose(state.network.ema_params["values"][2] * mask, expected, atol=0.05)


def test_the_target_network_is_copied_once_a_period(tiny):
    state, before, targets = jax.jit(BRIEF.init, static_argnums=0)(Table(), KEY, tiny), [], []
    for _ in range(4):
        before.append(np.array(state.network.params["values"][2:4]))
        state, _ = train_epochs(BRIEF, Table(), KEY, state, tiny, 1)
        targets.append(np.array(state.target_values))
    np.testing.assert_array_equal(targets, [before[0], before[0], before[2], before[2]])
    assert not np.array_equal(before[0], before[2])


def test_chunk_length_and_float_settings_share_one_program(tiny):
    traces = []

    class Counted(Table):
        def __call__(self, observation):
            traces.append(1)
            return super().__call__(observation)

    state = jax.jit(BRIEF.init, static_argnums=0)(Counted(), KEY, tiny)
    state, _ = train_epochs(BRIEF, Counted(), KEY, state, tiny, 1)
    first = len(traces)
    state, _ = train_epochs(
        BRIEF.replace(learning_rate=0.5, discount=0.5), Counted(), KEY, state, tiny, 3
    )
    assert (len(traces), state.epoch) == (first, 4)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_training_chunk_lowers_for_accelerators(tiny, platform):
    """This shows that it lowers, not that it runs there."""
    model = ValueMap(token_count=4)
    state = jax.eval_shape(lambda: BRIEF.init(model, KEY, tiny))
    traced = train_epochs.trace(BRIEF, model, KEY, state, tiny, 1)
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.while" in program
    assert "callback" not in program
