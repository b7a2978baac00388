import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import Agent, SupervisedLearner, ValueMap, Vocabulary, encode_tasks, train_epochs
from spatial.learning.regression import Targets
from spatial.text.vocabulary import UNKNOWN
from tests.builders import task
from tests.spatial.learning.table import Table

KEY = jax.random.key(0)


@pytest.mark.slow
def test_the_model_learns_words_that_carry_over_to_new_maps():
    rng = np.random.default_rng(0)

    def draw():
        star, rock = (divmod(int(cell), 5) for cell in rng.choice(20, 2, replace=False))
        name, goal = [("star", star), ("rock", rock)][rng.integers(2)]
        return task(["....."] * 4, f"the {name}", goal, objects=(("star", *star), ("rock", *rock)))

    train = [draw() for _ in range(90)]
    unseen = [new for new in (draw() for _ in range(60)) if new not in train]
    vocabulary = Vocabulary.from_tasks(train)
    model, data = ValueMap(vocabulary.token_count), encode_tasks(train, vocabulary)
    learner = SupervisedLearner(batch_size=8, learning_rate=3e-3, averaging=0.99)
    state = jax.jit(learner.init, static_argnums=0)(model, KEY, data)
    state, _ = train_epochs(learner, model, KEY, state, data, 300)
    assert Agent(model, state.network.ema_params, vocabulary).score(unseen)["accuracy"].mean() > 0.9


def one_update(**settings):
    """Fits a table of ones to [[3, 3]], on its first cell alone."""
    tasks = [task([".."], "word")]
    observations = encode_tasks(tasks, Vocabulary.from_tasks(tasks)).observations
    learner = SupervisedLearner(learning_rate=0.1, **settings)
    network = learner.init_network(Table(), KEY, observations)
    network = network._replace(params=jax.tree.map(jnp.ones_like, network.params))
    mask = jnp.array([True, False]).reshape(1, 1, 1, 2)
    targets = Targets(jnp.zeros((1, 1), int), jnp.full(mask.shape, 3.0), mask)
    network, loss = learner.regress(Table(), KEY, network, observations, targets)
    return network.params["values"][:, 0], loss


@pytest.mark.parametrize(("loss", "expected"), [("squared", 2**2 / 2), ("huber", (2 - 0.5) / 2)])
def test_the_loss_counts_masked_cells_and_divides_by_all(loss, expected):
    assert one_update(loss=loss)[1] == expected


@pytest.mark.parametrize(("optimizer", "size"), [("adam", 1), ("rmsprop", 1 / np.sqrt(1 - 0.99))])
def test_a_first_update_has_the_optimizers_size(optimizer, size):
    values, _ = one_update(optimizer=optimizer, weight_decay=0.5)
    np.testing.assert_allclose(values[2], [0.95 + 0.1 * size, 0.95], rtol=1e-4)


def test_a_dropped_word_trains_the_unknown_token():
    values, _ = one_update(word_dropout=0.999999)
    assert np.flatnonzero(values[:, 0] != 1).tolist() == [UNKNOWN]


def test_a_loss_of_the_parameters_alone_is_descended():
    tasks, learner = [task([".."], "word")], SupervisedLearner(learning_rate=0.1)
    observations = encode_tasks(tasks, Vocabulary.from_tasks(tasks)).observations
    first = learner.init_network(Table(), KEY, observations, {"values": jnp.ones((8, 1, 2))})
    total = jax.value_and_grad(lambda params, weight: weight * params["values"].sum())
    last, loss = learner.descend(first, total, jnp.ones(2))
    np.testing.assert_allclose(last.params["values"], 0.8, rtol=1e-4)  # Adam's steps are 0.1.
    assert loss == pytest.approx(16 * (1 + 0.9) / 2, rel=1e-4)
