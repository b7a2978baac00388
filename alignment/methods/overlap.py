"""The baseline for any text and its records: words in common."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from alignment.corpus.records import Alignment
from alignment.errors import require_range
from alignment.methods.aligner import Method, Weights
from alignment.preprocess.candidates import Window
from alignment.preprocess.copies import find_copied, with_copies
from alignment.preprocess.names import Names
from alignment.preprocess.scenes import Scene
from alignment.preprocess.text import has_punctuation
from alignment.preprocess.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Overlap(Method):
    """Learns nothing. An utterance takes the candidates whose names and values it says the most.

    A name counts for 1 over the number of candidates that have it. It matches as in the joint
    aligner. Each event takes the clause in which it scores highest.

    Attributes:
        share: The least score of an event, as a share of the best one's.
        lag_scale: The seconds from an utterance over which an event's score falls by a factor of e.
    """

    share: float = 0.7
    lag_scale: float = 3.0

    window: ClassVar[Window] = Window(before=45.0, after=12.0, max_offset=120.0)
    names: ClassVar[Names] = Names(similarity=0.68, matching="timing")

    def validate(self) -> None:
        require_range(self, 0, 1, "share")
        require_range(self, 0.001, None, "lag_scale")

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Returns each scene's fragments."""
        return [*map(self._align, with_copies(scenes, find_copied(scenes)))]

    def _align(self, scene: Scene) -> Alignment:
        if scene.is_empty:
            return Alignment(scene.utterance.id)
        has = (scene.name_ids[..., None] == np.arange(len(scene.roster))).any(axis=1)
        weights = has / np.maximum(has.sum(axis=0), 1)
        if scene.timed:
            weights = weights * (1 + (scene.name_ids[:, :1] == np.arange(len(scene.roster))))
        scores = weights @ scene.likeness.max(axis=0) * np.exp(-scene.gaps / self.lag_scale)

        text, pairs = scene.utterance.text, itertools.pairwise(scene.words)
        clauses = np.cumsum([0, *(has_punctuation(text, *pair) for pair in pairs)])
        by_clause = [
            weights @ scene.likeness[clauses == c].max(axis=0) for c in range(clauses[-1] + 1)
        ]
        taken = (scores >= self.share * scores.max()) & (scores > 0.05)
        return scene.alignment((clauses[:, None] == np.argmax(by_clause, axis=0)) & taken)
