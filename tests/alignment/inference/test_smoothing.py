import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from alignment.inference.smoothing import Chain, forward_backward


def random_chain(words, lines=3, states=4):
    rng = np.random.default_rng(0)
    shapes = [(words, lines, size) for size in (states, 1, states, states)] + [(states, states)]
    return Chain(*(rng.random(shape, np.float32) for shape in shapes))


def by_matrices(chain):
    emit, stay, leave, arrive, order = chain
    moves = leave[..., None] * order * arrive[..., None, :] + stay[..., None] * np.eye(len(order))
    weights = np.full((1, len(order)), 1 / len(order))
    for matrix in moves * emit[..., None, :]:
        weights = weights @ matrix
    return jnp.log(weights.sum(axis=(1, 2)))


@pytest.mark.parametrize("words", [1, 7, 10])
def test_it_equals_a_product_of_whole_matrices(words, full_precision):
    chain = random_chain(words)
    chain.emit[..., 2] = chain.arrive[0, :, 1] = 0
    expected = by_matrices(chain), jax.grad(lambda each: by_matrices(each).sum())(chain)
    chex.assert_trees_all_close(forward_backward(chain), expected, rtol=1e-4, atol=1e-6)


def test_a_long_line_of_tiny_weights_keeps_its_posterior():
    chain = random_chain(2000)
    tiny = chain._replace(emit=chain.emit * np.float32(1e-20))
    (usual, gradient), (small, tiny_gradient) = forward_backward(chain), forward_backward(tiny)
    np.testing.assert_allclose(small - usual, 2000 * np.log(1e-20), rtol=1e-5)
    posterior = tiny.emit * tiny_gradient.emit
    np.testing.assert_allclose(posterior, chain.emit * gradient.emit, atol=1e-4)
    np.testing.assert_allclose(posterior.sum(axis=-1), 1, atol=1e-4)
