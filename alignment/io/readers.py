"""Reads utterances and events in whatever format they come, and writes JSON Lines."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from alignment.corpus.records import Alignment, Event, Utterance, by_clock
from alignment.errors import require
from alignment.io import cells
from alignment.io.columns import EVENTS, UTTERANCES, Columns
from alignment.io.echoes import is_echoes, period_in_name, read_echoes
from alignment.io.formats import read_rows
from alignment.io.gameclock import GameClock
from alignment.io.records import parse_event, parse_utterance, to_record
from alignment.io.sources import File, Row, located

Item = TypeVar("Item")


def read_utterances(
    path: File,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str = "",
    clock: GameClock | None = None,
) -> list[Utterance]:
    """Reads JSON, JSON Lines, a table, live text, subtitles or a transcript, in the file's order.

    Args:
        path: Its contents show its format. A record without an id gets its number, from 0.
        columns: The header of each field that has an unusual one, such as `{"text": "Said"}`.
        encoding: Such as `cp1250`. By default it is detected.
        clock: How its times count. By default that is inferred.
    """
    if Path(path).suffix.lower() == ".json" and is_echoes(path):
        return read_echoes(path, period=period_in_name(path))
    return parse_rows(
        read_sheet(path, Columns(UTTERANCES, columns or {}), encoding, clock).rows,
        path,
        parse_utterance,
    )


def read_events(
    path: File,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str = "",
    clock: GameClock | None = None,
) -> list[Event]:
    """Reads JSON, JSON Lines or a table. The arguments are those of `read_utterances`.

    Events at the same time keep the file's order. If that is not by time, their ids order them.
    """
    events = parse_rows(
        read_sheet(path, Columns(EVENTS, columns or {}), encoding, clock).rows, path, parse_event
    )
    periods = ([events[index].time for index in each] for each in by_clock(events).values())
    if all(times == sorted(times) for times in periods):
        return events
    return sorted(
        events, key=lambda e: (e.game, e.period, e.time, re.sub(r"\d+", _widened, str(e.id)))
    )


def format_records(items: Iterable[Utterance | Event | Alignment]) -> str:
    """Returns the JSON Lines that hold `items`."""
    return "".join(json.dumps(to_record(item)) + "\n" for item in items)


def read_sheet(path: File, columns: Columns, encoding: str, clock: GameClock | None) -> cells.Sheet:
    """Returns a file's plain records, with how its columns and its clock were read."""
    rows, is_table = read_rows(path, columns, encoding)
    return cells.standardize(rows, path, columns, clock or GameClock(), is_table)


def parse_rows(
    rows: Sequence[Row], path: File, parse: Callable[[dict[str, Any], int, str], Item]
) -> list[Item]:
    """Returns `parse(fields, number, origin)` of each row. An error names its line."""
    require(bool(rows), f"{path} is empty: it holds no records. Check the path.")
    items = []
    for number, (fields, origin) in enumerate(rows):
        with located(origin):
            items.append(parse(fields, number, origin))
    return items


def _widened(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)
