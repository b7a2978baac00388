"""Puts each utterance beside its candidates and matches their names. Every method starts here."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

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
    by_clock,
    clock,
)
from alignment.errors import require, require_range
from alignment.preprocess.candidates import Window, count_candidates, find_near
from alignment.preprocess.offsets import Activity
from alignment.preprocess.phonetic import NameMatcher
from alignment.preprocess.spelling import name_similarity
from alignment.preprocess.text import Splitter, Word
from alignment.preprocess.tokens import ValueMatcher
from alignment.preprocess.tracking import follow_clock, time_stamps

_LOG = logging.getLogger(__name__)
_MATCHINGS = ("spelling", "sound", "timing", "tokens")
_FAINT = 0.5  # A word that is less like all the names together is none.


@dataclasses.dataclass(frozen=True)
class Names:
    """Which attributes are matched against the words as strings, and how loosely.

    Attributes:
        attributes: Those that hold names. The first that an event has names who acts in it.
        similarity: The least likeness that is a match.
        matching: `spelling` compares letters. `sound` also finds misheard names, as probabilities.
            `timing` adds when a word is said, which finds nicknames. `tokens` is for written text,
            and matches names as copied values are, so that any method can have those.
        min_probability: A fainter match is dropped. It is for the methods that take any match
            for a mention, since `sound`, `timing` and `tokens` give many faint ones.
    """

    attributes: tuple[str, ...] = ("player", "recipient", "team")
    similarity: float = 0.65
    matching: str = "spelling"
    min_probability: float = 0.0
    splitter: ClassVar[Splitter] = Splitter()

    def validate(self) -> None:
        require(bool(self.attributes), "attributes is empty. Give one or more, such as player.")
        require_range(self, 0.1, 1, "similarity")
        require_range(self, 0, 1, "min_probability")
        require(
            self.matching in _MATCHINGS,
            f"matching is {self.matching!r}. Choose one of: {', '.join(_MATCHINGS)}.",
        )

    def splitter_for(self, events: Iterable[Event]) -> Splitter:
        """Returns the splitter that keeps the names of `events` whole."""
        held = (e.attributes.get(attribute, ()) for e in events for attribute in self.attributes)
        return self.splitter.knowing(name for names in held for name in names)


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

    def times(self, near: Float[np.ndarray, " C"]) -> Float[np.ndarray, "T #C"]:
        """Returns when each word is said, on the log's clock: if that is vague, `near` an event."""
        said = self.utterance
        if said.end - said.start < VAGUE:
            return word_times(said, self.words)[:, None] - self.offset
        nearest = near.clip(said.start - self.offset, said.end - self.offset)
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
            sure = None if confidence is None else float(confidence[first:stop, event].max())
            span = self.words[first].start, self.words[stop - 1].end, sure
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
            window.max_offset,
        )
        for key, members in by_clock(corpus.utterances).items()
    }
    placed = [periods[clock(said)].placed[index] for index, said in enumerate(corpus.utterances)]
    spans = [(said.start - offset, said.end - offset) for said, offset in placed]
    candidates = find_near(corpus, window, spans)
    require_few_candidates(corpus.utterances, candidates, timed)
    fields = {attribute for event in corpus.events for attribute in event.attributes}
    if timed and fields.isdisjoint(names.attributes):
        _LOG.warning(
            "No event has a name (%s), and the methods lean on names. "
            "Set names.attributes to those of these fields that hold any: %s.",
            ", ".join(names.attributes),
            ", ".join(sorted(fields)),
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
    return {key: round(2 * float(np.median(each))) / 2 for key, each in offsets.items()}


def word_times(said: Utterance, words: Sequence[Word]) -> Float[np.ndarray, " T"]:
    """Returns when each word is said, on the commentary's clock, if speech is even."""
    places = np.array([word.start for word in words]) / max(len(said.text), 1)
    return said.start + (said.end - said.start) * places


def _set_clock(
    said: list[Utterance],
    words: Sequence[Sequence[Word]],
    likeness: Sequence[Float[np.ndarray, "T N"]],
    activity: Activity,
    limit: float,
) -> tuple[list[Utterance], list[float]]:
    """Returns a period's utterances, with times in place of stamps where it can, and offsets."""
    mentions = []
    for u, own, each in zip(said, words, likeness, strict=True):
        places, names = np.nonzero(each > 0.5)
        mentions.append(
            (names, np.array([own[at].start for at in places.tolist()]) / max(len(u.text), 1))
        )
    if not limit:
        return said, [0.0] * len(said)
    if all(u.end - u.start == VAGUE for u in said) and (
        spans := time_stamps(said, mentions, activity)
    ):
        pairs = zip(said, spans, strict=True)
        return [dataclasses.replace(u, start=a, end=b) for u, (a, b) in pairs], [0.0] * len(said)
    mentions = [
        (n[:0], p[:0]) if u.end - u.start >= VAGUE else (n, p)
        for u, (n, p) in zip(said, mentions, strict=True)
    ]
    times = [u.start + (u.end - u.start) * p for u, (_, p) in zip(said, mentions, strict=True)]
    usual = activity.offset(
        [n for each, _ in mentions for n in each.tolist()], np.concatenate(times), limit
    )
    return said, follow_clock(said, mentions, activity, usual, limit).tolist()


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
        max_offset: float,
    ) -> None:
        self._events = list(events.values())
        self._indices = np.array(list(events), int)
        self._words = {index: splitter.words(said.text) for index, said in utterances.items()}
        held = [" ".join(e.attributes.get(a, ())) for e in self._events for a in names.attributes]
        self._names, ids = np.unique(np.array(held, str), return_inverse=True)
        self._name_ids = ids.reshape(len(events), len(names.attributes))

        texts, words = [said.text for said in utterances.values()], list(self._words.values())
        activity = Activity(np.array([event.end for event in self._events]), self._name_ids)
        if names.matching == "spelling":
            likeness = self._match_spelling(texts, words, names.similarity, splitter)
        elif names.matching == "tokens":
            values = ValueMatcher(self._names.tolist(), splitter)
            likeness = np.concatenate([*map(values.likeness, texts, words)])
        else:
            matcher = NameMatcher(texts, words, self._names.tolist(), names.similarity, splitter)
            likeness = matcher.probabilities()

        starts = np.cumsum([len(each) for each in words])[:-1]
        said, offsets = _set_clock(
            [*utterances.values()], words, np.split(likeness, starts), activity, max_offset
        )
        self.placed = dict(zip(utterances, zip(said, offsets, strict=True), strict=True))
        if names.matching == "timing" and events and any(u.end - u.start < VAGUE for u in said):
            times = np.concatenate(
                [word_times(u, own) - at for u, own, at in zip(said, words, offsets, strict=True)]
            )
            evidence = [activity.evidence(name, times) for name in range(len(self._names))]
            likeness = matcher.probabilities(np.transpose(evidence))
        likeness = likeness * (likeness >= names.min_probability)
        self._likeness = dict(zip(utterances, np.split(likeness, starts), strict=True))

    def find(self, ids: Iterable[Id]) -> Int[np.ndarray, " C"]:
        """Returns the corpus indices of those of `ids` that are in this period's log."""
        wanted = set(map(str, ids))
        return self._indices[[str(event.id) in wanted for event in self._events]]

    def scene(self, utterance: int, candidates: Int[np.ndarray, " C"]) -> Scene:
        """Returns an utterance beside some events. Both are given by their index in the corpus."""
        own = np.searchsorted(self._indices, candidates)
        said, offset = self.placed[utterance]
        return Scene(
            said,
            self._words[utterance],
            events=tuple(self._events[index] for index in own),
            roster=self._names,
            name_ids=self._name_ids[own],
            likeness=self._likeness[utterance],
            offset=offset,
        )

    def _match_spelling(
        self,
        texts: Sequence[str],
        words: Sequence[Sequence[Word]],
        least: float,
        splitter: Splitter,
    ) -> Float[np.ndarray, "W N"]:
        said = [(text, word) for text, each in zip(texts, words, strict=True) for word in each]
        forms, ids = np.unique(np.array([word.form for _, word in said], str), return_inverse=True)
        # Where capitals are in use, "long" is not Shane Long.
        lower = [text[w.start : w.end].islower() and text != text.lower() for text, w in said]
        capitalized = np.array([name != name.lower() for name in self._names], bool)
        similarity = name_similarity(forms.tolist(), self._names.tolist(), least, splitter)[ids]
        return similarity * ~(np.array(lower, bool)[:, None] & capitalized)
