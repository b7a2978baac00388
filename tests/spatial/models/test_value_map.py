import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

from spatial import NoGradient, ValueMap, Vocabulary
from spatial.data.encoding import encode_observations
from spatial.models.base import apply_model, predict_values
from spatial.models.paper.convolution import cnn, fast_cnn
from spatial.models.paper.lstm import LSTM
from spatial.models.paper.recurrence import fast_lstm, lstm
from spatial.models.paper.value_map import gradient_map, local_map
from spatial.models.paper.weights import Layer
from tests.builders import normal, random_params, task

pytestmark = pytest.mark.usefixtures("full_precision")


def test_both_forms_of_the_cnn_and_their_gradients_equal_flaxs_layers():
    layers = [Layer(normal(3, 3, 2, 5), normal(5)), Layer(normal(3, 3, 5, 2), normal(2))]
    images, mask = normal(2, 3, 4, 6), normal(3, 4, 6) > -1

    def flaxs(layers, images, mask):
        hidden = jnp.moveaxis(images, 0, -1)
        for layer in layers:
            conv = nn.Conv(len(layer.bias), (3, 3))
            output = conv.apply({"params": layer._asdict()}, hidden * mask[..., None])
            hidden = nn.leaky_relu(output, 0.2)
            yield jnp.moveaxis(output, -1, 0)

    def outputs_and_gradients(form):
        outputs, pull_back = jax.vjp(lambda *inputs: [*form(*inputs, mask)], layers, images)
        return outputs, pull_back([normal(*output.shape) for output in outputs])

    results = jax.jit(lambda: [*map(outputs_and_gradients, (flaxs, cnn, fast_cnn))])()
    chex.assert_trees_all_close(*results, atol=1e-3)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_z1_convolves_the_cells_embeddings_with_the_kernel(size):
    planes, table, kernel = normal(3, 4, 6) > 0, normal(3, 7), normal(size, size, 7)
    cells = np.pad(np.einsum("kc,khw->hwc", table, planes), [(size // 2,) * 2] * 2 + [(0, 0)])
    expected = scipy.signal.correlate(cells, kernel, "valid")[..., 0]
    np.testing.assert_allclose(jax.jit(local_map)(kernel, table, planes), expected, atol=1e-4)


def test_z2_is_a_plane_over_coordinates_from_minus_one_to_one():
    plane = gradient_map(jnp.array([10.0, 1.0, 100.0]), jnp.ones((2, 3), bool))
    assert plane.tolist() == [[89, 90, 91], [109, 110, 111]]


@pytest.mark.parametrize("lengths", [(2, 5, 1), (8, 0, 3)])
def test_lstm_and_its_gradients_equal_flaxs_cell_on_each_sequence(lengths):
    inputs, present = normal(3, 8, 4), np.arange(8) < np.array(lengths)[:, None]
    params, weights = random_params(LSTM(6), inputs, present), normal(3, 6)

    def ours(params, inputs):
        return jnp.sum(weights * LSTM(6).apply({"params": params}, inputs, present))

    def flaxs(params, inputs):
        cell = {}
        for index, gate in enumerate("ifgo"):
            part = jax.tree.map(lambda x, i=index: x[..., 6 * i : 6 * i + 6], params)
            cell[f"i{gate}"] = {"kernel": part["input"]["kernel"]}
            cell[f"h{gate}"] = {"kernel": part["recurrent"], "bias": part["input"]["bias"]}
        rnn, ends = nn.RNN(nn.LSTMCell(6), return_carry=True), jnp.array(lengths)
        (_, hidden), _ = rnn.apply({"params": {"cell": cell}}, inputs, seq_lengths=ends)
        return jnp.sum(weights * hidden, where=ends[:, None] > 0)

    actual, expected = (
        jax.jit(jax.value_and_grad(f, (0, 1)))(params, inputs) for f in (ours, flaxs)
    )
    chex.assert_trees_all_close(actual, expected, atol=1e-5)


def test_stopping_the_lstm_early_changes_neither_its_state_nor_its_gradients():
    def state_and_gradients(form):
        read = functools.partial(form, lengths=np.array([2, 0, 5]))
        state, pull_back = jax.vjp(read, normal(10, 24), normal(8, 3, 4))
        return state, pull_back(normal(3, 6))

    results = jax.jit(lambda: [*map(state_and_gradients, (lstm, fast_lstm))])()
    chex.assert_trees_all_close(*results, atol=1e-4)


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
