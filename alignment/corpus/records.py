"""Utterances, events, and the fragments that tie them. Nothing here is about one sport."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

Id = str | int
Clock = tuple[str, str]  # A game and a period: the times within one can be compared.

VAGUE = 120.0
"""A span of this many seconds, as a minute stamp has, says only that the moment is within it."""


UNTIMED = math.inf
"""The `end` of a record that has no time. It begins at 0, and so overlaps all of its game."""


def _note(default: Any = "") -> Any:
    """Declares a field that says how a record was read, and is no part of its value."""
    return dataclasses.field(default=default, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Utterance:
    """Something said from `start` to `end`, in seconds within the period, or at no time."""

    id: Id
    text: str
    start: float = 0.0
    end: float = UNTIMED
    game: str = ""
    period: str = ""
    origin: str = _note()  # For messages.
    stamped_period: str = _note()  # The period that its time implies, if it names none.
    period_starts: Mapping[str, float] | None = _note(None)  # If its clock may run on across them.


@dataclasses.dataclass(frozen=True)
class Event:
    """Something logged from `time` to `end`. Each attribute has one value or several."""

    id: Id
    time: float
    end: float
    attributes: Mapping[str, tuple[str, ...]]
    game: str = ""
    period: str = ""
    origin: str = _note()  # For messages.
    stamped_period: str = _note()  # The period that its time implies, if it names none.
    period_starts: Mapping[str, float] | None = _note(None)  # If its clock may run on across them.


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


def clock(record: Utterance | Event) -> Clock:
    """Returns the game and the period of `record`."""
    return record.game, record.period


def by_clock(records: Sequence[Utterance | Event]) -> dict[Clock, list[int]]:
    """Returns the indices of the records of each game and period."""
    groups = collections.defaultdict(list)
    for index, record in enumerate(records):
        groups[clock(record)].append(index)
    return dict(groups)
