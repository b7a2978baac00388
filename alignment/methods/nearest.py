"""The simplest method that works: a name refers to the nearest event in which its bearer acts."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from alignment.corpus.records import Alignment
from alignment.errors import require_range
from alignment.methods.aligner import Method, Weights
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class NearestName(Method):
    """Learns nothing. A fragment runs from a name to the next one.

    Attributes:
        max_events: How many of an utterance's names take an event, from the first on.
    """

    max_events: int = 4

    def validate(self) -> None:
        require_range(self, 1, None, "max_events")

    def align(
        self, scenes: Sequence[Scene], vocabulary: Vocabulary, weights: Weights
    ) -> list[Alignment]:
        """Returns each scene's fragments."""
        return [self._align(scene) for scene in scenes]

    def _align(self, scene: Scene) -> Alignment:
        matches, links = scene.actor_matches, np.zeros(scene.matches.shape[:2], bool)
        gaps = scene.gaps
        for word in np.flatnonzero(matches.any(axis=1)):
            distances = np.where(matches[word] == matches[word].max(), gaps, np.inf)
            event, taken = distances.argmin(), links.max(axis=0)
            if not taken[event] and taken.sum() < self.max_events:
                links[word:] = np.arange(len(taken)) == event
        return scene.alignment(links)
