import itertools

import jax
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
    results = (best_path(batch), best_paths(batch, K), log_partition(batch), marginals(batch))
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
    """Staying always beats a switch at -3, and can tie with one at -1. The last batch is short."""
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
