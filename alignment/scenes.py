"""Puts each utterance beside its candidates and matches their names. Every method starts here."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from alignment.candidates import Window, find_candidates
from alignment.corpus import Alignment, Corpus, Event, Fragment, Id, Utterance, by_clock
from alignment.errors import require, require_range
from alignment.names import name_similarity
from alignment.text import Word, split_words

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Names:
    """Which attributes are matched against the words as strings, and how loosely.

    Attributes:
        attributes: Those that hold names. The first that an event has names who acts in it.
        similarity: The least likeness that is a match. 1 asks for the exact spelling.
    """

    attributes: tuple[str, ...] = ("player", "recipient", "team")
    similarity: float = 0.65

    def validate(self) -> None:
        """Raises `InputError` on a setting that is out of range."""
        require(bool(self.attributes), "attributes is empty. Give one or more, such as player.")
        require_range(self, 0.1, 1, "similarity")


class Scene(NamedTuple):
    """An utterance of T words with its C candidates, each of which has up to R names."""

    utterance: Utterance
    words: tuple[Word, ...]
    events: tuple[Event, ...]
    names: Shaped[np.ndarray, "C R"]  # Each event's names. One that it lacks is empty.
    matches: Float[np.ndarray, "T C R"]  # How like each of those names each word is.
    is_name: Bool[np.ndarray, " T"]  # Whether the word matches any name of the period.
    given: bool = False  # Whether it is known to refer to all its candidates.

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
        return self.matches[:, np.arange(len(self.events)), self.actors]

    def lag(self, word: int, event: int) -> float:
        """Returns how long after an event a word is said, if speech is even. It is 0 during it."""
        said, logged = self.utterance, self.events[event]
        time = said.start + (said.end - said.start) * self.words[word].start / len(said.text)
        return time - min(max(time, logged.time), logged.end)

    def only(self, kept: Int[np.ndarray, " K"]) -> "Scene":
        """Returns this scene with just these of its candidates."""
        return self._replace(
            events=tuple(self.events[index] for index in kept),
            names=self.names[kept],
            matches=self.matches[:, kept],
        )

    def alignment(self, links: Bool[np.ndarray, "T C"]) -> Alignment:
        """Returns a fragment for each run of words that is linked to an event."""
        edges = np.diff(links.T.astype(np.int8), prepend=0, append=0)
        spans = collections.defaultdict(list)
        for (event, first), (_, stop) in zip(
            np.argwhere(edges > 0), np.argwhere(edges < 0), strict=True
        ):
            spans[self.words[first].start, self.words[stop - 1].end].append(self.events[event].id)
        fragments = (Fragment(*span, tuple(events)) for span, events in sorted(spans.items()))
        return Alignment(self.utterance.id, tuple(fragments))


def build_scenes(
    corpus: Corpus,
    window: Window = Window(),
    names: Names = Names(),
    given: Iterable[Alignment] = (),
) -> list[Scene]:
    """Returns a scene for each utterance, in order.

    Args:
        corpus: The utterances and the events.
        window: Which events are an utterance's candidates.
        names: Which attributes hold names.
        given: Utterance-level alignments to start from. These utterances have those events as
            their only candidates, however far away. The fragments' bounds are not read.
    """
    candidates = find_candidates(corpus, window)
    fields = {attribute for event in corpus.events for attribute in event.attributes}
    if fields.isdisjoint(names.attributes):
        _LOG.warning(
            "No event has a name (%s), and the methods lean on names. "
            "Set names.attributes to those of these fields that hold any: %s.",
            ", ".join(names.attributes),
            ", ".join(sorted(fields)),
        )
    known = {str(alignment.id): alignment.events for alignment in given}
    logged, scenes = by_clock(corpus.events), {}
    for key, members in by_clock(corpus.utterances).items():
        utterances = [corpus.utterances[index] for index in members]
        period = _Period(utterances, {i: corpus.events[i] for i in logged.get(key, [])}, names)
        for index, utterance in zip(members, utterances, strict=True):
            if (ids := known.get(str(utterance.id))) is None:
                scenes[index] = period.scene(utterance, candidates[index])
            else:
                scenes[index] = period.scene(utterance, period.find(ids))._replace(given=True)
    return [scenes[index] for index in range(len(scenes))]


class _Period:
    """The events of one period, with their names matched once against all its words."""

    def __init__(
        self, utterances: Sequence[Utterance], events: Mapping[int, Event], names: Names
    ) -> None:
        self._events = list(events.values())
        self._indices = np.array(list(events), int)
        self._words = {u.text: split_words(u.text) for u in utterances}
        forms = sorted({word.form for words in self._words.values() for word in words})
        self._form_ids = {form: index for index, form in enumerate(forms)}

        held = [" ".join(e.attributes.get(a, ())) for e in self._events for a in names.attributes]
        self._names, ids = np.unique(np.array(held, str), return_inverse=True)
        self._name_ids = ids.reshape(len(events), len(names.attributes))
        self._capitalized = np.array([name != name.lower() for name in self._names], bool)
        self._similarity = name_similarity(forms, self._names.tolist(), names.similarity)

    def find(self, ids: Iterable[Id]) -> Int[np.ndarray, " C"]:
        """Returns the corpus indices of those of `ids` that are in this period's log."""
        wanted = set(map(str, ids))
        return self._indices[[str(event.id) in wanted for event in self._events]]

    def scene(self, utterance: Utterance, candidates: Int[np.ndarray, " C"]) -> Scene:
        """Returns `utterance` beside the events that have these indices in the corpus."""
        text, words = utterance.text, self._words[utterance.text]
        similarity = self._similarity[[self._form_ids[word.form] for word in words]]
        if text != text.lower():  # Where capitals are in use, "long" is not Shane Long.
            lower = np.array([text[word.start : word.end].islower() for word in words], bool)
            similarity = similarity * ~(lower[:, None] & self._capitalized)
        own = np.searchsorted(self._indices, candidates)
        return Scene(
            utterance,
            words,
            events=tuple(self._events[index] for index in own),
            names=self._names[self._name_ids[own]],
            matches=similarity[:, self._name_ids[own]],
            is_name=similarity.sum(axis=1) > 0,
        )
