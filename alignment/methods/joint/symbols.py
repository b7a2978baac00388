"""The words and the types of event that the joint aligner has weights for."""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from alignment.preprocess.scenes import Scene, distinct_events
from alignment.preprocess.text import has_punctuation
from alignment.preprocess.vocabulary import Vocabulary

PAUSE, RARE, NAME, MORE_NAME, FIRST_WORD = range(5)
"""Word ids. Every name is one word, so that what is learned holds for players never seen."""

_MOST_WORDS, _MOST_TYPES = 5_000, 31


class Text(NamedTuple):
    """Scenes' words in one line, with a pause before each scene's."""

    words: Int[np.ndarray, " W"]
    first: Bool[np.ndarray, " W"]  # Whether it begins the utterance, or follows punctuation.

    @property
    def length(self) -> int:
        """The number of words."""
        return int(np.count_nonzero(self.words))

    @property
    def brevity(self) -> float:
        """Near 1 for a few lines, which can teach little, and near 0 for thousands of words."""
        return math.exp(-self.length / 500)

    def by_scene(self, values: np.ndarray) -> list[np.ndarray]:
        """Cuts a value for each word into each scene's, without the pauses."""
        return [part[1:] for part in np.split(values, np.flatnonzero(self.words == PAUSE)[1:])]


class Symbols(NamedTuple):
    """The common words and types, by their ids in the vocabulary."""

    words: Int[np.ndarray, " V"]  # The first `FIRST_WORD` stand for none.
    unigram: Float[np.ndarray, " V"]  # Each one's share of all words.
    types: Int[np.ndarray, " G"]  # The first stands for all others.
    type_shares: Float[np.ndarray, " G"]
    type_values: Float[np.ndarray, "G values"]  # How often an event of the type has each value.

    @classmethod
    def learn(
        cls, scenes: Sequence[Scene], vocabulary: Vocabulary, kind: str, least_count: int = 3
    ) -> "Symbols":
        """Keeps the commonest words, and the commonest values of the attribute `kind`."""
        non_names = [vocabulary.word_ids(scene.words)[~scene.is_name] for scene in scenes]
        counts = collections.Counter(np.concatenate(non_names).tolist())
        common = [word for word, count in counts.most_common(_MOST_WORDS) if count >= least_count]
        words = np.array([-1] * FIRST_WORD + sorted(common), np.int32)
        ids = np.concatenate([_word_ids(scene, vocabulary, words) for scene in scenes])
        unigram = np.bincount(ids, minlength=len(words)) + 0.1

        events = distinct_events(scenes)
        has = np.zeros((len(events), vocabulary.value_count), np.float32)
        for row, event in zip(has, events, strict=True):
            row[vocabulary.value_ids(event)] = 1
        tally = has.sum(axis=0) * [False, *(name == kind for name, _ in vocabulary.values)]
        ranked = np.argsort(-tally, kind="stable")[: np.count_nonzero(tally)]
        types = np.append(0, ranked[:_MOST_TYPES])
        members = has[:, types].argmax(axis=1) == np.arange(len(types))[:, None]
        sizes = members.sum(axis=1) + 0.01
        return cls(
            words=words,
            unigram=(unigram / unigram.sum()).astype(np.float32),
            types=types.astype(np.int32),
            type_shares=(sizes / sizes.sum()).astype(np.float32),
            type_values=(members @ has / sizes[:, None]).astype(np.float32),
        )

    def read(self, scenes: Sequence[Scene], vocabulary: Vocabulary) -> Text:
        """Returns the words of `scenes`, by their places in this symbols."""
        words = [np.append(PAUSE, _word_ids(scene, vocabulary, self.words)) for scene in scenes]
        first = [mark for scene in scenes for mark in (False, *_clause_starts(scene))]
        return Text(np.concatenate(words).astype(int), np.array(first))


def _word_ids(scene: Scene, vocabulary: Vocabulary, known: np.ndarray) -> Int[np.ndarray, " T"]:
    ids, is_name = vocabulary.word_ids(scene.words), scene.is_name
    places = np.searchsorted(known, ids).clip(max=len(known) - 1)
    words = np.where(is_name, NAME, np.where(known[places] == ids, places, RARE))
    for at in np.flatnonzero(is_name[:-1] & is_name[1:]):
        same = scene.likeness[at].argmax() == scene.likeness[at + 1].argmax()
        left, right = scene.words[at : at + 2]
        if same and (left.form != right.form or left.form.isdecimal()):  # As in "1-1".
            words[at + 1] = MORE_NAME
    return words


def _clause_starts(scene: Scene) -> Iterator[bool]:
    yield from [True] * bool(scene.words)
    for left, right in itertools.pairwise(scene.words):
        yield has_punctuation(scene.utterance.text, left, right)
