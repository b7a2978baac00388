"""Utterances, events and alignments as plain records, checked as they are read."""

import math
from collections.abc import Mapping
from typing import Any

from alignment.corpus.attributes import as_attributes, as_text
from alignment.corpus.records import UNTIMED, Alignment, Event, Fragment, Id, Utterance
from alignment.errors import InputError, require
from alignment.io.clocks import KICK_OFFS

_EVENT_KEYS = ("game", "period", "id", "time", "end", "_period", "_untimed")


def parse_utterance(record: Mapping[str, Any], number: int, origin: str) -> Utterance:
    """Returns the utterance that `record` stands for. Its id defaults to `number`."""
    text = _needed(record, "text")
    require(isinstance(text, str), f'"text" is {text!r}. It must be text.')
    start, end = _span(record, "start")
    return Utterance(_id(record, number), text, start, end, *_place(record, origin))


def parse_event(record: Mapping[str, Any], number: int, origin: str) -> Event:
    """Returns the event that `record` stands for. Its other fields are attributes."""
    attributes = as_attributes((k, v) for k, v in record.items() if k not in _EVENT_KEYS)
    start, end = _span(record, "time")
    return Event(_id(record, number), start, end, attributes, *_place(record, origin))


def parse_alignment(record: Mapping[str, Any], number: int, _origin: str) -> Alignment:
    """Returns the alignment that `record` stands for."""
    fragments = _needed(record, "fragments")
    require(isinstance(fragments, list), f'"fragments" is {fragments!r}. It must be a list.')
    return Alignment(_id(record, number), tuple(map(_fragment, fragments)))


def to_record(item: Utterance | Event | Alignment) -> dict[str, Any]:
    """Returns the record that parses to `item`."""
    if isinstance(item, Alignment):
        fragments = [
            {k: v for k, v in f._asdict().items() if v is not None} for f in item.fragments
        ]
        return {"id": item.id, "fragments": fragments}
    place = {key: value for key in ("game", "period") if (value := getattr(item, key))}
    if isinstance(item, Utterance):
        span = {} if item.end == UNTIMED else {"start": item.start, "end": item.end}
        return {**place, "id": item.id, **span, "text": item.text}
    span = {"time": item.time} | ({"end": item.end} if item.end > item.time else {})
    span = {} if item.end == UNTIMED else span
    attributes = {name: v[0] if len(v) == 1 else v for name, v in item.attributes.items()}
    return {**place, "id": item.id, **span, **attributes}


def _needed(record: Mapping[str, Any], key: str) -> Any:
    require(record.get(key) is not None, f'"{key}" is missing. It has: {", ".join(record)}.')
    return record[key]


def _id(record: Mapping[str, Any], number: int) -> Id:
    value = number if record.get("id") is None else record["id"]
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    require(type(value) in (str, int), f'"id" is {value!r}. It must be text or a whole number.')
    return value


def _place(record: Mapping[str, Any], origin: str) -> tuple[str, str, str, str, dict[str, float]]:
    """Returns the game, the period, and the notes on how they were read."""
    game, period = as_text(record.get("game")), as_text(record.get("period"))
    return game, period, origin, record.get("_period", ""), KICK_OFFS


def _span(record: Mapping[str, Any], key: str) -> tuple[float, float]:
    if record.get("_untimed"):
        return 0.0, UNTIMED
    start = _seconds(record, key)
    end = start if record.get("end") is None else _seconds(record, "end")
    require(start <= end, f'"end" is {end:g}, before "{key}" at {start:g}. Correct one of them.')
    return start, end


def _seconds(record: Mapping[str, Any], key: str) -> float:
    value = _needed(record, key)
    try:
        if not isinstance(value, bool) and math.isfinite(seconds := float(value)):
            return seconds
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f'"{key}" is {value!r}. It must be a number of seconds.')


def _fragment(record: Any) -> Fragment:
    keys = ("start", "end", "events")
    start, end, events = map(record.get, keys) if isinstance(record, dict) else (None,) * 3
    if not (
        type(start) is int
        and type(end) is int
        and 0 <= start <= end
        and isinstance(events, list)
        and all(type(event) in (str, int) for event in events)
    ):
        raise InputError(
            f'the fragment {record!r} must be like {{"start": 0, "end": 12, "events": ["e1"]}}.'
        )
    confidence = record.get("confidence")
    require(
        confidence is None or (type(confidence) in (int, float) and 0 <= confidence <= 1),
        f'"confidence" is {confidence!r}. It must be a number from 0 to 1.',
    )
    return Fragment(start, end, tuple(events), confidence)
