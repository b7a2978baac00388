"""How much more topical than usual each value is when each word is said (Eq. 9)."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array, eye_array

from alignment.corpus.records import Event, clock
from alignment.preprocess.letters import count_equal
from alignment.preprocess.scenes import Scene, distinct_events

_LAG, _FAINT = 3.0, 0.02  # The seconds over which attention to an event fades, and where it ends.
_MOMENT = 10.0  # Seconds. What is said again within these is no new evidence.


class Cooccurrence(NamedTuple):
    """The W words of some scenes, against the values of their events. A value is its text alone."""

    ids: dict[str, int]  # Of the values. The first is the empty one.
    ratios: csr_array  # x_tv, of shape [W, values].
    attended: Float[np.ndarray, " W"]  # The probability that the word is about any candidate.
    shares: Float[np.ndarray, " values"]  # Of all the attention that values get.
    moments: Int[np.ndarray, " W"]  # With no clock, a game is one moment.

    @classmethod
    def from_scenes(cls, scenes: Sequence[Scene]) -> "Cooccurrence":
        """With a clock, what is usual is that of the period. With none, it is the corpus's."""
        events = distinct_events(scenes)
        held = [_values(event, scenes[0].roles) for event in events]
        ids = {value: k for k, value in enumerate(sorted({"", *itertools.chain(*held)}))}
        has = _stack(((np.ones((1, len(x))), [ids[v] for v in x]) for x in held), len(ids))
        rows = {id(event): row for row, event in enumerate(events)}
        about = _stack(((attention(s), [rows[id(e)] for e in s.events]) for s in scenes), len(rows))
        topical, attended = about @ has, about.sum(axis=1).clip(0, 1)

        periods = _numbered(scenes, [clock(s.utterance) if s.timed else None for s in scenes])
        in_period = eye_array(periods.max(initial=0) + 1, format="csr")[periods].T
        totals = (in_period @ topical).toarray() + 1e-9
        usual = totals / (in_period @ attended + 1e-9)[:, None]
        topical.data /= usual[np.repeat(periods, np.diff(topical.indptr)), topical.indices]
        moments = [(clock(s.utterance), s.utterance.start // _MOMENT) for s in scenes]
        shares = totals.sum(axis=0) / totals.sum()
        return cls(ids, topical, attended, shares, _numbered(scenes, moments))

    def likeness(self, scenes: Sequence[Scene]) -> csr_array:
        """Returns how like each value each word is."""
        rosters = {id(scene.roster): scene.roster for scene in scenes}
        columns = {key: [self.ids.get(name, 0) for name in names] for key, names in rosters.items()}
        return _stack(((s.likeness, columns[id(s.roster)]) for s in scenes), len(self.ids))

    def weights(
        self, words: Int[np.ndarray, " N"], groups: Int[np.ndarray, " N"] | int = 0
    ) -> Float[np.ndarray, " N"]:
        """Returns weights under which each group of `words` counts once in each moment."""
        return 1 / count_equal(groups * len(self.moments) + self.moments[words])


def attention(scene: Scene) -> Float[np.ndarray, "T C"]:
    """Returns the probability that each word is about each candidate: by its label, or by time."""
    if scene.label is not None:
        weights = scene.labelled_links().astype(float)
    else:
        ends = np.array([event.end for event in scene.events])
        weights = np.exp(-np.abs(scene.times(near=ends) - ends) / _LAG)
        weights[weights < _FAINT] = 0
    return weights / (weights.sum(axis=1, keepdims=True) + _FAINT)


def _values(event: Event, names: Sequence[str]) -> list[str]:
    """A name is all of its attribute's values together, as in a scene's roster."""
    held = ([" ".join(v)] if attribute in names else v for attribute, v in event.attributes.items())
    return sorted({*itertools.chain(*held)})


def _numbered(scenes: Sequence[Scene], keys: Sequence[object]) -> Int[np.ndarray, " W"]:
    """Returns for each word a number that stands for its scene's key."""
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.repeat([numbers[key] for key in keys], [len(scene.words) for scene in scenes])


def _stack(blocks: Iterable[tuple[np.ndarray, Sequence[int]]], width: int) -> csr_array:
    """Returns dense blocks one below another. Each comes with the columns in which it belongs."""
    data, indices, sizes = [np.zeros(0)], [np.zeros(0, np.int32)], [np.zeros(1, int)]
    for block, columns in blocks:
        rows, places = block.nonzero()
        data.append(block[rows, places])
        indices.append(np.array(columns, np.int32)[places])
        sizes.append(np.bincount(rows, minlength=len(block)))
    bounds = np.concatenate(sizes).cumsum()
    parts = np.concatenate(data, dtype=np.float32), np.concatenate(indices), bounds
    return csr_array(parts, (len(bounds) - 1, width))
