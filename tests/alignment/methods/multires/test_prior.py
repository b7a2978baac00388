import jax
import numpy as np
import pytest
import scipy.sparse

from alignment import Corpus, Prior, SparseMatrix, fit
from alignment.methods.multires.exemplars import detections, fit_exemplars
from alignment.methods.multires.pairs import feature_count, find_pairs
from alignment.methods.multires.prior import usual_lag
from alignment.methods.multires.ranking import link_pairs, pair_rank, ranking_groups
from alignment.preprocess.scenes import build_scenes
from alignment.preprocess.vocabulary import Vocabulary
from tests.alignment.builders import event, said
from tests.alignment.inference.test_svm import liblinear, objective


def test_a_pair_needs_the_actors_name_or_no_name_on_either_side():
    events = [event(player="Moss"), event(1, player="Ade", recipient="Moss"), event(2, type="end")]
    corpus = Corpus([said("Moss runs"), said("full time", id=1)], events)
    pairs = find_pairs(build_scenes(corpus), Vocabulary.from_corpus(corpus))
    assert (pairs.scene.tolist(), pairs.event.tolist()) == ([0, 1], [0, 2])


def test_each_exemplar_is_liblinears_svm_against_negatives_that_share_no_name(simulated):
    vocabulary = Vocabulary.from_corpus(simulated[0])
    pairs, size = find_pairs(build_scenes(simulated[0]), vocabulary), feature_count(vocabulary, 3)
    exemplars = fit_exemplars(jax.random.key(0), pairs, size, negatives=100, cost=100.0)
    scores = detections(exemplars, np.arange(len(pairs.scene)), pairs.features, size).toarray()
    dense = np.zeros((len(pairs.scene), size))
    np.put_along_axis(dense, pairs.features, 1, axis=1)
    dense[:, 0] = 1  # The bias.
    words = slice(1, vocabulary.word_count)

    for index in range(0, len(dense), 40):
        slots = exemplars.members[index]
        members = np.r_[index, slots[slots != index]]
        labels = np.where(members == index, 1, -1)
        assert not {*pairs.names[members[1:]].ravel()} & {*pairs.names[index]} - {0}
        shared_words = dense[slots, words] @ dense[index, words]
        assert shared_words[1] >= shared_words[51]
        weights = exemplars.coefficients[index] @ dense[slots]
        expected = liblinear(dense[members], labels, 100)
        assert objective(weights, dense[members], labels, 100) == pytest.approx(expected, rel=1e-3)
        np.testing.assert_allclose(scores[index], np.maximum(dense @ weights, 0), atol=2e-3)


def test_only_a_large_corpus_is_ranked_in_groups_which_hold_each_pair_once():
    assert [len(group) for group in ranking_groups(jax.random.key(0), 8000)] == [8000]
    groups = ranking_groups(jax.random.key(0), 21_000)
    assert [len(group) for group in groups] == [7000] * 3
    assert sorted(np.concatenate(groups)) == list(range(21_000))


def test_only_mutual_detections_link_and_by_both_ranks():
    scores = scipy.sparse.csr_array([[0.9, 0.5, 0.5], [0.1, 0.9, 0.4], [0.0, 0.9, 0.9]])
    rows, columns, values = link_pairs(scores)
    links = scipy.sparse.coo_array((values, (rows, columns))).toarray()
    np.testing.assert_allclose(links, [[1, 1 / 6, 0], [1 / 6, 1, 1 / 2], [0, 1 / 2, 1]], rtol=1e-6)


def test_a_larger_clique_is_more_popular_and_a_common_kind_less():
    def ranked(cliques, kinds):
        rows, columns = np.nonzero(np.c_[cliques] == cliques)
        links = SparseMatrix(rows, columns, np.ones(len(rows)))
        return pair_rank(links, np.array(kinds), 0.5)

    popularity = ranked(np.array([0, 0, 0, 1, 1, 2]), [0] * 6)
    assert popularity[0] > popularity[3] > popularity[5]
    popularity = ranked(np.array([0, 0, 1, 1, 2, 2]), [0, 0, 0, 0, 1, 1])
    assert popularity[4] > popularity[0]
    assert popularity.mean() == pytest.approx(1)


def test_the_usual_lag_ignores_chance_pairs():
    rng = np.random.default_rng(0)
    lags = np.r_[rng.normal(-3, 0.3, 100), rng.uniform(-10, 30, 200)]
    assert usual_lag(lags) == pytest.approx(-3, abs=0.2)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("Jo Moss", {}, ("near",)),
        ("Moss to Ade", {}, ("far", "header")),  # It explains two names, which outweighs its lag.
        ("Moss, and Moss again", {}, ("near", "far")),
        ("Moss to Ade", {"max_events": 1}, ("far",)),
        ("Moss to Ade", {"threshold": 5.0}, ()),
    ],
)
def test_macro_events_grow_by_marginal_gain(text, settings, expected):
    events = [
        event("near", 0, player="Jo Moss"),
        event("far", 3, player="Jo Moss", recipient="Ade"),
        event("header", 4, player="Ade"),
    ]
    corpus = Corpus([said(text)], events)
    assert fit(Prior(damping=0, **settings), corpus).align(corpus)[0].events == expected
