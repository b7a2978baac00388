import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import (
    BeliefLearner,
    Planner,
    Trajectory,
    Vocabulary,
    encode_tasks,
    train_epochs,
    value_iteration,
)
from spatial.data.encoding import take
from spatial.learning.belief import Experience, remember
from spatial.learning.goals import negative_log_likelihood
from spatial.models.base import apply_model, predict_values
from spatial.models.goal.grounding import Grounding
from tests.builders import task

KEY = jax.random.key(0)
TERRAIN = ["..~.....", "~.~..~..", "........"]
LEARNER = BeliefLearner(episodes_per_epoch=2, batch_size=2, learning_rate=0.3, max_steps=4)


class Table(Planner):
    """A free belief for each first word. It shows what the learner alone does."""

    def setup(self):
        self.logits = self.param("logits", nn.initializers.zeros, (4, 3, 8))
        self.rewards = self.param("rewards", nn.initializers.zeros, (3,))

    def interpret(self, observation, training=False):
        goal = nn.log_softmax(self.logits[observation.tokens[:, 0]], axis=(1, 2))
        return Grounding(goal[None], None), None, None


def tasks(*goals):
    both = [task(TERRAIN, word, goal) for word, goal in zip("ab", goals, strict=True)]
    return encode_tasks(both, Vocabulary.from_tasks(both))


def learn(data, epochs):
    state = jax.jit(BeliefLearner.init, static_argnums=1)(LEARNER, Table(4), KEY, data)
    return train_epochs(LEARNER, Table(4), KEY, state, data, epochs)[0]


def test_a_miss_rules_out_its_path_and_an_arrival_all_but_its_end():
    played = Trajectory(
        cells=jnp.array([[[0, 1], [0, 2], [0, 0]], [[0, 3], [0, 2], [0, 0]]]),
        rewards=jnp.array([[0.0, -1.0, 0.0], [0.0, 2.0, 0.0]]),
        terminal=jnp.array([[False, False, False], [False, True, False]]),
        length=jnp.array([2, 2]),
    )
    blank = Experience(jnp.ones((3, 1, 4), bool), jnp.zeros((3, 4)))
    tasks = [task(["..~."], goal=goal) for goal in ((0, 3), (0, 0), (0, 2))]
    data = encode_tasks(tasks, Vocabulary.from_tasks(tasks))
    after = jax.jit(remember)(blank, jnp.array([0, 2]), played, data)
    assert after.possible[:, 0].tolist() == [[1, 0, 0, 1], [1, 1, 1, 1], [0, 0, 1, 0]]
    assert after.found.tolist() == [False, False, True]
    np.testing.assert_allclose(after.rewards, [0, -1, 3], atol=1e-2)


def test_surprise_is_the_log_of_the_chance_that_is_left():
    belief, possible = jnp.log(jnp.array([[0.5, 0.3, 0.2]])), jnp.array([[False, True, True]])
    assert negative_log_likelihood(belief, possible, 0.0) == pytest.approx(np.log(2))
    assert negative_log_likelihood(belief, possible, 0.3) == pytest.approx(-np.log(0.5 + 0.2))


def test_goals_and_unusual_rewards_are_learned_by_walking():
    data = tasks((0, 7), (1, 0))
    reward = -0.1 - 2.0 * data.observations.water + 5.0 * data.worlds.terminal
    data = data._replace(worlds=data.worlds._replace(reward=reward))
    params = learn(data, 200).network.ema_params
    np.testing.assert_allclose(params["rewards"], [-0.1, -2, 5], atol=1e-3)
    values = jax.jit(apply_model, static_argnums=0)(Table(4), params, data.observations)
    np.testing.assert_allclose(values, jax.vmap(value_iteration)(data.worlds), atol=1e-2)


def test_a_batch_that_nobody_wants_is_skipped(monkeypatch):
    seen = take(tasks((0, 7), (1, 0)).observations, np.array([0, 1, 0, 1]))
    monkeypatch.setattr(Table, "cells_at_once", seen.mask[:2].size)
    params = jax.jit(Table(4).init)(KEY, seen)["params"]
    whole = predict_values(Table(4), params, seen, method="belief")
    some = predict_values(Table(4), params, seen, np.arange(4) == 1, method="belief")
    assert whole.all()
    np.testing.assert_array_equal(some, whole.at[2:].set(0))


def test_a_goal_that_was_never_reached_teaches_nothing():
    first = learn(tasks((0, 7), (1, 0)), 1)
    assert not first.experience.found.any()
    others = [tuple(np.argwhere(cells)[1].tolist()) for cells in first.experience.possible]
    assert set(others).isdisjoint({(0, 7), (1, 0)})
    chex.assert_trees_all_equal(learn(tasks(*others), 1), first)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.slow
def test_the_planners_training_lowers_for_accelerators(platform):
    """This shows that it lowers, not that it runs there."""
    both = [task(TERRAIN, "a"), task(TERRAIN, "a long one " * 9)]
    data, model = encode_tasks(both, Vocabulary.from_tasks(both)), Planner(5)
    state = jax.eval_shape(lambda: LEARNER.init(model, KEY, data))
    traced = train_epochs.trace(LEARNER, model, KEY, state, data, 1)
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.while" in program
    assert "callback" not in program


def epochs_of(learner, data, count, logits=0):
    state = jax.jit(BeliefLearner.init, static_argnums=1)(learner, Table(4), KEY, data)
    ema_params = state.network.ema_params | {"logits": jnp.zeros((4, 3, 8)) + logits}
    state = state._replace(network=state.network._replace(ema_params=ema_params))
    for _ in range(count):
        state, metrics = train_epochs(learner, Table(4), KEY, state, data, 1)
        yield jax.tree.map(np.array, (state, metrics))


@pytest.mark.parametrize(("per_epoch", "expected"), [(1, [1, 2, 2]), (5, [2, 2, 2])])
def test_without_retries_each_task_is_played_exactly_once(per_epoch, expected):
    learner = LEARNER.replace(retry=False, max_steps=1, episodes_per_epoch=per_epoch)
    states, metrics = zip(*epochs_of(learner, tasks((0, 7), (1, 0)), 3), strict=True)
    assert [state.experience.moments[0, 0] for state in states] == expected  # Cells visited.
    assert (~states[-1].experience.possible).any(axis=(1, 2)).all()
    assert [metrics[0]["steps"], metrics[-1]["steps"]] == [1, 0]


def test_a_search_follows_the_belief_and_a_blind_one_does_not():
    data, learner = tasks((0, 7), (1, 0)), LEARNER.replace(retry=False, max_steps=10)
    right = jnp.zeros((4, 3, 8)).at[data.observations.tokens[:, 0]].set(20 * data.worlds.terminal)
    ((led, _),) = epochs_of(learner.replace(walk="search"), data, 1, right)
    assert led.experience.found.all()
    (first, _), (second, _) = (
        next(epochs_of(learner.replace(walk="blind"), data, 1, logits))
        for logits in (right, -right)
    )
    chex.assert_trees_all_equal(first.experience, second.experience)
    assert not first.experience.found.all()


def test_a_failed_walk_lowers_the_belief_in_its_cells_unless_that_is_off():
    data = tasks((0, 7), (1, 0))
    (on, _), (off, _) = (
        next(epochs_of(LEARNER.replace(rule_out=each), data, 1)) for each in (True, False)
    )
    assert not on.experience.found.any()
    learned = on.network.params["logits"][data.observations.tokens[:, 0]]
    np.testing.assert_array_equal(learned > 0, on.experience.possible)
    np.testing.assert_allclose(np.ptp(off.network.params["logits"], axis=(1, 2)), 0, atol=1e-6)
