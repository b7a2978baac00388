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
_BUSY = 10.0  # The seconds over which being in an event makes a name timely.
_IDLE = 0.1  # The weight of anyone at all, for when nobody is busy.


class Batch(NamedTuple):
    """Lines of T words, each beside its utterance's C candidates, which have up to R names."""

    words: Int[AnyArray, "*lines T"]
    splits: Float[AnyArray, "*lines T"]  # The chance that a fragment may begin here.
    named: Float[AnyArray, "*lines T"]  # The chance that it begins a name.
    lifts: Float[AnyArray, "*lines T R C"]  # That it begins this name, over the name's usual share.
    timely: Float[AnyArray, "*lines T"]  # The mean of those over the people who are busy just then.
    present: Bool[AnyArray, "*lines T C"]
    slots: Int[AnyArray, "*lines T C"]  # A number for each candidate of each scene, from 1.
    kinds: Int[AnyArray, "*lines T C"]  # Events with the same values are of one kind.
    types: Int[AnyArray, "*lines T C"]
    lags: Int[AnyArray, "*lines T C"]  # The bin of the time since the event ended,
    leads: Int[AnyArray, "*lines T C"]  # and since the one before it began.


class Packed:
    """Scenes as batches.

    Attributes:
        groups: For the scenes of each width, batches along a first axis.
        kinds: The values that each kind of event has. First come the types' ghosts.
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
        self.kinds, self._facts = _describe_events(scenes, vocabulary, lexicon)

        self._places: dict[int, tuple[int, int]] = {}  # A scene's group, and its first word there.
        tiers = collections.defaultdict(list)
        for index, scene in enumerate(scenes):
            if not scene.is_empty:
                tiers[round_up(len(scene.events), _NARROW)].append(index)
        self.groups = [self._pack(group, tiers[tier]) for group, tier in enumerate(sorted(tiers))]

    def unpack(self, chances: Sequence[AnyArray]) -> list[Float[np.ndarray, "T C"]]:
        """Returns each scene's part of the groups' posteriors."""
        flat = [np.asarray(each).reshape(-1, each.shape[-1]) for each in chances]
        parts = [np.zeros((len(each.words), len(each.events))) for each in self._scenes]
        for index, (group, first) in self._places.items():
            words, events = parts[index].shape
            parts[index] = flat[group][first : first + words, :events]
        return parts

    def told(self, chances: Sequence[AnyArray] = ()) -> Float[np.ndarray, " slots"]:
        """Returns for each slot the chance that the utterance before was about that event."""
        if not chances:
            return np.zeros(self._slots[-1], np.float32)
        peaks = [each.max(axis=0, initial=0) for each in self.unpack(chances)]
        shares = [[0], *(each / max(each.sum(), 1) for each in peaks)]
        return np.concatenate(shares).astype(np.float32)[self._before]

    def splits(self, index: int) -> Float[np.ndarray, " T"]:
        """Returns the chance of a split before each word of a scene."""
        span = slice(self._starts[index], self._starts[index + 1] - 1)
        chances = (self._splits[span] * (self._text.words[span] != MORE_NAME)).clip(1e-6, 0.999)
        chances[:1] = 1
        return chances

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
            first, encoded = self._places[index][1], self._encode(index, width)
            fields = fields or [np.zeros((total, *x.shape[1:]), x.dtype) for x in encoded]
            for field, part in zip(fields, encoded, strict=True):
                field[first : first + len(encoded.words)] = part
        batch = Batch(*fields)._replace(splits=np.where(fields[0] == PAUSE, 1, fields[1]))
        return Batch(*(field.reshape(-1, lines, length, *field.shape[1:]) for field in batch))

    def _encode(self, index: int, width: int) -> Batch:
        """What is the same for all the words has one row."""
        scene, span = self._scenes[index], slice(self._starts[index], self._starts[index + 1] - 1)
        words = self._text.words[span]

        places, count = np.arange(width), len(scene.events)
        present, own = places < count, np.minimum(places, count - 1)
        start, end, kinds, types = np.array([self._facts[id(e)] for e in scene.events])[own].T
        said = scene.times(near=end)
        end = np.where(end - start < VAGUE, end, said.clip(start, end))

        chances = _name_chances(scene) * (words != MORE_NAME)[:, None]
        named, name_ids = chances.sum(axis=1), scene.name_ids[own].T
        lifts = (chances / self._shares[index])[:, name_ids] * present
        gaps = np.maximum(np.maximum(said - end, start - said), 0)[:, None]
        busy = np.exp(-gaps / _BUSY) * (present & (scene.roster[name_ids[:PEOPLE]] != ""))
        timely = (busy * lifts[:, :PEOPLE]).sum(axis=(1, 2)) + _IDLE * named
        timely /= busy.sum(axis=(1, 2)) + _IDLE
        return Batch(
            words=words.astype(np.int32),
            splits=self.splits(index).astype(np.float32),
            named=named.astype(np.float32),
            lifts=lifts.astype(np.float32),
            timely=timely.astype(np.float32),
            present=present[None],
            slots=((self._slots[index] + places) * present)[None].astype(np.int32),
            kinds=kinds[None].astype(np.int32),
            types=types[None].astype(np.int8),
            lags=np.searchsorted(LAGS, said - end).astype(np.int8),
            leads=np.searchsorted(LAGS, said - start[np.maximum(places - 1, 0)]).astype(np.int8),
        )


def _name_chances(scene: Scene) -> Float[np.ndarray, "T N"]:
    return scene.likeness / np.maximum(scene.likeness.sum(axis=1, keepdims=True), 1)


def _name_shares(scenes: Sequence[Scene]) -> dict[int, Float[np.ndarray, " N"]]:
    """Returns for each scene each name's share of those that are said in its period."""
    shares: dict[int, np.ndarray] = {}
    for members in by_clock([scene.utterance for scene in scenes]).values():
        counts = 3 + np.sum([_name_chances(scenes[index]).sum(axis=0) for index in members], axis=0)
        # In a log of very few names, it is still some evidence that one of them is said.
        shares |= dict.fromkeys(members, counts / max(counts.sum(), 60))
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
) -> tuple[Float[np.ndarray, "kinds values"], dict[int, tuple[float, ...]]]:
    """Returns each kind's values, and by an event's identity its start, end, kind and type."""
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
