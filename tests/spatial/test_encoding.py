import chex
import pytest

from spatial import InputError, Vocabulary, encode_tasks
from spatial.encoding import PADDING, UNKNOWN, tokenize
from tests.builders import task

VOCABULARY = Vocabulary(words=("above", "star"), objects=("rock", "star"))


def test_case_and_punctuation_do_not_make_new_words():
    assert tokenize("Go 2 left-most STAR.") == ["go", "2", "left", "most", "star"]


def test_unseen_words_are_unknown_and_long_instructions_are_kept_whole():
    tasks = [task(instruction="Above the star"), task(instruction="star " * 200)]
    tokens = encode_tasks(tasks, VOCABULARY).observations.tokens
    assert tokens.tolist() == [[2, UNKNOWN, 3] + [PADDING] * 197, [3] * 200]
    assert VOCABULARY.unknown_words(tasks) == ["the"]


def test_maps_are_padded_to_the_largest_and_a_cell_holds_several_objects():
    tasks = [task([".~"], objects=(("rock", 0, 1), ("star", 0, 1))), task([".", "~"], goal=(1, 0))]
    observations, worlds = encode_tasks(tasks, VOCABULARY)
    assert observations.inside.tolist() == [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
    assert observations.objects[0, :, 0, 1].tolist() == [True, True]
    assert worlds.reward.tolist() == [[[0, 2], [0, 0]], [[0, 0], [2, 0]]]


def test_an_observation_does_not_depend_on_the_goal():
    one, other = (encode_tasks([task(goal=goal)], VOCABULARY) for goal in [(0, 1), (2, 2)])
    chex.assert_trees_all_equal(one.observations, other.observations)


def test_an_unknown_object_is_refused_with_the_known_names():
    with pytest.raises(InputError, match=r"line 4: .* no object 'tree'.*rock, star"):
        encode_tasks([task(objects=(("tree", 0, 0),), origin="f, line 4")], VOCABULARY)


def test_training_needs_goals():
    with pytest.raises(InputError, match='"goal" is missing'):
        encode_tasks([task(goal=None)], VOCABULARY)
