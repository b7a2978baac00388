"""A belief model that no learner of ours has trained."""

import jax.numpy as jnp
import numpy as np
import pytest

from spatial import Agent, BeliefModel, GridWorld, Vocabulary
from tests.builders import task

TASK = task(instruction="go above the star", goal=(1, 1), objects=(("star", 2, 1),))
VOCABULARY = Vocabulary.from_tasks([TASK, task(objects=(("rock", 0, 0),), instruction="rock")])


class Middle(BeliefModel):
    """Is 92% sure of the middle cell."""

    def log_beliefs(self, observation, training):
        return jnp.log(jnp.full((1, *observation.mask.shape), 0.01).at[..., 1, 1].set(0.92))


class Logits(Middle):
    def log_beliefs(self, observation, training):
        return super().log_beliefs(observation, training) + 7


def agent(rewards=(0, 0, 0), env=None):
    model = Middle(VOCABULARY.token_count, env=env)
    return Agent(model, {"rewards": jnp.array(rewards, float)}, VOCABULARY)


def test_with_no_rewards_fitted_it_plans_with_the_envs():
    unfitted = agent(env=GridWorld(goal_reward=5))
    (prediction,), scores = unfitted.predict([TASK]), unfitted.score([TASK])
    assert (prediction.goal, scores["accuracy"], scores["success"]) == ((1, 1), 1, 1)
    np.testing.assert_allclose(prediction.values[1], [4.5, 5, 4.5], atol=1e-5)


def test_a_learner_gets_probabilities_from_a_model_that_gives_logits():
    seen, model = agent().observe([TASK]), Logits(VOCABULARY.token_count)
    beliefs = model.apply({"params": agent().params}, seen, True, method="state_beliefs")
    np.testing.assert_allclose(np.exp(beliefs[0, 0, 1]), [0.01, 0.92, 0.01], rtol=1e-5)


def test_it_explains_itself_by_its_belief_and_its_rewards():
    explained = agent(rewards=(0, -1, 3)).explain(TASK)
    assert explained["goals"]["1,1"] == pytest.approx(0.92)
    assert explained["rewards"] == {"any cell": 0, "water": -1, "the goal": 3}


def test_its_goal_is_its_likeliest_cell_whatever_the_values():
    misled = agent(rewards=(0, 0, -1))
    assert (misled.predict([TASK])[0].goal, misled.score([TASK])["distance"]) == ((1, 1), 0)


@pytest.mark.parametrize(
    ("instruction", "understood"),
    [("go above the star", 1), ("not above the star", (3 / 4) ** 2), ("zebra", 0)],
)
def test_unknown_words_lower_the_confidence(instruction, understood):
    (prediction,) = agent().predict([task(instruction=instruction)])
    assert prediction.belief[1, 1] == pytest.approx(0.92 * understood + (1 - understood) / 9)
    assert prediction.belief.sum() == pytest.approx(1)


def test_only_an_instruction_whose_objects_are_all_absent_is_refused():
    asked = [task(instruction=each) for each in ("the rocks", "the rock above the star", "go")]
    first, *others = agent().refusals(asked)
    assert ("no rock" in first, others) == (True, [None, None])
