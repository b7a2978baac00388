"""The utterance-event pairs that the prior considers, and their binary features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from alignment.inference.batching import pad_stack
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import UNKNOWN, Vocabulary

_NEAREST_WORDS = 8  # In a long utterance, the rest are about something else.
_MATCH_KINDS = 4  # A name is not said, or is the first, the second or a later name said.


class Pairs(NamedTuple):
    """P pairs. Their features are ids below `feature_count`, padded with 0."""

    scene: Int[np.ndarray, " P"]
    event: Int[np.ndarray, " P"]  # Among the scene's candidates.
    lags: Float[np.ndarray, " P"]  # From the event to the mention of its actor.
    words: Int[np.ndarray, "P words"]  # The features of the utterance.
    facts: Int[np.ndarray, "P facts"]  # The features of the event, and of its string matches.
    names: Int[np.ndarray, "P R"]  # The event's names, numbered from 1.

    @property
    def features(self) -> Int[np.ndarray, "P L"]:
        """All of each pair's features."""
        return np.concatenate([self.words, self.facts], axis=1)


def feature_count(vocabulary: Vocabulary, name_attributes: int) -> int:
    """Returns the number of feature ids, padding included."""
    return vocabulary.word_count + vocabulary.value_count + name_attributes * _MATCH_KINDS


def find_pairs(scenes: Sequence[Scene], vocabulary: Vocabulary) -> Pairs:
    """Returns the pairs in which the utterance names the event's actor, or neither has a name."""
    places, lags, words, facts, names = [], [], [], [], []
    numbers = {"": 0}
    for index, scene in enumerate(scenes):
        for event in np.flatnonzero(_is_paired(scene)).tolist():
            mentions = np.flatnonzero(scene.actor_matches[:, event]).tolist() or [0]
            mention = min(mentions, key=lambda word: abs(scene.lag(word, event)))
            places.append((index, event))
            lags.append(scene.lag(mention, event))
            words.append(_word_features(scene, mention, vocabulary))
            facts.append(_fact_features(scene, event, vocabulary))
            names.append([numbers.setdefault(name, len(numbers)) for name in scene.names[event]])
    scene_of, event_of = np.array(places, np.int32).reshape(-1, 2).T
    return Pairs(scene_of, event_of, np.array(lags), _pad(words), _pad(facts), _pad(names))


def _is_paired(scene: Scene) -> Bool[np.ndarray, " C"]:
    nameless = (scene.names == "").all(axis=1) & ~scene.is_name.any()
    return (scene.actor_matches.any(axis=0) | nameless) & bool(scene.words)


def _word_features(scene: Scene, mention: int, vocabulary: Vocabulary) -> list[int]:
    """Returns the words nearest to the actor's name, other than names."""
    ids = vocabulary.word_ids(scene.words) * ~scene.is_name
    distances = np.abs(np.arange(len(ids)) - mention)
    nearest = dict.fromkeys(ids[np.argsort(distances, kind="stable")].tolist())
    nearest.pop(UNKNOWN, None)
    return list(nearest)[:_NEAREST_WORDS]


def _fact_features(scene: Scene, event: int, vocabulary: Vocabulary) -> list[int]:
    """Returns the event's values, and for each of its names, where among those said it comes."""
    matched = scene.likeness[:, scene.name_ids[event]] > 0
    places = np.cumsum(scene.is_name)[matched.argmax(axis=0)] * matched.any(axis=0)
    kinds = _MATCH_KINDS * np.arange(len(places)) + np.minimum(places, _MATCH_KINDS - 1)
    matches = vocabulary.value_count + kinds[scene.names[event] != ""]
    values = vocabulary.value_ids(scene.events[event])
    return [vocabulary.word_count + fact for fact in (*values, *matches)]


def _pad(rows: Sequence[Sequence[int]]) -> np.ndarray:
    return pad_stack(rows, (len(rows), max([1, *map(len, rows)])), np.int32)
