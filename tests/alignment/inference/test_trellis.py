import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from alignment import (
    Factored,
    StayOrSwitch,
    Trellis,
    best_path,
    best_paths,
    log_partition,
    marginals,
)
from alignment.inference.smoothing import Lines, log_likelihoods

BATCH, K = 60, 6


def random_trellises(words, events, dense, ties):
    """Whole numbers tie often and add exactly. What must not be read is NaN."""
    rng = np.random.default_rng([words, events, dense, ties])

    def draw(*shape):
        scores = rng.integers(-1, 2, (BATCH, *shape)) if ties else rng.normal(size=(BATCH, *shape))
        return np.where(rng.random(scores.shape) < 0.07, -np.inf, scores).astype(np.float32)

    length = np.minimum(rng.integers(0, words + 3, BATCH), words)
    mask, real = rng.random((BATCH, events)) < 0.8, np.arange(words) < length[:, None]
    if dense:
        used = real[:, 1:, None, None] & mask[:, None, :, None] & mask[:, None, None]
        edges = np.where(used, draw(words - 1, events, events), np.nan)
    else:
        edges = StayOrSwitch(*(np.where(real[:, 1:], draw(words - 1), np.nan) for _ in range(2)))
    nodes = np.where(real[..., None] & mask[:, None], draw(words, events), np.nan)
    return Trellis(nodes, edges, np.where(mask, draw(events), np.nan), length, mask)


def enumerate_paths(trellis):
    """Returns every possible path and its score: best first, and then in dictionary order."""
    nodes, edges, enter, length, mask = trellis
    scored = []
    for path in itertools.product(np.flatnonzero(mask).tolist(), repeat=length):
        total = sum(nodes[word, event] for word, event in enumerate(path))
        total += sum(enter[event] for event, _ in itertools.groupby(path))
        for word, (left, right) in enumerate(itertools.pairwise(path)):
            if isinstance(edges, StayOrSwitch):
                total += edges.stay[word] if left == right else edges.switch[word]
            else:
                total += edges[word, left, right]
        if total > -np.inf:
            scored.append(([*path, *[-1] * (len(nodes) - length)], float(total)))
    return sorted(scored, key=lambda each: (-each[1], each[0]))


def single(batch, index):
    return jax.tree.map(lambda leaf: leaf[index], batch)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("words", "events"), [(1, 1), (1, 3), (4, 1), (5, 3)])
@pytest.mark.parametrize("ties", [False, True])
def test_every_result_equals_enumeration(words, events, dense, ties):
    batch = random_trellises(words, events, dense, ties)
    assert_equals_enumeration(batch, batch)


@pytest.mark.parametrize("shape", [(3, 3), (4, 3, 3), (BATCH, 1, 3, 3), (), (4,)])
def test_edges_broadcast_over_the_words_and_the_batch(shape):
    """The shapes with no axes for events are those of `StayOrSwitch`."""
    rng, dense = np.random.default_rng(0), len(shape) > 1
    scores = rng.integers(-2, 3, (2, *shape)).astype(np.float32)
    edges = scores[0] if dense else StayOrSwitch(*scores)
    shared = random_trellises(5, 3, dense, ties=True)._replace(edges=edges, enter=np.arange(3.0))
    full = (BATCH, 4, 3, 3) if dense else (BATCH, 4)
    copied = shared._replace(
        edges=jax.tree.map(lambda x: np.broadcast_to(x, full), edges),
        enter=np.tile(shared.enter, (BATCH, 1)),
    )
    assert_equals_enumeration(shared, copied)


def assert_equals_enumeration(given, batch):
    """`batch` is what `given` stands for, with every axis written out."""
    words, events = batch.nodes.shape[1:]
    results = (best_path(given), best_paths(given, K), log_partition(given), marginals(given))
    results = jax.device_get(results)
    for index in range(BATCH):
        best, several, total, probabilities = single(results, index)
        possible = enumerate_paths(single(batch, index))
        paths, scores = zip(*(possible + [([-1] * words, -np.inf)] * K)[:K], strict=True)
        assert (best.events.tolist(), several.events.tolist()) == (paths[0], list(paths))
        np.testing.assert_allclose([best.score, *several.score], [scores[0], *scores], atol=1e-5)

        expected_total = scipy.special.logsumexp([-np.inf, *(score for _, score in possible)])
        expected = np.zeros((words, events))
        for path, score in possible:
            expected += np.exp(score - expected_total) * (np.c_[path] == np.arange(events))
        np.testing.assert_allclose(total, expected_total, atol=1e-5)
        np.testing.assert_allclose(probabilities, expected, atol=1e-5)


@pytest.mark.parametrize("switch", [-3.0, -1.0, 0.0])
def test_many_trellises_with_ties_equal_those_with_whole_edges(switch):
    """Staying always beats a switch at -3, and can tie with one at -1."""
    rng, stay = np.random.default_rng(0), np.zeros((450, 5))
    nodes, enter = (rng.integers(high, size=(450, *s, 4)) * 1.0 for high, s in [(5, [6]), (2, [])])
    whole = np.broadcast_to(switch * (1 - np.eye(4)), (450, 5, 4, 4))
    found = best_path(Trellis(nodes, StayOrSwitch(stay, stay + switch), enter))
    for ours, expected in zip(found, best_path(Trellis(nodes, whole, enter)), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_a_switch_never_lands_on_its_own_event():
    nodes = np.array([[5.0, 0.0], [5.0, 1.0]])
    path = best_path(Trellis(nodes, StayOrSwitch(stay=np.array([-9.0]), switch=np.array([0.0]))))
    assert (path.events.tolist(), path.score) == ([0, 1], 6)


def test_any_batch_axes_equal_a_loop():
    batch = random_trellises(5, 3, dense=False, ties=False)
    nested = best_path(jax.tree.map(lambda x: x.reshape(6, 10, *x.shape[1:]), batch))
    assert nested.events[2, 3].tolist() == best_path(single(batch, 23)).events.tolist()


@pytest.mark.parametrize("function", [best_path, log_partition])
def test_stay_or_switch_makes_no_array_of_events_by_events(function):
    trellis = Trellis(np.zeros((4, 97)), StayOrSwitch(np.zeros(3), np.zeros(3)))
    assert "97,97" not in str(jax.make_jaxpr(function)(trellis))
    assert "97,97" in str(jax.make_jaxpr(function)(trellis._replace(edges=np.zeros((3, 97, 97)))))


def test_a_shared_matrix_is_not_copied_for_each_word_or_trellis():
    def total(matrix):
        return log_partition(Trellis(np.zeros((7, 12, 97)), matrix)).sum()

    assert "11,97,97" not in (program := str(jax.make_jaxpr(total)(np.zeros((97, 97)))))
    assert "11,7,97,97" not in program


def test_edges_of_the_wrong_shape_are_refused():
    with pytest.raises(AssertionError, match="shape"):
        best_path(Trellis(np.zeros((4, 2)), StayOrSwitch(np.zeros(4), np.zeros(4))))


def test_factored_edges_equal_the_dense_ones_that_they_stand_for(full_precision):
    plain, rng = random_trellises(5, 3, dense=True, ties=False), np.random.default_rng(0)
    draws = (rng.normal(size=(BATCH, size, 3)) for size in (4, 4, 4, 3))
    edges = Factored(*(np.where(each < -1.3, -np.inf, each).astype(np.float32) for each in draws))
    dense = edges.leave[..., None] + edges.order[:, None] + edges.arrive[:, :, None]
    dense = np.logaddexp(dense, np.where(np.eye(3), edges.stay[..., None], -np.inf))
    ours, theirs = (plain._replace(edges=each, enter=None) for each in (edges, dense))
    for function in (best_path, lambda each: best_paths(each, K), log_partition, marginals):
        for a, b in zip(*map(jax.tree.leaves, (function(ours), function(theirs))), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5, equal_nan=False)


def random_factored(words):
    rng = np.random.default_rng(0)
    shapes = [(3, words, 4), (3, words - 1, 1), (3, words - 1, 4), (3, words - 1, 4), (4, 4)]
    nodes, *edges = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    return Trellis(nodes, Factored(*edges))


@pytest.mark.parametrize("words", [1, 7])
def test_factored_gradients_equal_those_of_a_product_of_whole_matrices(words, full_precision):
    def by_matrices(trellis):
        nodes, (stay, leave, arrive, order) = jax.tree.map(jnp.exp, trellis[:2])
        moves = leave[..., None] * order * arrive[..., None, :] + stay[..., None] * np.eye(4)
        weights = nodes[:, :1]
        for word in range(1, words):
            weights = weights @ moves[:, word - 1] * nodes[:, word, None]
        return jnp.log(weights.sum(axis=(1, 2))).sum()

    trellis = random_factored(words)
    trellis.nodes[..., 2] = trellis.edges.arrive[:, :1, 1] = -np.inf
    found, expected = (
        jax.jit(jax.value_and_grad(total))(trellis)
        for total in (lambda x: log_partition(x).sum(), by_matrices)
    )
    chex.assert_trees_all_close(found, expected, rtol=1e-4, atol=1e-6)


def test_the_faster_form_gives_the_sums_and_gradients_of_log_partition(full_precision):
    def by_weights(nodes, edges):
        *by_word, order = map(jnp.exp, (nodes, *edges))
        return log_likelihoods(Lines(*(each.swapaxes(0, 1) for each in by_word), order))

    def by_logarithms(nodes, edges):
        entered = jnp.pad(nodes, [(0, 0), (1, 0), (0, 0)], constant_values=-np.log(4))
        return log_partition(Trellis(entered, edges))

    def sums_and_gradients(function):
        sums, pull_back = jax.vjp(function, nodes[:, 1:], edges)
        return sums, pull_back(jnp.array([1.0, -2.0, 0.5]))

    nodes, edges = random_factored(7)[:2]
    nodes[..., 2] = edges.stay[:, 3] = -np.inf
    both = map(jax.jit(sums_and_gradients, static_argnums=0), (by_weights, by_logarithms))
    chex.assert_trees_all_close(*both, rtol=1e-4, atol=1e-6)


def test_a_long_trellis_of_tiny_weights_keeps_its_posterior():
    trellis = random_factored(2000)
    tiny = trellis._replace(nodes=trellis.nodes - 200)
    np.testing.assert_allclose(log_partition(tiny) - log_partition(trellis), -200 * 2000, rtol=1e-5)
    np.testing.assert_allclose(marginals(tiny), marginals(trellis), atol=1e-4)
    np.testing.assert_allclose(marginals(tiny).sum(axis=-1), 1, atol=1e-4)
