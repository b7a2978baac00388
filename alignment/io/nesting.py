"""Flattens nested records, and finds the members of their objects that are fields."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from alignment.corpus.attributes import normalize
from alignment.errors import InputError
from alignment.io.clocks import is_clock
from alignment.io.columns import PLACES, UTTERANCES, Columns, Kind

_RANKED = ("alternatives", "nbest")  # A speech service's guesses, of which the first is the best.

_TIMES, _PLACES = {"start", "time", "minute", "second"}, {*PLACES}
_OTHERS = {"end", "duration", "text", "period"}


class Member(str):
    """The dotted header of a value inside an object, such as `period.value`."""


def flatten(record: Mapping[str, Any], kind: Kind) -> dict[str, Any]:
    """Returns `record` with the members of its objects in their place. Lists stay as they are."""
    return without_repeats([pair for item in record.items() for pair in _leaves(*item, kind)])


def without_repeats(
    pairs: list[tuple[str, Any]], complaint: str = '"{}" comes twice in one record. Keep one.'
) -> dict[str, Any]:
    """Returns the pairs as a record, or raises `complaint` with a key that repeats."""
    if len(record := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(complaint.format(max(keys, key=keys.count)))
    return record


def by_header(records: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Returns the columns of flat records."""
    values = collections.defaultdict(list)
    for header, value in (cell for record in records for cell in record.items()):
        values[header].append(value)
    return dict(values)


def field_names(values: Mapping[str, Sequence[Any]], columns: Columns) -> dict[str, str]:
    """Returns the name of each header that may be a field, or "" if it only repeats one.

    An object gives what the record itself lacks. Either it holds the time or the text, as in
    `timing.start`, or it is a field, as `period` is in `period.value`.
    """
    chosen = {*map(normalize, columns.chosen.values())}
    names = {h: normalize(h) for h in values if h in chosen or not isinstance(h, Member)}
    objects = collections.defaultdict[str, dict[str, str]](dict)
    for header in (each for each in values if each not in names):
        objects[header.rpartition(".")[0]][header.rpartition(".")[2]] = header
    for header in [h for h in names if names[h] in objects and not any(values[h])]:
        names[header] = ""  # It is null where the object is missing.
    clocks = {h for h, own in values.items() if h not in names and any(map(is_clock, own[:50]))}
    for outer, members in sorted(objects.items(), key=lambda o: clocks.isdisjoint(o[1].values())):
        have = columns.known(names.values())
        have |= _TIMES if have & _TIMES else set()
        own = columns.known([outer]) & (_TIMES | _PLACES | _OTHERS) - have
        inner = {h: k for k, h in members.items() if columns.known([k]) & (_TIMES | _OTHERS) - have}
        wanted = _TIMES - {"second"} if own else {*_TIMES, *columns.kind.needed}
        if own <= _TIMES and columns.known(inner.values()) & wanted:
            names |= inner
        elif own:
            keys = ["value", "number", "seconds", *["name"] * ("period" in own), "id", "text"]
            telling = [h for h in members.values() if h in clocks and not own & _PLACES]
            telling += [members[k] for k in (*keys, *(own & _PLACES and members)) if k in members]
            names |= dict.fromkeys(members.values(), "") | {telling[0]: outer} if telling else {}
    return names


def is_ranked(key: str, kind: Kind) -> bool:
    """Returns whether a list of this name holds guesses at one thing that was said."""
    return kind is UTTERANCES and key.casefold() in _RANKED


def _leaves(key: str, value: Any, kind: Kind) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict) and is_ranked(key, kind):
        value = value[0]
    if not isinstance(value, dict):
        yield key, value
        return
    if value.keys() <= {"seconds", "nanos"} and type(value.get("nanos")) is int:  # A protobuf's.
        value = {"seconds": f"{value.get('seconds', 0)}.{value['nanos']:09d}"}
    for name, inner in value.items():
        yield from _leaves(Member(f"{normalize(key)}.{normalize(name)}"), inner, kind)
