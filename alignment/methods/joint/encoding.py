"""Turns scenes into arrays.

Utterances lie end to end in long lines, with a pause before each, so that one compiled program
serves them all and little is padding.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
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

_LINE, _BATCH = 250, 8_000  # In words. At a power of two, a transpose thrashes a CPU's cache.
_NARROW = 64  # Scenes with more candidates are batched apart, and so again at each doubling.
_ACTIVE = 10.0  # The seconds over which being in an event fades.
_FEWEST = {True: 60, False: 600}  # Names that a period is taken to say, with a clock and without.
_IDLE = 0.1  # The weight of anyone at all, for when nobody is active.


class Batch(NamedTuple):
    """B lines of T words, each beside its utterance's C candidates, which have up to R names."""

    words: Int[AnyArray, "*batches T B"]
    splits: Float[AnyArray, "*batches T B"]  # The probability that a fragment begins here.
    is_name: Float[AnyArray, "*batches T B"]  # The probability that a name does.
    name_ratios: Float[AnyArray, "*batches T B R C"]  # That this name does, over its share of all.
    active_ratios: Float[AnyArray, "*batches T B"]  # Their mean over those in an event about then.
    mask: Bool[AnyArray, "*batches T B C"]  # False on padding.
    slots: Int[AnyArray, "*batches T B C"]  # A number for each candidate of each scene, from 1.
    value_sets: Int[AnyArray, "*batches T B C"]  # Events with the same values share a number.
    types: Int[AnyArray, "*batches T B C"]
    lags: Int[AnyArray, "*batches T B C"]  # The bin of the time since the event ended,
    previous_lags: Int[AnyArray, "*batches T B C"]  # and since the one before it began.
    ruled_out: Bool[AnyArray, "*batches T B 1+C"] | None  # By a label. The first is for no event.


class _Place(NamedTuple):
    """Where a scene's first word is."""

    group: int
    batch: int
    line: int
    word: int


class Packed:
    """Scenes as batches.

    Attributes:
        groups: For the scenes of each width, batches on the device. Labelled ones are apart.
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
        self._scenes, self._words = scenes, text.words
        self._starts = np.cumsum([1] + [len(scene.words) + 1 for scene in scenes])
        self._slots = np.cumsum([1] + [len(scene.events) for scene in scenes])
        self._owners = np.searchsorted(self._slots, np.arange(self._slots[-1]), side="right")
        self._splits = (splits * (text.words != MORE_NAME)).clip(1e-6, 0.999)
        self._splits[np.roll(text.words == PAUSE, 1)] = 1
        self._shares, self._before = _name_shares(scenes), _same_event_before(scenes, self._slots)
        self.value_sets, self._facts = _describe_events(scenes, vocabulary, lexicon)

        self._places: dict[int, _Place] = {}
        tiers = collections.defaultdict(list)
        for index, scene in enumerate(scenes):
            if not scene.is_empty:
                tiers[scene.label is not None, round_up(len(scene.events), _NARROW)].append(index)
        packed = (self._pack(group, tiers[tier]) for group, tier in enumerate(sorted(tiers)))
        self.groups: list[Batch] = [*map(jax.device_put, packed)]

    def unpack(self, posteriors: Sequence[AnyArray]) -> list[Float[np.ndarray, "T C"]]:
        """Returns each scene's part of the groups' posteriors."""
        groups = [*map(np.asarray, posteriors)]
        parts = [np.zeros((len(each.words), len(each.events))) for each in self._scenes]
        for index, (group, batch, line, first) in self._places.items():
            words, events = parts[index].shape
            parts[index] = groups[group][batch, first : first + words, line, :events]
        return parts

    def previous(self, posteriors: Sequence[AnyArray] = ()) -> Float[np.ndarray, " slots"]:
        """Returns for each slot the posterior that the utterance before was about that event."""
        peaks = np.zeros(self._slots[-1], np.float32)
        for batches, posterior in zip(self.groups, posteriors, strict=False):
            np.maximum.at(peaks, np.asarray(batches.slots).ravel(), np.asarray(posterior).ravel())
        totals = np.bincount(self._owners, peaks).astype(np.float32)
        return (peaks / np.maximum(totals, 1)[self._owners])[self._before]

    def splits(self, index: int) -> Float[np.ndarray, " T"]:
        """Returns the probability of a split before each word of a scene."""
        return self._splits[self._starts[index] : self._starts[index + 1] - 1]

    def _pack(self, group: int, members: Sequence[int]) -> Batch:
        scenes = [self._scenes[index] for index in members]
        length = round_up(max(len(scene.words) for scene in scenes) + 1, _LINE)
        width = -(-max(len(scene.events) for scene in scenes) // 8) * 8
        end, firsts = 0, []
        for scene in scenes:
            if end % length + 1 + len(scene.words) > length:
                end += -end % length
            firsts.append(end + 1)
            end += 1 + len(scene.words)
        lines = min(max(_BATCH // length, 1), round_up(-(-end // length), 1))
        count = -(-end // (lines * length))
        places = np.transpose(np.unravel_index(firsts, (count, lines, length)))
        self._places |= {i: _Place(group, *at) for i, at in zip(members, places, strict=True)}

        fields: list[np.ndarray] = []
        for batch, each in itertools.groupby(members, lambda index: self._places[index].batch):
            own = list(each)
            encoded = [*map(np.asarray, self._encode(own, width))]
            fields = fields or [
                np.zeros((count, length, lines, *x.shape[1:]), x.dtype) for x in encoded
            ]
            sizes, here = np.diff(self._starts)[own] - 1, places[places[:, 0] == batch]
            words, line = _ranges(here[:, 2], sizes), here[:, 1].repeat(sizes)
            for field, part in zip(fields, encoded, strict=True):
                field[batch, words, line] = part
        packed = Batch(*fields)
        packed = packed._replace(splits=np.where(packed.words == PAUSE, 1, packed.splits))
        return packed._replace(ruled_out=None) if scenes[0].label is None else packed

    def _encode(self, members: list[int], width: int) -> Batch:
        """Returns the words of these scenes along one axis."""
        scenes, places = [self._scenes[index] for index in members], np.arange(width)
        sizes, counts = np.diff(self._starts)[members] - 1, np.diff(self._slots)[members, None]
        at, owners = _ranges(self._starts[members], sizes), np.arange(len(scenes)).repeat(sizes)
        mask, own = places < counts, np.minimum(places, counts - 1)
        slots = self._slots[members, None] + own
        start, end, sets, types = np.moveaxis(self._facts[slots], -1, 0)

        said, ratios = (
            np.empty((len(at), width)),
            np.zeros((len(at), len(scenes[0].name_ids.T), width), np.float32),
        )
        is_name, people = (
            np.empty(len(at), np.float32),
            np.zeros((len(scenes), PEOPLE, width), bool),
        )
        for number, (index, scene, last) in enumerate(
            zip(members, scenes, sizes.cumsum(), strict=True)
        ):
            rows, events = slice(last - len(scene.words), last), slice(len(scene.events))
            names = _name_probabilities(scene) * (self._words[at[rows], None] != MORE_NAME)
            said[rows], is_name[rows] = scene.times(near=end[number]), names.sum(axis=1)
            ratios[rows, :, events] = (names / self._shares[index])[:, scene.name_ids.T]
            people[number, : len(scene.name_ids.T), events] = scene.timed & (
                scene.names.T[:PEOPLE] != ""
            )

        earlier, start, end = (x[owners] for x in (start[:, (places - 1).clip(0)], start, end))
        end = np.where(end - start < VAGUE, end, said.clip(start, end))
        named, active_ratios = np.flatnonzero(is_name), np.zeros_like(is_name)
        gaps = np.maximum(said[named] - end[named], start[named] - said[named]).clip(0)
        active = np.exp(-gaps[:, None] / _ACTIVE) * people[owners[named], : ratios.shape[1]]
        total = (active * ratios[named, :PEOPLE]).sum(axis=(1, 2)) + _IDLE * is_name[named]
        active_ratios[named] = total / (active.sum(axis=(1, 2)) + _IDLE)
        labelled = scenes[0].label is not None
        return Batch(
            words=self._words[at].astype(np.int32),
            splits=self._splits[at].astype(np.float32),
            is_name=is_name,
            name_ratios=ratios,
            active_ratios=active_ratios,
            mask=mask[owners],
            slots=(slots * mask).astype(np.int32)[owners],
            value_sets=sets.astype(np.int16 if len(self.value_sets) < 2**15 else np.int32)[owners],
            types=types.astype(np.int8)[owners],
            lags=_bin(said - end),
            previous_lags=_bin(said - earlier),
            ruled_out=np.vstack([*map(_ruled_out, scenes, own)]) if labelled else mask[owners, :0],
        )


def _ranges(firsts: Int[np.ndarray, " N"], sizes: Int[np.ndarray, " N"]) -> Int[np.ndarray, " W"]:
    """Returns `arange(first, first + size)` of each, end to end."""
    return np.arange(sizes.sum()) + np.repeat(firsts + sizes - sizes.cumsum(), sizes)


def _bin(seconds: np.ndarray) -> np.ndarray:
    """Does `np.searchsorted(LAGS, seconds)`, several times as fast."""
    return sum((seconds > edge for edge in LAGS), np.zeros(seconds.shape, np.int8))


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
) -> tuple[Float[np.ndarray, "sets values"], Float[np.ndarray, "slots 4"]]:
    """Returns the value sets, and for each slot its event's start, end, value set and type."""
    events: dict[int, Event] = {id(event): event for scene in scenes for event in scene.events}
    values = {key: frozenset(vocabulary.value_ids(event)) for key, event in events.items()}
    distinct = {own: row for row, own in enumerate(dict.fromkeys(values.values()))}
    has = np.zeros((round_up(len(distinct)), vocabulary.value_count), np.float32)
    for own, row in distinct.items():
        has[row, list(own)] = 1
    types = has[:, lexicon.types].argmax(axis=1)
    facts = [
        (e.time, e.end, len(lexicon.types) + (row := distinct[values[key]]), types[row])
        for key, e in events.items()
    ]
    rows = dict(zip(events, itertools.count(1)))
    by_slot = [0, *(rows[id(event)] for scene in scenes for event in scene.events)]
    return np.vstack([lexicon.type_values, has]), np.array([(0, 0, 0, 0), *facts], float)[by_slot]
