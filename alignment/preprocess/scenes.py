"""Puts each utterance beside its candidates and matches their names. Every method starts here."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from alignment.corpus.corpus import Corpus
from alignment.corpus.limits import require_few_candidates, require_short
from alignment.corpus.records import (
    VAGUE,
    Alignment,
    Clock,
    Event,
    Fragment,
    Id,
    Utterance,
    attribute_names,
    by_clock,
    clock,
)
from alignment.preprocess.candidates import Window, count_candidates, find_near
from alignment.preprocess.names import NameMatcher, Names
from alignment.preprocess.offsets import Activity, offset_by_words
from alignment.preprocess.text import Splitter, Word
from alignment.preprocess.tracking import set_clock

_LOG = logging.getLogger(__name__)
_FAINT = 0.5  # A word that is less like all the names together is none.
_FEW_NAMES = 0.01  # Of a period's words.


class Scene(NamedTuple):
    """An utterance of T words with its C candidates, each of which has up to R names."""

    utterance: Utterance
    words: tuple[Word, ...]
    events: tuple[Event, ...]
    roster: Shaped[np.ndarray, " N"]  # The names of the period. One that an event lacks is empty.
    name_ids: Int[np.ndarray, "C R"]  # Each event's, as places in the roster.
    likeness: Float[np.ndarray, "T N"]  # How like each of the roster each word is, from 0 to 1.
    offset: float = 0.0  # The seconds by which the commentary runs behind the log here.
    given: bool = False  # Whether it is known to refer to all its candidates.
    timed: bool = True  # If not, it and its candidates are all put at time 0.
    roles: tuple[str, ...] = ()  # The attribute of each of the R names.
    label: Alignment | None = None  # What it refers to, if a user has said.
    splitter: Splitter = Splitter()  # Which made its words.

    @property
    def names(self) -> Shaped[np.ndarray, "C R"]:
        """Each event's names."""
        return self.roster[self.name_ids]

    @property
    def matches(self) -> Float[np.ndarray, "T C R"]:
        """How like each of those names each word is."""
        return self.likeness[:, self.name_ids]

    @property
    def is_name(self) -> Bool[np.ndarray, " T"]:
        """Whether each word matches a name of the period."""
        return self.likeness.sum(axis=1) > _FAINT

    @property
    def is_empty(self) -> bool:
        """Whether there is no word or no candidate, and so nothing to align."""
        return not (self.words and self.events)

    @property
    def actors(self) -> Int[np.ndarray, " C"]:
        """Which of its names is each event's first: that of whoever acts in it."""
        return (self.names != "").argmax(axis=1)

    @property
    def actor_matches(self) -> Float[np.ndarray, "T C"]:
        """How like each word is to each event's actor."""
        return self.likeness[:, self.name_ids[np.arange(len(self.events)), self.actors]]

    @property
    def gaps(self) -> Float[np.ndarray, " C"]:
        """The seconds between the utterance and each event, which are 0 if they overlap."""
        start, end = self.utterance.start - self.offset, self.utterance.end - self.offset
        return np.array([max(start - event.end, event.time - end, 0) for event in self.events])

    def times(self, near: Float[np.ndarray, " C"]) -> Float[np.ndarray, "T #C"]:
        """Returns when each word is said, on the log's clock: if that is vague, `near` an event."""
        utterance = self.utterance
        if utterance.end - utterance.start < VAGUE:
            return word_times(utterance, self.words)[:, None] - self.offset
        nearest = near.clip(utterance.start - self.offset, utterance.end - self.offset)
        return np.tile(nearest, (len(self.words), 1))

    def lag(self, word: int, event: int) -> float:
        """Returns how long after an event a word is said, if speech is even. It is 0 during it."""
        logged = self.events[event]
        time = self.times(np.array([logged.end]))[word].item()
        return time - min(max(time, logged.time), logged.end)

    def only(self, kept: Int[np.ndarray, " K"]) -> "Scene":
        """Returns this scene with just these of its candidates."""
        events = tuple(self.events[index] for index in kept)
        return self._replace(events=events, name_ids=self.name_ids[kept])

    def labelled_links(self) -> Bool[np.ndarray, "T C"]:
        """Returns whether its `label` ties each word to each candidate."""
        starts = np.array([word.start for word in self.words])
        links = np.zeros((len(starts), len(self.events)), bool)
        for start, end, events, _ in self.label.fragments if self.label else ():
            meant = [str(event.id) in map(str, events) for event in self.events]
            links |= np.outer((start <= starts) & (starts < end), meant).astype(bool)
        return links

    def alignment(
        self, links: Bool[np.ndarray, "T C"], confidence: Float[np.ndarray, "T C"] | None = None
    ) -> Alignment:
        """Returns a fragment for each run of words that is linked to an event.

        A fragment's confidence is the highest of its words'.
        """
        edges = np.diff(links.T.astype(np.int8), prepend=0, append=0)
        spans = collections.defaultdict(list)
        for (event, first), (_, stop) in zip(
            np.argwhere(edges > 0), np.argwhere(edges < 0), strict=True
        ):
            highest = None if confidence is None else float(confidence[first:stop, event].max())
            span = self.words[first].start, self.words[stop - 1].end, highest
            spans[span].append(self.events[event].id)
        fragments = (Fragment(*span[:2], tuple(spans[span]), span[2]) for span in sorted(spans))
        return Alignment(self.utterance.id, tuple(fragments))


def build_scenes(
    corpus: Corpus,
    window: Window = Window(),
    names: Names = Names(),
    given: Iterable[Alignment] = (),
    labels: Iterable[Alignment] = (),
) -> list[Scene]:
    """Returns a scene for each utterance, in order.

    Args:
        corpus: The utterances and the events.
        window: Which events are an utterance's candidates.
        names: Which attributes hold names.
        given: Utterance-level alignments to start from. These utterances have those events as
            their only candidates, however far away. The fragments' bounds are not read.
        labels: For a method to learn from, if it can. They leave the candidates as they are.
    """
    require_short(corpus.utterances)
    if not (timed := corpus.timed):
        at_once = (dataclasses.replace(e, time=0.0, end=0.0) for e in corpus.events)
        corpus = Corpus((dataclasses.replace(u, end=VAGUE) for u in corpus.utterances), at_once)
        written = "tokens" if names.matching == "tokens" else "spelling"
        window, names = Window(), dataclasses.replace(names, matching=written)
    # Matching names can take gigabytes, so the limits come first. Offsets barely change the counts.
    require_few_candidates(corpus.utterances, count_candidates(corpus, window), timed)
    logged, splitter = by_clock(corpus.events), names.splitter_for(corpus.events)
    periods = {
        key: _Period(
            {index: corpus.utterances[index] for index in members},
            {index: corpus.events[index] for index in logged.get(key, [])},
            names,
            splitter,
            window,
        )
        for key, members in by_clock(corpus.utterances).items()
    }
    placed = [periods[clock(u)].placed[index] for index, u in enumerate(corpus.utterances)]
    spans = [(u.start - offset, u.end - offset) for u, offset in placed]
    candidates = find_near(corpus, window, spans)
    require_few_candidates(corpus.utterances, [*map(len, candidates)], timed)
    fields = attribute_names(corpus.events)
    if timed and set(names.attributes).isdisjoint(fields):
        _LOG.warning(
            "No event has a name (%s), and the methods lean on names. "
            "Set names.attributes to those of these fields that hold any: %s.",
            ", ".join(names.attributes),
            ", ".join(fields),
        )
    known = {str(alignment.id): alignment.events for alignment in given}
    scenes, labelled = [], {str(alignment.id): alignment for alignment in labels}
    for index, utterance in enumerate(corpus.utterances):
        period, ids = periods[clock(utterance)], known.get(str(utterance.id))
        scene = period.scene(index, candidates[index] if ids is None else period.find(ids))
        scenes.append(
            scene._replace(
                given=ids is not None,
                timed=timed,
                roles=names.attributes,
                label=labelled.get(str(utterance.id)),
                splitter=splitter,
            )
        )
    return scenes


def find_offsets(
    corpus: Corpus, window: Window = Window(max_offset=120), names: Names = Names()
) -> dict[Clock, float]:
    """Returns by how many seconds the commentary of each (game, period) runs behind the log."""
    return offsets_of(build_scenes(corpus, window, names))


def offsets_of(scenes: Iterable[Scene]) -> dict[Clock, float]:
    """Returns the median offset of each period that `scenes` are from, to half a second."""
    offsets = collections.defaultdict(list)
    for scene in scenes:
        offsets[clock(scene.utterance)].append(scene.offset)
    return {key: round(2 * float(np.median(values))) / 2 for key, values in offsets.items()}


def distinct_events(scenes: Iterable[Scene]) -> list[Event]:
    """Returns each candidate of `scenes` once."""
    return list({id(event): event for scene in scenes for event in scene.events}.values())


def word_times(utterance: Utterance, words: Sequence[Word]) -> Float[np.ndarray, " T"]:
    """Returns when each word is said, on the commentary's clock, if speech is even."""
    return utterance.start + (utterance.end - utterance.start) * _word_places(utterance, words)


def _word_places(utterance: Utterance, words: Sequence[Word]) -> Float[np.ndarray, " T"]:
    """Returns how far through the text each word is, from 0 to 1."""
    return np.array([word.start for word in words]) / max(len(utterance.text), 1)


class _Period:
    """The words and the events of one period, with its names matched and its clock set.

    Attributes:
        placed: By its index, each utterance as it is timed, and its offset.
    """

    def __init__(
        self,
        utterances: Mapping[int, Utterance],
        events: Mapping[int, Event],
        names: Names,
        splitter: Splitter,
        window: Window,
    ) -> None:
        self._events = list(events.values())
        self._indices = np.array(list(events), int)
        self._words = {index: splitter.words(u.text) for index, u in utterances.items()}
        held = [" ".join(e.attributes.get(a, ())) for e in self._events for a in names.attributes]
        self._names, ids = np.unique(np.array(held, str), return_inverse=True)
        self._name_ids = ids.reshape(len(events), len(names.attributes))

        texts, words = [u.text for u in utterances.values()], list(self._words.values())
        activity = Activity(np.array([event.end for event in self._events]), self._name_ids)
        matcher = NameMatcher(texts, words, self._names.tolist(), names, splitter)
        likeness, starts = matcher.likeness, np.cumsum([*map(len, words)])[:-1]
        mentions = []
        for (index, u), matches in zip(utterances.items(), np.split(likeness, starts), strict=True):
            at, named = np.nonzero(matches > 0.5)
            mentions.append((named, _word_places(u, self._words[index])[at]))
        placed = set_clock([*utterances.values()], mentions, activity, window.max_offset)
        has_times = any(u.end - u.start < VAGUE for u, _ in placed)
        is_nameless = np.count_nonzero(likeness > 0.5) < _FEW_NAMES * len(likeness)
        if window.by_words and is_nameless and has_times and not any(by for _, by in placed):
            times = np.concatenate([*map(word_times, utterances.values(), words)])
            forms = [word.form for utterance in words for word in utterance]
            offset = offset_by_words(forms, times, self._events, window.max_offset)
            placed = [(utterance, offset) for utterance, _ in placed]
        self.placed = dict(zip(utterances, placed, strict=True))

        if names.matching == "timing" and events and has_times:
            times = np.concatenate(
                [word_times(u, self._words[i]) - by for i, (u, by) in self.placed.items()]
            )
            evidence = [activity.evidence(name, times) for name in range(len(self._names))]
            likeness = matcher.with_timing(np.transpose(evidence))
        likeness = likeness * (likeness >= names.min_probability)
        self._likeness = dict(zip(utterances, np.split(likeness, starts), strict=True))

    def find(self, ids: Iterable[Id]) -> Int[np.ndarray, " C"]:
        """Returns the corpus indices of those of `ids` that are in this period's log."""
        wanted = set(map(str, ids))
        return self._indices[[str(event.id) in wanted for event in self._events]]

    def scene(self, utterance: int, candidates: Int[np.ndarray, " C"]) -> Scene:
        """Returns an utterance beside some events. Both are given by their index in the corpus."""
        places = np.searchsorted(self._indices, candidates)
        timed, offset = self.placed[utterance]
        return Scene(
            timed,
            self._words[utterance],
            events=tuple(self._events[index] for index in places),
            roster=self._names,
            name_ids=self._name_ids[places],
            likeness=self._likeness[utterance],
            offset=offset,
        )
