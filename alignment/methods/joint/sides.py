"""Finds incidents that are logged twice, once for each of two people, as a foul or a duel is."""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float

from alignment.methods.joint.encoding import PEOPLE
from alignment.preprocess.scenes import Scene, distinct_events
from alignment.preprocess.vocabulary import Vocabulary

_NEARLY_ALL, _FEWEST = 0.9, 10


def find_sided_types(
    scenes: Sequence[Scene], vocabulary: Vocabulary, kind: str
) -> Bool[np.ndarray, " values"]:
    """Returns whether each value is a type of event that nearly always has another side."""
    events = {id(event): event for event in distinct_events(scenes)}
    paired = {id(s.events[c]) for s in scenes for pair in _pairs(s) for c in pair}
    logged, sided = (
        collections.Counter((kind, v) for key in keys for v in events[key].attributes.get(kind, ()))
        for keys in (events, paired)
    )
    least = (max(_NEARLY_ALL * logged[value], _FEWEST) for value in vocabulary.values)
    return np.array(
        [False, *(sided[v] >= n for v, n in zip(vocabulary.values, least, strict=True))]
    )


def with_both_sides(
    scene: Scene,
    posterior: Float[np.ndarray, "T C"],
    sided: Bool[np.ndarray, " values"],
    vocabulary: Vocabulary,
) -> Float[np.ndarray, "T C"]:
    """Returns the posterior, with both sides of an incident as likely as the likelier."""
    linked = posterior.copy()
    for pair in _pairs(scene) if sided.any() else ():
        if all(sided[vocabulary.value_ids(scene.events[c])].any() for c in pair):
            linked[:, pair] = posterior[:, pair].max(axis=1, keepdims=True)
    return linked


def _pairs(scene: Scene) -> Iterator[list[int]]:
    """Yields each two candidates that alone share their instant, and have different people."""
    times = [event.time for event in scene.events] * scene.timed
    for _, group in itertools.groupby(range(len(times)), times.__getitem__):
        if len(pair := list(group)) == 2:
            first, second = ({*scene.roster[scene.name_ids[c, :PEOPLE]]} - {""} for c in pair)
            if first and second and first.isdisjoint(second):
                yield pair
