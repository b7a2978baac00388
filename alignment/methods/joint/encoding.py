"""Turns scenes into arrays.

Utterances lie end to end in long lines, with a pause before each, so that one compiled program
serves them all and little is padding.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from alignment.corpus.records import VAGUE, by_clock
from alignment.inference.batching import AnyArray, round_up
from alignment.methods.joint.symbols import MORE_NAME, PAUSE, Symbols, Text
from alignment.preprocess.scenes import Scene, distinct_events
from alignment.preprocess.vocabulary import Vocabulary

LAGS = np.array(
    [-12, -8, -6, -4.5, -3.1, -2.1, -1.1, -0.1, 0.9, 1.9, 2.9, 4.5, 6, 8, 12, 18, 27, 40]
)
"""The edges of the bins of seconds."""

PEOPLE = 2
"""How many of the name attributes are taken to be people's, and not, say, a team's."""

_LINE = 250  # In words. At a power of two, a transpose thrashes a CPU's cache.
_BATCH = 4_000  # In words. At twice this, a CPU spends a third of its time mapping memory.
_NARROW = 64  # Scenes with more candidates are batched apart, and so again at each doubling.
_ACTIVE = 10.0  # The seconds over which being in an event fades.
_FEWEST = {True: 60, False: 600}  # Names that a period is taken to say, with a clock and without.
_IDLE = 0.1  # The weight of anyone at all, for when nobody is active.


class Batch(NamedTuple):
    """B lines of T words, each beside its utterance's C candidates, which have up to R names."""

    words: Int[AnyArray, "B T"]
    splits: Float[AnyArray, "B T"]  # s_t: the probability that a fragment begins here.
    is_name: Float[AnyArray, "B T"]  # n_t: that a name does.
    name_ratios: Float[AnyArray, "B T R C"]  # l_trc: that this name does, over its share of all.
    active_ratios: Float[AnyArray, "B T"]  # Their mean, l-bar_t, over those in an event about then.
    slots: Int[AnyArray, "B T C"]  # A number for each candidate of each scene, or 0 on padding.
    previous: Float[AnyArray, "B T C"]  # q_c: its posterior in the utterance before.
    set_ids: Int[AnyArray, "B T C"]  # Which of `line_sets` the candidate has.
    types: Int[AnyArray, "B T C"]
    lags: Int[AnyArray, "B T C"]  # The bin of the time since the event ended,
    previous_lags: Int[AnyArray, "B T C"]  # and since the one before it began.
    ruled_out: Bool[AnyArray, "B T 1+C"]  # By a label. The first is for no event.
    line_sets: Float[AnyArray, "B K values"]  # x_za, once for each distinct set in a line.


class _Candidates(NamedTuple):
    """What the model reads of the event in each slot."""

    starts: Float[np.ndarray, " slots"]
    ends: Float[np.ndarray, " slots"]
    types: Int[np.ndarray, " slots"]
    value_sets: Int[np.ndarray, " slots"]


class Packed:
    """Scenes as batches on the device, and the way back from their posteriors to the scenes.

    Attributes:
        splits: For each scene, the probability of a split before each word.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        vocabulary: Vocabulary,
        symbols: Symbols,
        text: Text,
        splits: Float[np.ndarray, " W"],
    ) -> None:
        splits = (splits * (text.words != MORE_NAME)).clip(1e-6, 0.999)
        splits[np.roll(text.words == PAUSE, 1)] = 1
        self.splits, self._words = text.by_scene(splits), text.by_scene(text.words)
        self._scenes, self._shares = scenes, _name_shares(scenes)
        self._value_sets, self._candidates = _describe_events(scenes, vocabulary, symbols)

        counts = [len(scene.events) for scene in scenes]
        self._scene_of_slot = np.repeat(np.arange(len(scenes) + 1), [1, *counts])
        self._slots = np.split(np.arange(1, 1 + sum(counts)), np.cumsum(counts)[:-1])
        self._slot_before = _same_event_before(scenes, self._slots)

        by_width = collections.defaultdict(list)
        for index, scene in enumerate(scenes):
            if not scene.is_empty:
                by_width[round_up(len(scene.events), _NARROW)].append(index)
        self._batches: list[Batch] = []
        self._places: dict[int, tuple[int, int, slice]] = {}  # A scene's batch, line and words.
        for _, members in sorted(by_width.items()):
            self._add_batches(members)

    def batches(self, peaks: Float[np.ndarray, " slots"]) -> Iterator[Batch]:
        """Yields the batches of one pass over the scenes, given the `peaks` of the last."""
        totals = np.bincount(self._scene_of_slot, peaks).astype(np.float32)
        previous = (peaks / np.maximum(totals, 1)[self._scene_of_slot])[self._slot_before]
        for batch in self._batches:
            yield batch._replace(previous=previous.take(batch.slots))

    def peaks(self, posteriors: Sequence[AnyArray] = ()) -> Float[np.ndarray, " slots"]:
        """Returns each slot's highest posterior at any word. Slot 0 is padding."""
        peaks = np.zeros(len(self._scene_of_slot), np.float32)
        for batch, posterior in zip(self._batches, posteriors, strict=False):
            np.maximum.at(peaks, np.asarray(batch.slots).ravel(), np.asarray(posterior).ravel())
        return peaks

    def unpack(self, posteriors: Sequence[AnyArray]) -> list[Float[np.ndarray, "T C"]]:
        """Returns each scene's part of the batches' posteriors."""
        on_host = jax.device_get(posteriors)
        parts = [np.zeros((len(scene.words), len(scene.events))) for scene in self._scenes]
        for index, (batch, line, words) in self._places.items():
            parts[index] = on_host[batch][line, words, : len(self._slots[index])]
        return parts

    def _add_batches(self, members: Sequence[int]) -> None:
        """Lays these scenes out in batches of one shape."""
        sizes = {index: len(self._words[index]) for index in members}
        length = round_up(max(sizes.values()) + 1, _LINE)
        width = -(-max(len(self._slots[index]) for index in members) // 8) * 8
        lines = _fill_lines(sizes, length)
        slots = [np.concatenate([self._slots[index] for index in line]) for line in lines]
        sets = [np.unique(self._candidates.value_sets[of_line]) for of_line in slots]
        rows = max(_BATCH // length, 1)
        roles, set_count = self._scenes[0].name_ids.shape[1], round_up(max(map(len, sets)), _NARROW)
        for first in range(0, len(lines), rows):
            batch = _pauses(rows, length, roles, width, (set_count, self._value_sets.shape[1]))
            for row, line in enumerate(lines[first : first + rows]):
                line_sets = sets[first + row]
                batch.line_sets[row, : len(line_sets)] = self._value_sets[line_sets]
                for index, words in line.items():
                    self._places[index] = len(self._batches), row, words
                    for name, values in self._encode(index, line_sets).items():
                        getattr(batch, name)[row, words][..., : values.shape[-1]] = values
            self._batches.append(jax.device_put(batch))

    def _encode(self, index: int, line_sets: Int[np.ndarray, " K"]) -> dict[str, np.ndarray]:
        """Returns a scene's part of each field of `Batch`. What its words share is given once."""
        scene, words, slots = self._scenes[index], self._words[index], self._slots[index]
        starts, ends, types, value_sets = (field[slots] for field in self._candidates)
        times = scene.times(near=ends)
        ends = np.where(ends - starts < VAGUE, ends, np.minimum(np.maximum(times, starts), ends))
        previous_starts = np.concatenate([starts[:1], starts[:-1]])

        names = _name_probabilities(scene) * (words != MORE_NAME)[:, None]
        is_name = names.sum(axis=1)
        name_ratios = (names / self._shares[index])[:, scene.name_ids.T]
        gaps = np.maximum(np.maximum(times - ends, starts - times), 0)
        fields = {
            "words": words,
            "splits": self.splits[index],
            "is_name": is_name,
            "name_ratios": name_ratios,
            "slots": slots,
            "set_ids": line_sets.searchsorted(value_sets),
            "types": types,
            "lags": LAGS.searchsorted(times - ends),
            "previous_lags": LAGS.searchsorted(times - previous_starts),
        }
        if is_name.any():
            fields["active_ratios"] = _active_ratios(scene, gaps, name_ratios, is_name)
        if scene.label is not None:
            links = scene.labelled_links()
            fields["ruled_out"] = np.column_stack([links.any(axis=1), ~links])
        return fields


def _fill_lines(sizes: dict[int, int], length: int) -> list[dict[int, slice]]:
    """Returns for each line where its scenes' words lie. Each scene follows a pause."""
    lines: list[dict[int, slice]] = [{}]
    end = 0
    for index, size in sizes.items():
        if end + 1 + size > length:
            lines.append({})
            end = 0
        lines[-1][index] = slice(end + 1, end + 1 + size)
        end += 1 + size
    return lines


def _pauses(lines: int, length: int, roles: int, width: int, sets: tuple[int, int]) -> Batch:
    """Returns a batch of nothing but pauses."""
    words, candidates = (lines, length), (lines, length, width)
    return Batch(
        words=np.full(words, PAUSE, np.int32),
        splits=np.ones(words, np.float32),
        is_name=np.zeros(words, np.float32),
        name_ratios=np.zeros((*words, roles, width), np.float32),
        active_ratios=np.zeros(words, np.float32),
        slots=np.zeros(candidates, np.int32),
        previous=np.zeros(candidates, np.float32),
        set_ids=np.zeros(candidates, np.int32),
        types=np.zeros(candidates, np.int8),
        lags=np.zeros(candidates, np.int8),
        previous_lags=np.zeros(candidates, np.int8),
        ruled_out=np.zeros((*words, 1 + width), bool),
        line_sets=np.zeros((lines, *sets), np.float32),
    )


def _active_ratios(
    scene: Scene,
    gaps: Float[np.ndarray, "T C"],
    name_ratios: Float[np.ndarray, "T R C"],
    is_name: Float[np.ndarray, " T"],
) -> Float[np.ndarray, " T"]:
    """Returns the mean ratio over the candidates' people, weighted by nearness in time."""
    is_person = scene.timed & (scene.names.T[:PEOPLE] != "")
    weights = np.exp(-gaps[:, None] / _ACTIVE) * is_person
    total = (weights * name_ratios[:, :PEOPLE]).sum(axis=(1, 2)) + _IDLE * is_name
    return total / (weights.sum(axis=(1, 2)) + _IDLE)


def _name_probabilities(scene: Scene) -> Float[np.ndarray, "T N"]:
    return scene.likeness / np.maximum(scene.likeness.sum(axis=1, keepdims=True), 1)


def _name_shares(scenes: Sequence[Scene]) -> dict[int, Float[np.ndarray, " N"]]:
    """Returns for each scene each name's share of those that are said in its period."""
    shares: dict[int, np.ndarray] = {}
    for members in by_clock([scene.utterance for scene in scenes]).values():
        counts = 3 + np.sum([_name_probabilities(scenes[i]).sum(axis=0) for i in members], axis=0)
        # In a log of very few names, it is still some evidence that one of them is said.
        shares |= dict.fromkeys(members, counts / max(counts.sum(), _FEWEST[scenes[0].timed]))
    return shares


def _same_event_before(
    scenes: Sequence[Scene], slots: Sequence[Int[np.ndarray, " C"]]
) -> Int[np.ndarray, " slots"]:
    """Returns for each slot that of the same event in the utterance before, or else 0."""
    before = np.zeros(1 + sum(map(len, slots)), int)
    for members in by_clock([scene.utterance for scene in scenes]).values():
        members.sort(key=lambda index: scenes[index].utterance.start)
        for last, index in itertools.pairwise(members):
            earlier = dict(zip(map(id, scenes[last].events), slots[last].tolist(), strict=True))
            before[slots[index]] = [earlier.get(id(event), 0) for event in scenes[index].events]
    return before


def _describe_events(
    scenes: Sequence[Scene], vocabulary: Vocabulary, symbols: Symbols
) -> tuple[Float[np.ndarray, "sets values"], _Candidates]:
    """Returns the distinct sets of values, and the event in each slot."""
    events = distinct_events(scenes)
    values = [frozenset(vocabulary.value_ids(event)) for event in events]
    rows = {value_set: row for row, value_set in enumerate(dict.fromkeys(values))}
    indicators = np.zeros((len(rows), vocabulary.value_count), np.float32)
    for value_set, row in rows.items():
        indicators[row, list(value_set)] = 1
    value_sets = np.array([rows[value_set] for value_set in values], int)
    by_event = (
        np.array([event.time for event in events]),
        np.array([event.end for event in events]),
        indicators[:, symbols.types].argmax(axis=1)[value_sets],
        value_sets,
    )
    numbers = {id(event): number for number, event in enumerate(events)}
    by_slot = np.array([numbers[id(event)] for scene in scenes for event in scene.events], int)
    return indicators, _Candidates(*(np.append(0, field[by_slot]) for field in by_event))
