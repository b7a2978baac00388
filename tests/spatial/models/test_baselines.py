"""Each baseline against its definition: a plain network, run anew for every position."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import Agent, CnnLstm, InputError, UvfaPos, UvfaText, Vocabulary
from spatial.data.encoding import encode_observations
from spatial.models.base import apply_model
from spatial.models.paper.cnn_lstm import encode_images, encode_once
from spatial.models.paper.lstm import LSTM
from spatial.models.paper.weights import Layer
from tests.builders import normal, random_params, task

SHAPE = (7, 8)
TERRAIN = ["..~....."] * 3 + ["~......~"] * 4
TASKS = [
    task(TERRAIN, "above the star", agent=(0, 0)),
    task(TERRAIN[::-1], "star", objects=(("rock", 6, 2), ("star", 3, 7)), goal=(5, 1)),
    task(TERRAIN, "the rock", agent=(0, 0), goal=(2, 2)),
]
VOCABULARY = Vocabulary.from_tasks(TASKS)

pytestmark = pytest.mark.usefixtures("full_precision")


def dense(params, inputs):
    return inputs @ params["kernel"] + params.get("bias", 0)


def read(params, one):
    words = params["words"]["embedding"][one.tokens][None]
    state = LSTM(30).apply({"params": params["lstm"]}, words, one.tokens[None] > 0)
    return dense(params["text"], state[0])


def mlp(params, *inputs):
    first = jnp.concatenate(
        [params["layer0"]["kernel"], params.get("position", np.zeros((0, 128)))]
    )
    hidden = jnp.concatenate([x.ravel() for x in inputs]) @ first + params["layer0"]["bias"]
    return dense(params["layer2"], nn.relu(dense(params["layer1"], nn.relu(hidden))))


def uvfa_text(params, one, position):
    state = mlp(params["state"], one.terrain, position)
    return jnp.sum(state * mlp(params["objects"], one.object_planes) * read(params, one))


def uvfa_pos(params, one, position):
    goal = mlp(params["goal"], (one.goal + 0.5) / np.array(SHAPE) * 2 - 1)
    return mlp(params["state"], one.terrain, one.object_planes, position) @ goal


def cnn_lstm(params, one, position):
    embedded = jnp.einsum("khw,kc->hwc", one.object_planes * 1.0, params["cells"])
    hidden = jnp.dstack([embedded, params["water"] * one.water, position])
    for index, padding in enumerate(3 * ["SAME"] + 3 * ["VALID"]):
        own = {"kernel": params[f"kernel{index}"], "bias": params[f"bias{index}"]}
        layer = nn.Conv(len(own["bias"]), (3, 3), padding=padding)
        hidden = layer.apply({"params": own}, nn.leaky_relu(hidden, 0.2) if index else hidden)
    joint = dense(params["from_scene"], hidden.ravel()) + dense(
        params["from_text"], read(params, one)
    )
    return dense(params["value"], nn.leaky_relu(joint, 0.2))[0]


@pytest.mark.parametrize(
    ("kind", "definition"), [(CnnLstm, cnn_lstm), (UvfaText, uvfa_text), (UvfaPos, uvfa_pos)]
)
def test_a_baseline_equals_its_network_run_at_each_position(kind, definition):
    model = kind(VOCABULARY.token_count, SHAPE)
    observations = encode_observations(TASKS, VOCABULARY, reveal_goals=model.sees_goal)
    params = random_params(model, observations)
    everywhere = jax.vmap(jax.vmap(definition, (None, None, 0)), (None, 0, None))
    expected = jax.jit(everywhere)(params, observations, np.eye(56).reshape(-1, *SHAPE))
    actual = jax.jit(functools.partial(apply_model, model))(params, observations)
    np.testing.assert_allclose(actual.reshape(3, -1), expected, atol=1e-4 * abs(expected).max())
    assert np.ptp(expected, axis=1).min() > 1e-2 * abs(expected).max()


def test_sharing_scenes_changes_no_gradient():
    scene, inputs = np.array([7, 2, 7]), jnp.array([1.0, 3.0, 1.0])
    asked = normal(3, 40) > 0

    def loss(weight, scale, is_shared):
        def encode(task, position):
            return jnp.sin(weight * position + scale * inputs[task])[..., None]

        outputs = encode_once(encode, scene, asked) if is_shared else encode(*jnp.indices((3, 40)))
        return jnp.sum(normal(3, 40, 1) * outputs, where=asked[..., None])

    gradient = jax.jit(jax.grad(loss, (0, 1)), static_argnums=2)
    chex.assert_trees_all_close(gradient(0.5, 2.0, True), gradient(0.5, 2.0, False), rtol=1e-4)


def test_an_image_too_small_to_lose_its_border_keeps_it():
    images, layer = normal(2, 1, 4, 5), Layer(normal(3, 3, 2, 2), normal(2))

    def expected(hidden):
        for index, padding in enumerate(["SAME", "VALID", "SAME", "SAME"]):
            hidden = nn.leaky_relu(hidden, 0.2) if index else hidden
            hidden = nn.Conv(2, (3, 3), padding=padding).apply({"params": layer._asdict()}, hidden)
        return hidden.reshape(1, -1)

    actual = jax.jit(encode_images)([layer] * 4, images)
    np.testing.assert_allclose(actual, jax.jit(expected)(np.moveaxis(images, 0, -1)), atol=1e-3)


def test_a_smaller_map_is_padded_and_a_larger_one_is_refused():
    model = UvfaText(VOCABULARY.token_count, SHAPE)
    agent = Agent(model, random_params(model, encode_observations(TASKS, VOCABULARY)), VOCABULARY)
    alone, among = (agent.predict([task(), *others])[0].values for others in ([], TASKS))
    np.testing.assert_allclose(alone, among, rtol=1e-3)
    with pytest.raises(InputError, match=r"line 3: the map is 1x9, .* at most 7x8"):
        agent.predict([task(["........."], origin="f, line 3")])


def test_asking_for_some_cells_changes_neither_their_values_nor_the_gradient():
    model = CnnLstm(VOCABULARY.token_count, SHAPE, channels=(3, 2))
    observations = encode_observations(TASKS, VOCABULARY)
    asked = np.random.default_rng(0).random(observations.mask.shape) < 0.1
    params = random_params(model, observations)

    @jax.jit
    @functools.partial(jax.value_and_grad, has_aux=True)
    def loss(params, observations):
        values = apply_model(model, params, observations)
        return jnp.square(values).sum(where=asked), values

    ((_, whole), expected), ((_, some), actual) = (
        loss(params, observations._replace(asked=each)) for each in (None, asked)
    )
    np.testing.assert_allclose(some[asked], whole[asked], rtol=1e-4, atol=1e-5)
    assert np.isclose(some, whole).mean() < 0.5  # The rest were spared.
    scale = max(abs(each).max() for each in jax.tree.leaves(expected))
    chex.assert_trees_all_close(actual, expected, atol=1e-4 * scale)


def test_with_empty_cells_marked_every_cell_has_a_plane():
    observations = encode_observations(TASKS, VOCABULARY)
    planes = UvfaText(VOCABULARY.token_count, SHAPE, mark_empty=True).object_planes(observations)
    np.testing.assert_array_equal(planes[:, 1:], observations.object_planes)
    assert np.argwhere(~planes[1, 0]).tolist() == [[3, 7], [6, 2]]
