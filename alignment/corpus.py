"""Utterances, events, and the fragments that tie them. Nothing here is about one sport."""

import collections
import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from alignment.errors import require

Id = str | int
Clock = tuple[str, str]  # A game and a period: the times within one can be compared.


@dataclasses.dataclass(frozen=True)
class Utterance:
    """Something said from `start` to `end`, in seconds within the period."""

    id: Id
    text: str
    start: float
    end: float
    game: str = ""
    period: str = ""
    origin: str = dataclasses.field(default="", compare=False, repr=False)  # For messages.


@dataclasses.dataclass(frozen=True)
class Event:
    """Something logged from `time` to `end`. Each attribute has one value or several."""

    id: Id
    time: float
    end: float
    attributes: Mapping[str, tuple[str, ...]]
    game: str = ""
    period: str = ""
    origin: str = dataclasses.field(default="", compare=False, repr=False)  # For messages.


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


class Corpus:
    """Utterances and the events of the same games. It holds no labels.

    If one side names no game and the other names a single one, they are taken to be the same, and
    likewise for periods. An utterance's id must be unique, and an event's within its period.
    """

    def __init__(self, utterances: Iterable[Utterance], events: Iterable[Event]) -> None:
        said, logged = tuple(utterances), tuple(events)
        require(bool(said), "There are no utterances. Give at least one.")
        require(bool(logged), "There are no events. Give at least one.")
        for field in ("game", "period"):
            said, logged = _adopt(field, said, logged), _adopt(field, logged, said)
        _require_unique(said, [str(u.id) for u in said], "in the file")
        _require_unique(logged, [(clock(e), str(e.id)) for e in logged], "within a period")
        self.utterances, self.events = said, logged


def clock(record: Utterance | Event) -> Clock:
    """Returns the game and the period of `record`."""
    return record.game, record.period


def by_clock(records: Sequence[Utterance | Event]) -> dict[Clock, list[int]]:
    """Returns the indices of the records of each game and period."""
    groups = collections.defaultdict(list)
    for index, record in enumerate(records):
        groups[clock(record)].append(index)
    return dict(groups)


def _adopt(
    field: str, records: tuple[Record, ...], others: Sequence[Utterance | Event]
) -> tuple[Record, ...]:
    theirs = {getattr(other, field) for other in others}
    if len(theirs) > 1 or any(getattr(record, field) for record in records):
        return records
    change = {field: theirs.pop()}
    return tuple(dataclasses.replace(record, **change) for record in records)


def _require_unique(records: Sequence[Record], keys: Sequence[Hashable], scope: str) -> None:
    seen = set()
    for record, key in zip(records, keys, strict=True):
        require(
            key not in seen,
            f"{record.origin or 'The corpus'}: the id {record.id!r} was used before. "
            f"Make each id unique {scope}, or leave ids out.",
        )
        seen.add(key)
