import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from spatial import NoGradient, ValueMap, Vocabulary
from spatial.data.encoding import encode_observations
from spatial.models.base import apply_model, predict_values
from spatial.models.paper.convolution import Convolution, from_strip, to_strip
from spatial.models.paper.lstm import LSTM
from spatial.models.paper.value_map import gradient_map, local_map
from tests.builders import normal, random_params, task

pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 5), (5, 2)])
def test_convolution_equals_flaxs(inputs, outputs):
    images = normal(inputs, 3, 4, 6)
    params = {"params": random_params(Convolution(outputs, 6), to_strip(images))}
    expected = nn.Conv(outputs, (3, 3)).apply(params, np.moveaxis(images, 0, -1))
    actual = from_strip(Convolution(outputs, 6).apply(params, to_strip(images)), 4, 6)
    np.testing.assert_allclose(np.moveaxis(actual, 0, -1), expected, atol=1e-5)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_z1_convolves_each_map_with_its_own_kernel(size):
    planes, table, kernels = normal(2, 3, 4, 6), normal(3, 7), normal(2, size, size, 7)
    cells = np.einsum("kc,bkhw->cbhw", table, planes)
    for index, actual in enumerate(local_map(planes, table, kernels)):
        kernel = np.moveaxis(kernels[index], -1, 0)[None]
        expected = jax.lax.conv(cells[None, :, index], kernel, (1, 1), "SAME")
        np.testing.assert_allclose(actual, expected[0, 0], atol=1e-4)


def test_z2_is_a_plane_over_coordinates_from_minus_one_to_one():
    plane = gradient_map(jnp.array([10.0, 1.0, 100.0]), jnp.ones((2, 3), bool))
    assert plane.tolist() == [[89, 90, 91], [109, 110, 111]]


@pytest.mark.parametrize("lengths", [(2, 5, 1), (8, 0, 3)])
def test_lstm_and_its_gradients_equal_flaxs_cell_on_each_sequence(lengths):
    inputs, present = normal(8, 3, 4), jnp.arange(8)[:, None] < jnp.array(lengths)
    params, weights = random_params(LSTM(6), inputs, present), normal(3, 6)

    def ours(params, inputs):
        return jnp.sum(weights * LSTM(6).apply({"params": params}, inputs, present))

    def flaxs(params, inputs):
        cell = {}
        for index, gate in enumerate("ifgo"):
            part = jax.tree.map(lambda x, i=index: x[..., 6 * i : 6 * i + 6], params)
            cell[f"i{gate}"] = {"kernel": part["input"]["kernel"]}
            cell[f"h{gate}"] = {"kernel": part["recurrent"], "bias": part["input"]["bias"]}
        total = 0.0
        for sequence, length in enumerate(lengths):
            state = (jnp.zeros(6), jnp.zeros(6))
            for t in range(length):
                state, _ = nn.LSTMCell(6).apply({"params": cell}, state, inputs[t, sequence])
            total += weights[sequence] @ state[1]
        return total

    actual, expected = (jax.value_and_grad(f, (0, 1))(params, inputs) for f in (ours, flaxs))
    chex.assert_trees_all_close(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("cells", "kernel", "first"), [("joint", 72, 2), ("split", 63, 3)])
def test_sizes_are_the_papers_or_the_released_codes(generated, cells, kernel, first):
    observations = encode_observations(generated[:1], Vocabulary.from_tasks(generated))
    params = random_params(ValueMap(50, cells), observations)
    assert params["kernel"]["bias"].size == kernel
    layers = [params[name]["kernel"].shape for name in [*(f"conv{i}" for i in range(5)), "value"]]
    assert [shape[2] for shape in layers] == [first, 3, 6, 12, 6, 3]

    ablated = random_params(NoGradient(50, cells), observations)
    assert set(params) - set(ablated) == {"gradient"}
    assert ablated["conv0"]["kernel"].shape[2] == first - 1


@pytest.mark.parametrize(
    "build", [ValueMap, functools.partial(ValueMap, cells="joint"), NoGradient]
)
def test_a_map_does_not_depend_on_the_rest_of_its_batch(generated, build):
    small = task(["..~.", "~..."], "reach the star")
    vocabulary = Vocabulary.from_tasks(generated)
    alone = encode_observations([small], vocabulary)
    padded = encode_observations([*generated[:5], small], vocabulary)
    model = build(vocabulary.token_count)
    apply = jax.jit(functools.partial(apply_model, model, random_params(model, alone)))
    expected = np.pad(apply(alone)[0], ((0, 8), (0, 6)))
    np.testing.assert_allclose(apply(padded)[-1], expected, atol=1e-5)


def test_predicting_in_batches_equals_predicting_at_once(generated):
    vocabulary = Vocabulary.from_tasks(generated)
    observations = encode_observations(generated[:131], vocabulary)
    model = ValueMap(vocabulary.token_count)
    arguments = (model, random_params(model, observations), observations)
    batched, whole = (
        jax.jit(f, static_argnums=0)(*arguments) for f in (predict_values, apply_model)
    )
    np.testing.assert_allclose(batched, whole, atol=1e-4)
