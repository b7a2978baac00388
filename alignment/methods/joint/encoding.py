"""Turns scenes into arrays.

Utterances lie end to end in long lines, with a pause before each, so that one compiled program
serves them all and little is padding.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from alignment.corpus.records import VAGUE, Event, by_clock
from alignment.inference.batching import AnyArray, round_up
from alignment.methods.joint.lexicon import MORE_NAME, PAUSE, Lexicon, Text
from alignment.preprocess.scenes import Scene
from alignment.preprocess.vocabulary import Vocabulary

LAGS = np.array(
    [-12, -8, -6, -4.5, -3.1, -2.1, -1.1, -0.1, 0.9, 1.9, 2.9, 4.5, 6, 8, 12, 18, 27, 40]
)
"""The edges of the bins of seconds."""

PEOPLE = 2
"""How many of the name attributes are taken to be people's, and not, say, a team's."""

_LINE, _BATCH = 256, 8_192  # In words.
_NARROW = 64  # Scenes with more candidates are batched apart, and so again at each doubling.
_ACTIVE = 10.0  # The seconds over which being in an event fades.
_FEWEST = {True: 60, False: 600}  # Names that a period is taken to say, with a clock and without.
_IDLE = 0.1  # The weight of anyone at all, for when nobody is active.


class Batch(NamedTuple):
    """Lines of T words, each beside its utterance's C candidates, which have up to R names."""

    words: Int[AnyArray, "*lines T"]
    splits: Float[AnyArray, "*lines T"]  # The probability that a fragment begins here.
    is_name: Float[AnyArray, "*lines T"]  # The probability that a name does.
    name_ratios: Float[AnyArray, "*lines T R C"]  # That this name does, over its share of all.
    active_ratios: Float[AnyArray, "*lines T"]  # Their mean over those in an event about then.
    mask: Bool[AnyArray, "*lines T C"]  # False on padding.
    slots: Int[AnyArray, "*lines T C"]  # A number for each candidate of each scene, from 1.
    value_sets: Int[AnyArray, "*lines T C"]  # Events with the same values share a number.
    types: Int[AnyArray, "*lines T C"]
    lags: Int[AnyArray, "*lines T C"]  # The bin of the time since the event ended,
    previous_lags: Int[AnyArray, "*lines T C"]  # and since the one before it began.
    ruled_out: Bool[AnyArray, "*lines T 1+C"] | None  # By a label. The first is for no event.


class Packed:
    """Scenes as batches.

    Attributes:
        groups: For the scenes of each width, batches along a first axis. Labelled ones are apart.
        value_sets: Each distinct set of an event's values. Those of the null events come first.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        lexicon: Lexicon,
        text: Text,
        splits: Float[np.ndarray, " W"],
    ) -> None:
        self._scenes, self._text, self._splits = scenes, text, splits
        self._starts = np.cumsum([1] + [len(scene.words) + 1 for scene in scenes])
        self._slots = np.cumsum([1] + [len(scene.events) for scene in scenes])
        self._shares, self._before = _name_shares(scenes), _same_event_before(scenes, self._slots)
        self.value_sets, self._facts = _describe_events(scenes, vocabulary, lexicon)

        self._places: dict[int, tuple[int, int]] = {}  # A scene's group, and its first word there.
        tiers = collections.defaultdict(list)
        for index, scene in enumerate(scenes):
            if not scene.is_empty:
                tiers[scene.label is not None, round_up(len(scene.events), _NARROW)].append(index)
        self.groups = [self._pack(group, tiers[tier]) for group, tier in enumerate(sorted(tiers))]

    def unpack(self, posteriors: Sequence[AnyArray]) -> list[Float[np.ndarray, "T C"]]:
        """Returns each scene's part of the groups' posteriors."""
        flat = [np.asarray(each).reshape(-1, each.shape[-1]) for each in posteriors]
        parts = [np.zeros((len(each.words), len(each.events))) for each in self._scenes]
        for index, (group, first) in self._places.items():
            words, events = parts[index].shape
            parts[index] = flat[group][first : first + words, :events]
        return parts

    def previous(self, posteriors: Sequence[AnyArray] = ()) -> Float[np.ndarray, " slots"]:
        """Returns for each slot the posterior that the utterance before was about that event."""
        if not posteriors:
            return np.zeros(self._slots[-1], np.float32)
        peaks = [each.max(axis=0, initial=0) for each in self.unpack(posteriors)]
        shares = [[0], *(each / max(each.sum(), 1) for each in peaks)]
        return np.concatenate(shares).astype(np.float32)[self._before]

    def splits(self, index: int) -> Float[np.ndarray, " T"]:
        """Returns the probability of a split before each word of a scene."""
        span = slice(self._starts[index], self._starts[index + 1] - 1)
        splits = (self._splits[span] * (self._text.words[span] != MORE_NAME)).clip(1e-6, 0.999)
        splits[:1] = 1
        return splits

    def _pack(self, group: int, members: Sequence[int]) -> Batch:
        scenes = [self._scenes[index] for index in members]
        length = round_up(max(len(scene.words) for scene in scenes) + 1, _LINE)
        width = -(-max(len(scene.events) for scene in scenes) // 8) * 8
        end = 0
        for index, scene in zip(members, scenes, strict=True):
            if end % length + 1 + len(scene.words) > length:
                end += -end % length
            self._places[index] = group, end + 1
            end += 1 + len(scene.words)
        lines = min(max(_BATCH // length, 1), round_up(-(-end // length), 1))
        total = end + -end % (lines * length)

        fields: list[np.ndarray] = []
        for index in members:
            first, encoded = self._places[index][1], [*map(np.asarray, self._encode(index, width))]
            fields = fields or [np.zeros((total, *x.shape[1:]), x.dtype) for x in encoded]
            for field, part in zip(fields, encoded, strict=True):
                field[first : first + len(encoded[0])] = part
        fields[1] = np.where(fields[0] == PAUSE, 1, fields[1])
        batch = Batch(*(field.reshape(-1, lines, length, *field.shape[1:]) for field in fields))
        return batch._replace(ruled_out=None) if scenes[0].label is None else batch

    def _encode(self, index: int, width: int) -> Batch:
        """What is the same for all the words has one row."""
        scene, span = self._scenes[index], slice(self._starts[index], self._starts[index + 1] - 1)
        words = self._text.words[span]

        places, count = np.arange(width), len(scene.events)
        mask, own = places < count, np.minimum(places, count - 1)
        start, end, sets, types = np.array([self._facts[id(e)] for e in scene.events])[own].T
        said = scene.times(near=end)
        end = np.where(end - start < VAGUE, end, said.clip(start, end))

        names = _name_probabilities(scene) * (words != MORE_NAME)[:, None]
        is_name, name_ids = names.sum(axis=1), scene.name_ids[own].T
        ratios = (names / self._shares[index])[:, name_ids] * mask
        gaps = np.maximum(np.maximum(said - end, start - said), 0)[:, None]
        active = (
            scene.timed * np.exp(-gaps / _ACTIVE) * (mask & (scene.roster[name_ids[:PEOPLE]] != ""))
        )
        total = (active * ratios[:, :PEOPLE]).sum(axis=(1, 2)) + _IDLE * is_name
        earlier = start[np.maximum(places - 1, 0)]
        return Batch(
            words=words.astype(np.int32),
            splits=self.splits(index).astype(np.float32),
            is_name=is_name.astype(np.float32),
            name_ratios=ratios.astype(np.float32),
            active_ratios=(total / (active.sum(axis=(1, 2)) + _IDLE)).astype(np.float32),
            mask=mask[None],
            slots=((self._slots[index] + places) * mask)[None].astype(np.int32),
            value_sets=sets[None].astype(np.int32),
            types=types[None].astype(np.int8),
            lags=np.searchsorted(LAGS, said - end).astype(np.int8),
            previous_lags=np.searchsorted(LAGS, said - earlier).astype(np.int8),
            ruled_out=np.zeros((1, 1), bool) if scene.label is None else _ruled_out(scene, own),
        )


def _ruled_out(scene: Scene, own: Int[np.ndarray, " C"]) -> Bool[np.ndarray, "T 1+C"]:
    links = scene.labelled_links()
    return np.hstack([links.any(axis=1, keepdims=True), ~links[:, own]])


def _name_probabilities(scene: Scene) -> Float[np.ndarray, "T N"]:
    return scene.likeness / np.maximum(scene.likeness.sum(axis=1, keepdims=True), 1)


def _name_shares(scenes: Sequence[Scene]) -> dict[int, Float[np.ndarray, " N"]]:
    """Returns for each scene each name's share of those that are said in its period."""
    shares: dict[int, np.ndarray] = {}
    for members in by_clock([scene.utterance for scene in scenes]).values():
        counts = 3 + np.sum(
            [_name_probabilities(scenes[index]).sum(axis=0) for index in members], axis=0
        )
        # In a log of very few names, it is still some evidence that one of them is said.
        shares |= dict.fromkeys(members, counts / max(counts.sum(), _FEWEST[scenes[0].timed]))
    return shares


def _same_event_before(scenes: Sequence[Scene], slots: np.ndarray) -> Int[np.ndarray, " slots"]:
    """Returns for each slot that of the same event in the utterance before, or else 0."""
    before = np.zeros(slots[-1], int)
    for members in by_clock([scene.utterance for scene in scenes]).values():
        members.sort(key=lambda index: scenes[index].utterance.start)
        for last, index in itertools.pairwise(members):
            earlier = {id(e): slots[last] + place for place, e in enumerate(scenes[last].events)}
            before[slots[index] : slots[index + 1]] = [
                earlier.get(id(e), 0) for e in scenes[index].events
            ]
    return before


def _describe_events(
    scenes: Sequence[Scene], vocabulary: Vocabulary, lexicon: Lexicon
) -> tuple[Float[np.ndarray, "sets values"], dict[int, tuple[float, ...]]]:
    """Returns the value sets, and by an event's identity its start, end, value set and type."""
    events: dict[int, Event] = {id(event): event for scene in scenes for event in scene.events}
    values = {key: frozenset(vocabulary.value_ids(event)) for key, event in events.items()}
    distinct = {own: row for row, own in enumerate(dict.fromkeys(values.values()))}
    has = np.zeros((round_up(len(distinct)), vocabulary.value_count), np.float32)
    for own, row in distinct.items():
        has[row, list(own)] = 1
    types = has[:, lexicon.types].argmax(axis=1)
    facts: dict[int, tuple[float, ...]] = {
        key: (e.time, e.end, len(lexicon.types) + (row := distinct[values[key]]), types[row])
        for key, e in events.items()
    }
    return np.vstack([lexicon.type_values, has]), facts
