"""Utterances, events, and the fragments that tie them. Nothing here is about one sport."""

import collections
import dataclasses
import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from alignment.corpus.periods import KICK_OFFS, head_start
from alignment.errors import require

Id = str | int
Clock = tuple[str, str]  # A game and a period: the times within one can be compared.

VAGUE = 120.0
"""A span of this many seconds, as a minute stamp has, says only that the moment is within it."""

_LOG = logging.getLogger(__name__)


def _note() -> str:
    """Declares a field that says how a record was read, and is no part of its value."""
    return dataclasses.field(default="", compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Utterance:
    """Something said from `start` to `end`, in seconds within the period."""

    id: Id
    text: str
    start: float
    end: float
    game: str = ""
    period: str = ""
    origin: str = _note()  # For messages.
    stamped_period: str = _note()  # As 81' implies.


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
    stamped_period: str = _note()  # As 81' implies.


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
    likewise for periods. A side that is on the match's clock is put on the other's, which starts
    anew each period. An utterance's id must be unique, and an event's within its period.
    """

    def __init__(self, utterances: Iterable[Utterance], events: Iterable[Event]) -> None:
        said, logged = tuple(utterances), tuple(events)
        require(bool(said), "There are no utterances. Give at least one.")
        require(bool(logged), "There are no events. Give at least one.")
        said, logged = _infer_periods(said, logged), _infer_periods(logged, said)
        for field in ("game", "period"):
            said, logged = _adopt(field, said, logged), _adopt(field, logged, said)
        said, logged = _restart_clocks(said, logged), _restart_clocks(logged, said)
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


def _infer_periods(
    records: tuple[Record, ...], others: Sequence[Utterance | Event]
) -> tuple[Record, ...]:
    lacks_periods = all(each.stamped_period and not each.period for each in records)
    if lacks_periods and {other.period for other in others} <= KICK_OFFS.keys():
        return tuple(dataclasses.replace(each, period=each.stamped_period) for each in records)
    return records


def _restart_clocks(
    records: tuple[Record, ...], others: Sequence[Utterance | Event]
) -> tuple[Record, ...]:
    moved, theirs = list(records), by_clock(others)
    first, name = (
        ("start", "utterances") if isinstance(records[0], Utterance) else ("time", "events")
    )
    for key, members in by_clock(records).items():
        times = [records[i].end for i in members], [others[i].end for i in theirs.get(key, [])]
        is_stamped = bool(records[members[0]].stamped_period)
        if key in theirs and (seconds := head_start(key[1], *times, is_stamped)):
            _LOG.warning(
                "Taking period %s of the %s to begin at %d:00.", key[1], name, seconds // 60
            )
            for i in members:
                span = {field: getattr(records[i], field) - seconds for field in (first, "end")}
                moved[i] = dataclasses.replace(records[i], **span)
    return tuple(moved)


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
