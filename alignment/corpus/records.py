"""Utterances, events, and the fragments that tie them. Nothing here is about one sport."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from alignment.corpus.attributes import as_attributes, as_text, normalize

Id = str | int
Clock = tuple[str, str]  # A game and a period: the times within one can be compared.

VAGUE = 120.0
"""A span of this many seconds, as a minute stamp has, says only that the moment is within it."""


UNTIMED = math.inf
"""The `end` of a record that has no time. It begins at 0, and so overlaps all of its game."""

_MISSING: Any = None  # A time that is left out. No record keeps it.


def _note(default: Any = "") -> Any:
    """Declares a field that says how a record was read, and is no part of its value."""
    return dataclasses.field(default=default, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Utterance:
    """Something said from `start` to `end`, in seconds within the period.

    Without a `start` it has no time, and without an `end` it lasts a moment.
    """

    id: Id
    text: str
    start: float = _MISSING
    end: float = _MISSING
    game: str = ""
    period: str = ""
    origin: str = _note()  # For messages.
    stamped_period: str = _note()  # The period that its time implies, if it names none.
    period_starts: Mapping[str, float] | None = _note(None)  # If its clock may run on across them.

    def __post_init__(self) -> None:
        _settle(self, "start")


@dataclasses.dataclass(frozen=True)
class Event:
    """Something logged from `time` to `end`, which may be left out as an utterance's times may.

    The `attributes` may be given as in a file: text, numbers, lists and dictionaries. They are
    kept as a tuple of texts for each name.
    """

    id: Id
    time: float = _MISSING
    end: float = _MISSING
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    game: str = ""
    period: str = ""
    origin: str = _note()  # For messages.
    stamped_period: str = _note()  # The period that its time implies, if it names none.
    period_starts: Mapping[str, float] | None = _note(None)  # If its clock may run on across them.

    def __post_init__(self) -> None:
        _settle(self, "time")
        if not all(map(_is_texts, self.attributes.values())):
            named = ((normalize(name), value) for name, value in self.attributes.items())
            object.__setattr__(self, "attributes", as_attributes(named))


def _settle(record: Utterance | Event, first: str) -> None:
    """Fills in the times that were left out, and makes the game and the period text."""
    start, end = getattr(record, first), record.end
    if end is None:
        object.__setattr__(record, "end", UNTIMED if start is None else start)
    if start is None:
        object.__setattr__(record, first, 0.0)
    for name in ("game", "period"):
        if not isinstance(value := getattr(record, name), str):
            object.__setattr__(record, name, as_text(value))


def _is_texts(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, str) for item in value)


class Fragment(NamedTuple):
    """The characters `text[start:end]` of an utterance, and the events that they refer to.

    `confidence` is from 0 to 1, if the method gives one.
    """

    start: int
    end: int
    events: tuple[Id, ...]
    confidence: float | None = None


class Alignment(NamedTuple):
    """An utterance's id and its fragments, which may overlap. It has none if nothing is meant."""

    id: Id
    fragments: tuple[Fragment, ...] = ()

    @property
    def events(self) -> tuple[Id, ...]:
        """The utterance-level alignment: the events that take part in a fragment."""
        return tuple(dict.fromkeys(e for fragment in self.fragments for e in fragment.events))


Record = TypeVar("Record", Utterance, Event)


def attribute_names(events: Iterable[Event]) -> list[str]:
    """Returns those that any of `events` has, sorted."""
    return sorted({name for event in events for name in event.attributes})


def clock(record: Utterance | Event) -> Clock:
    """Returns the game and the period of `record`."""
    return record.game, record.period


def by_clock(records: Sequence[Utterance | Event]) -> dict[Clock, list[int]]:
    """Returns the indices of the records of each game and period."""
    groups = collections.defaultdict(list)
    for index, record in enumerate(records):
        groups[clock(record)].append(index)
    return dict(groups)
