"""The planner's geometry, on parses written out by hand."""

import functools

import jax
import numpy as np
import pytest
import scipy.signal

from spatial import Vocabulary
from spatial.data.encoding import encode_observations
from spatial.models.goal.features import BANDS, BASIC_CELLS, BASIC_RANKS, basic_features
from spatial.models.goal.grounding import GoalParse, ground, spread
from tests.builders import task

ROCKS = (("rock", 1, 5), ("rock", 3, 1), ("rock", 5, 5), ("rock", 5, 3))
TASK = task(["......."] * 6, objects=(*ROCKS, ("star", 3, 2)))
ROCK, STAR, REACH = 0, 1, 4
GOAL, FIRST = 0, 1


@functools.partial(jax.jit, static_argnames="depth")
def _ground(parse, observation, depth):
    return ground(parse, basic_features(observation), depth)


def mention(kind, offset=(0, 0), parent=GOAL, rows=(), columns=(), weight=1.0, flanks=0.0):
    """`rows` and `columns` weigh the copies before, the copies after, and so on."""
    ranks = [np.pad(each, (0, BASIC_RANKS - len(each))) for each in (rows, columns)]
    offsets = np.eye(2 * REACH + 1)[None, REACH + np.array(offset)]
    votes = weight * np.eye(3)[parent]
    return np.eye(2)[kind], ranks, offsets, [1.0], [1.0], votes, flanks


SILENT = mention(STAR, weight=0.0)


def belief(first, second=SILENT, between=0.0, depth=2, others=()):
    kinds, *fields = map(np.array, zip(first, second, strict=True))
    parse = GoalParse(kinds, np.zeros((3, BASIC_CELLS)), np.zeros((3, 2, BANDS)), *fields, between)
    batch = encode_observations([TASK, *others], Vocabulary.from_tasks([TASK]))
    return np.exp(_ground(parse, jax.tree.map(lambda x: x[0], batch), depth).goal)


def likely(probabilities):
    return [tuple(cell) for cell in np.argwhere(probabilities > 0.15).tolist()]


@pytest.mark.parametrize(
    ("mentions", "goals"),
    [
        pytest.param([mention(STAR, (-1, 3))], [(2, 5)], id="one up, three right of the star"),
        pytest.param(
            [mention(ROCK, (0, -1))], [(1, 4), (3, 0), (5, 2), (5, 4)], id="left of a rock"
        ),
        pytest.param([mention(ROCK, (1, 0), rows=[-9])], [(2, 5)], id="below the topmost rock"),
        pytest.param([mention(ROCK, columns=[0, 0, 0, 0, 9])], [(5, 3)], id="the middle rock"),
        pytest.param([mention(ROCK, (-1, 0)), mention(STAR, (1, 1))], [(4, 3)], id="two landmarks"),
        pytest.param(
            [mention(ROCK, (-2, 0)), mention(STAR, (0, -1), parent=FIRST)],
            [(1, 1)],
            id="two above the rock left of the star",
        ),
    ],
)
def test_a_parse_finds_the_cells_that_it_describes(mentions, goals):
    assert likely(belief(*mentions)) == goals


def test_at_depth_one_a_landmark_cannot_be_named_through_another():
    chain = mention(ROCK, (0, -1)), mention(STAR, (0, -1), parent=FIRST)
    assert [len(likely(belief(*chain, depth=depth))) for depth in (1, 2)] == [4, 1]


def test_between_prefers_the_gap_between_two_near_copies():
    assert likely(belief(mention(ROCK, weight=0.0, flanks=2.0), between=4.0)) == [(5, 4)]


def test_padding_gets_no_belief_and_changes_none():
    described = mention(ROCK, (0, 1), rows=[0, 0, 0, 0, 0, 1.0])
    padded = belief(described, others=[task(["........."] * 8)])
    np.testing.assert_allclose(padded, np.pad(belief(described), (0, 2)), atol=1e-6)


def test_spreading_is_a_convolution_with_the_offsets():
    rng = np.random.default_rng(0)
    landmark, offsets, shapes = rng.random((4, 5)), rng.random((2, 2, 9)), rng.random(2)
    kernel = np.einsum("s,si,sj->ij", shapes, offsets[:, 0], offsets[:, 1])
    expected = scipy.signal.convolve2d(landmark, kernel, mode="same")
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(jax.jit(spread)(landmark, offsets, shapes), expected, rtol=1e-5)
