"""Utterances together with the events of the same games."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence

from alignment.corpus.periods import infer_periods, restart_clocks
from alignment.corpus.records import UNTIMED, Event, Record, Utterance, clock
from alignment.errors import InputError, require


class Corpus:
    """Utterances and the events of the same games. It holds no labels.

    If one side names no game and the other names a single one, they are taken to be the same, and
    likewise for periods. An utterance's id must be unique, and an event's within its period.

    Attributes:
        timed: If not, the utterances have no times, and each may refer to any event of its game.
    """

    def __init__(self, utterances: Iterable[Utterance], events: Iterable[Event]) -> None:
        spoken, logged = tuple(utterances), tuple(events)
        require(bool(spoken), "There are no utterances. Give at least one.")
        require(bool(logged), "There are no events. Give at least one.")
        self.timed = spoken[0].end != UNTIMED
        records: list[Utterance | Event] = [*spoken, *logged]
        untimed = [record for record in records if record.end == UNTIMED]
        if untimed and len(untimed) < len(records):
            raise InputError(_explain_missing_time(untimed[0]))
        spoken, logged = infer_periods(spoken, logged), infer_periods(logged, spoken)
        for field in ("game", "period"):
            spoken, logged = _adopt(field, spoken, logged), _adopt(field, logged, spoken)
        if self.timed:
            spoken, logged = restart_clocks(spoken, logged), restart_clocks(logged, spoken)
        _require_unique(spoken, [str(u.id) for u in spoken], "in the file")
        _require_unique(logged, [(clock(e), str(e.id)) for e in logged], "within a period")
        self.utterances, self.events = spoken, logged


def _explain_missing_time(record: Utterance | Event) -> str:
    field, side, others = "start", "utterance", ""
    if isinstance(record, Event):
        field, side, others = "time", "event", f" It has: {', '.join(record.attributes)}."
    origin = record.origin or f"The {side} {record.id!r}"
    return (
        f'{origin}: "{field}" is missing, and other records have times.{others} Name its column, '
        f"as in --{side}-columns={field}=HEADER. To align with no clock, "
        "set --utterance-clock=direction=none."
    )


def _adopt(
    field: str, records: tuple[Record, ...], others: Sequence[Utterance | Event]
) -> tuple[Record, ...]:
    values = {getattr(other, field) for other in others}
    if len(values) > 1 or any(getattr(record, field) for record in records):
        return records
    change = {field: values.pop()}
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
