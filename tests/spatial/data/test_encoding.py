import dataclasses
import json

import chex
import numpy as np
import pytest

from spatial import InputError, Reading, Vocabulary, encode_tasks
from spatial.text.tokens import tokenize
from spatial.text.vocabulary import PADDING, UNKNOWN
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
    assert observations.mask.tolist() == [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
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


def test_the_agent_is_seen_only_by_a_model_that_trained_with_one():
    tasks = [task(agent=(2, 1)), task(), task(instruction="star")]
    assert encode_tasks(tasks, VOCABULARY).observations.agent is None
    observations = encode_tasks(tasks, Vocabulary.from_tasks(tasks)).observations
    assert np.argwhere(observations.object_planes[:, 0]).tolist() == [[0, 2, 1]]
    assert observations.scene.tolist() == [0, 1, 1]


def test_a_vocabulary_reads_the_same_after_a_trip_through_json():
    tasks = [task(instruction="touching the stars", agent=(0, 0))] * 3
    vocabulary = Vocabulary.from_tasks(tasks, Reading(lemmatize=True, respell=True))
    restored = Vocabulary.from_record(json.loads(json.dumps(dataclasses.asdict(vocabulary))))
    assert restored == vocabulary
    assert restored.read("Touches teh star") == ["touch", "the", "star"]
