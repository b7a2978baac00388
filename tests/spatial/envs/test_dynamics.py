"""Walls, slips and several goals, against a transition matrix that is written out here."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import MOVES, Env, GridWorld, reset, rollout, score, value_iteration
from spatial.envs.episodes import discounted_return
from spatial.envs.world import after_moves
from tests.builders import world

TERRAIN, GOALS = ["..~#.", ".#~..", ".#.#.", "....."], [(0, 4), (2, 2)]


@dataclasses.dataclass(frozen=True)
class Sticky(Env):
    def transitions(self, world):
        stuck = jnp.where(world.reward < 0, 0.5, 0.0)
        return jnp.eye(4, 5)[..., None, None] * (1 - stuck) + jnp.eye(5)[4, :, None, None] * stuck


def matrix(slip, stuck=0.0):
    """Returns P[move, row, column, next row, next column]."""
    table = np.zeros((4, 4, 5, 4, 5))
    for move, direction, row, column in np.ndindex(4, 4, 4, 5):
        r, c = np.add((row, column), MOVES[direction])
        goes = r in range(4) and c in range(5) and TERRAIN[r][c] != "#"
        p, stays = (
            slip / 3 if direction != move else 1 - slip,
            stuck * (TERRAIN[row][column] == "~"),
        )
        table[move, row, column, *((r, c) if goes else (row, column))] += p * (1 - stays)
        table[move, row, column, row, column] += p * stays
    return table


CASES = [(GridWorld(), matrix(0)), (GridWorld(0.3), matrix(0.3)), (Sticky(), matrix(0, 0.5))]


@pytest.mark.parametrize(("env", "table"), CASES)
def test_value_iteration_solves_the_linear_system_of_its_policy(env, table):
    grid = world(TERRAIN, GOALS, env)
    values, mask = np.asarray(value_iteration(grid)), np.asarray(grid.mask)
    policy = np.tensordot(table, values).argmax(axis=0)
    taken = table[policy, *np.indices((4, 5))] * ~np.asarray(grid.terminal)[..., None, None]
    solved = np.linalg.solve(np.eye(20) - 0.9 * taken.reshape(20, 20), np.ravel(grid.reward))
    np.testing.assert_allclose(values, solved.reshape(4, 5) * mask, atol=1e-5)


@pytest.mark.parametrize("env", [GridWorld(0.3), Sticky()])
def test_sampled_returns_and_arrivals_agree_with_planning(env):
    grid, count = world(TERRAIN, GOALS, env), 20_000
    values = value_iteration(grid)
    policy = after_moves(grid, values).argmax(axis=0)

    def play(key):
        def act(now, key):
            cell, reward, terminal = now
            following = env.step(key, grid, cell, policy[*cell])
            ended = following._replace(cell=cell, reward=0.0, terminal=True)
            return jax.tree.map(lambda a, b: jnp.where(terminal, a, b), ended, following), reward

        last, rewards = jax.lax.scan(act, env.reset(key, grid), jax.random.split(key, 100))
        return rewards @ 0.9 ** jnp.arange(100), last.terminal

    returns, arrived = jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(0), count))
    assert abs(returns.mean() - values.mean(where=grid.mask)) < 2 * returns.std() / count**0.5
    assert score(grid, values)["success"] == pytest.approx(float(arrived.mean()), abs=0.005)


def test_a_rollout_goes_round_a_wall_and_earns_the_planned_value():
    grid = world([".#.", "..."], (0, 2))
    walk = rollout(grid, value_iteration(grid), jnp.array([0, 0]), revisit=True)
    assert walk.cells[: walk.length].tolist() == [[0, 0], [1, 0], [1, 1], [1, 2], [0, 2]]
    assert discounted_return(walk, 0.9) == pytest.approx(value_iteration(grid)[0, 0])


def test_reset_is_uniform_over_the_open_cells():
    keys = jax.random.split(jax.random.key(0), 6000)
    starts = jax.vmap(reset, (0, None))(keys, world(["#.#", ".#."], (0, 1))).cell
    cells, counts = np.unique(starts, axis=0, return_counts=True)
    assert cells.tolist() == [[0, 1], [1, 0], [1, 2]]
    np.testing.assert_allclose(counts, 2000, rtol=0.07)


def test_each_terrain_pays_what_the_env_says():
    env = GridWorld(grass_reward=-0.5, water_reward=-2.0, goal_reward=10.0)
    assert world([".~.~"], [(0, 2), (0, 3)], env).reward.tolist() == [[-0.5, -2, 9.5, 8]]


def test_any_goal_counts_and_a_wall_is_never_the_prediction():
    grid = world([".#..."], [(0, 0), (0, 4)])
    assert score(grid, jnp.array([[0.0, 9, 0, 0, 1]]))["accuracy"] == 1
    assert score(grid, jnp.array([[0.0, 9, 0, 1, 0]]))["distance"] == 1
