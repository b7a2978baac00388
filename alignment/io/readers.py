"""Reads utterances and events in whatever format they come, and writes JSON Lines."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from alignment.corpus.records import Alignment, Event, Utterance, by_clock
from alignment.errors import InputError, require
from alignment.io import cells, documents, subtitles, tables
from alignment.io.columns import EVENTS, UTTERANCES, Columns
from alignment.io.echoes import is_echoes, period_in_name, read_echoes
from alignment.io.gameclock import GameClock
from alignment.io.records import parse_event, parse_utterance, to_record
from alignment.io.sources import File, Row, decode, located, read_bytes

Item = TypeVar("Item")

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx and .xls begin.
_PARQUET = b"PAR1"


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
    if Path(path).suffix == ".json" and is_echoes(path):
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
    contents, suffix, is_table = read_bytes(path), Path(path).suffix.lower(), True
    if contents.startswith(_WORKBOOKS):
        rows = tables.excel_rows(contents, path, columns)
    elif contents.startswith(_PARQUET):
        rows, is_table = tables.parquet_rows(contents, path), False
    elif not (text := decode(contents, path, encoding)).strip():
        rows = []
    elif re.match(r"\s*<(\?xml|[\w:]+[\s>])", text):
        raise InputError(
            f"{path}: the file is XML, which is read only as a provider's feed of events. "
            "Name the provider, as in --feed=opta, or save it as a table."
        )
    elif suffix in (".json", ".jsonl") or re.match(r"\s*(\{|\[\s*[{\]])", text):
        rows, is_table = documents.json_rows(text, path, columns), False
    elif columns.kind is UTTERANCES and (
        suffix in (".srt", ".vtt") or subtitles.is_subtitles(text)
    ):
        rows, is_table = subtitles.subtitle_rows(text, path), False
    else:
        rows = tables.delimited_rows(text, path, columns)
    _require_some(rows, path)
    return cells.standardize(rows, path, columns, clock or GameClock(), is_table)


def _require_some(rows: Sequence[Row], path: File) -> None:
    require(bool(rows), f"{path} is empty: it holds no records. Check the path.")


def parse_rows(
    rows: Sequence[Row], path: File, parse: Callable[[dict[str, Any], int, str], Item]
) -> list[Item]:
    """Returns `parse(fields, number, origin)` of each row. An error names its line."""
    _require_some(rows, path)
    items = []
    for number, (fields, origin) in enumerate(rows):
        with located(origin):
            items.append(parse(fields, number, origin))
    return items


def _widened(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)
