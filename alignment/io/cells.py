"""Turns rows into plain records: fields under their own names, and times in seconds."""

import ast
import logging
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from alignment.corpus.attributes import normalize
from alignment.corpus.records import VAGUE
from alignment.errors import InputError, require
from alignment.io.clocks import (
    Minute,
    decimal_mark,
    is_clock,
    is_dated,
    parse_period,
    parse_time,
    split_period,
)
from alignment.io.columns import Columns, Kind
from alignment.io.gameclock import UNITS, GameClock, settle
from alignment.io.sources import File, Row, located

_LOG = logging.getLogger(__name__)
_MISSING = ("", "nan", "null", "n/a", "#n/a", "<na>")
_MISSING_AS_TYPED = ("NA", "NaT", "\\N")  # Na may be a name.
_TIME_LIKE = re.compile(r"time|clock|stamp|(^|_)(min|mins|minutes?|secs?|seconds?)(_|$)")
_ADDED = re.compile(r"inj|added|additional|stoppage|extra|plus")
_LONGEST_SPEECH, _LONGEST_WORD, _LONGEST_PERIOD = 600, 60, 12 * 3600  # Seconds.


class Sheet(NamedTuple):
    """A file's rows as the project's own JSON Lines would have them, and how they were read."""

    rows: list[Row]
    fields: dict[str, str]  # By header.
    clock: GameClock


def standardize(
    rows: Sequence[Row], path: File, columns: Columns, clock: GameClock, is_table: bool
) -> Sheet:
    """Names the fields, and puts the times in seconds from the start of the period."""
    rows, kind = [_lift(row, columns) for row in rows], columns.kind
    values: dict[str, list[Any]] = {header: [] for row in rows for header in row.fields}
    for header, value in (cell for row in rows for cell in row.fields.items()):
        values[header] += [] if _is_missing(value) else [value]
    with located(str(path)):
        fields = _choose_fields(values, columns, clock)
        sources = _time_sources(values, fields, kind, clock)
        times = [v for header, field in fields.items() if field in sources for v in values[header]]
        _require_no_hours(times)
        require(
            bool(clock.start) or not any(map(is_dated, times)),
            "its times are wall-clock times. Say when each period began, as in "
            f"{kind.clock_flag}=start=2031-09-07T19:00:00Z,start=2031-09-07T20:02:00Z.",
        )

    decimal, records = decimal_mark(times), []
    for record, origin in (_rename(row, fields) for row in rows):
        given = {key: record.pop(key) for key in sources if key in record}
        if is_table:
            record = {k: str(v) if k == "text" else _typed(k, v) for k, v in record.items()}
        if kind.time in given:
            period, given[kind.time] = split_period(given[kind.time])
            record |= {"period": period} if period and record.get("period") is None else {}
        if "period" in record:
            record["period"] = parse_period(record["period"])
        with located(origin):
            span = _span(given, kind.time, decimal, clock) if sources else {"_untimed": True}
        records.append(Row(record | span, origin))
    _note_unplaced(records)
    if not sources:
        return Sheet(records, fields, GameClock("none"))
    records, clock = settle(records, clock, kind, path, is_spelled=any(map(is_clock, times[:50])))
    if not (clock.unit or any(map(is_clock, times[:50]))):
        _require_seconds([record for record, _ in records], path, kind)
    return Sheet(records, fields, clock)


def _note_unplaced(rows: Sequence[Row]) -> None:
    """A spreadsheet's merged cells leave such rows, which then meet nothing in the other file."""
    for field in ("game", "period"):
        # A minute stamp implies its period.
        lacking = [at for row, at in rows if row.get(field) is None and f"_{field}" not in row]
        if lacking and any(row.get(field) is not None for row, _ in rows):
            _LOG.warning(
                "%s: it has no %s, though other rows do. Fill in all %d such rows, or they are "
                "left unaligned.",
                lacking[0],
                field,
                len(lacking),
            )


def _lift(row: Row, columns: Columns) -> Row:
    """Gives a chosen header such as `clock.displayValue` a column of its own."""
    fields = dict(row.fields)
    for header in columns.chosen.values():
        outer, _, inner = header.partition(".")
        if isinstance(row.fields.get(outer), dict) and inner:
            fields[header] = row.fields[outer].get(inner)
            fields[outer] = {k: v for k, v in fields[outer].items() if k != inner}
    return Row(fields, row.origin)


def _choose_fields(
    values: Mapping[str, Sequence[Any]], columns: Columns, clock: GameClock
) -> dict[str, str]:
    """Returns each header's field. A game clock wins over the time of day."""
    time, chosen = columns.kind.time, {normalize(field) for field in columns.chosen}
    rivals = [h for h in values if columns.field(normalize(h), fall_back=True) == time]
    if clock.direction == "none":
        times = [
            h for h in values if columns.known([h]) & {time, "end", "duration", "minute", "second"}
        ]
        own = {h: f"other_{n}" if (n := normalize(h)) in (time, "end") else n for h in times}
        return columns.rename(h for h in values if h not in times) | own
    dated = [header for header in rivals if any(map(is_dated, values[header][:1]))]
    clocks = [h for h in rivals if h not in dated and any(map(is_clock, values[h][:1]))]
    if dated and len(clocks) == 1 and not (clock.start or time in chosen):
        columns = Columns(columns.kind, {**columns.chosen, time: clocks[0]})
    return columns.rename(values)


def _time_sources(
    values: Mapping[str, Sequence[Any]], fields: dict[str, str], kind: Kind, clock: GameClock
) -> list[str]:
    """Returns the fields that give the times, of which there may be none. It finds `added` time."""
    names = set(fields.values())
    sources = [name for name in (kind.time, f"{kind.time}_ms") if name in names]
    if clock.direction == "none":
        return []
    if not (sources := sources or [name for name in ("minute", "second") if name in names]):
        suspects = [
            h
            for h, own in values.items()
            if fields[h] != "text"
            and (_TIME_LIKE.search(normalize(h)) or (own and all(map(is_clock, own))))
        ]
        require(
            not (suspects or clock != GameClock() or names & {"end", "end_ms"}),
            f'"{kind.time}" is missing: no time column is known. It has: {", ".join(values)}. '
            f"Say which, as in {kind.flag}={kind.time}={(suspects or ['HEADER'])[0]}, or that "
            f"there is none: {kind.clock_flag}=direction=none.",
        )
        return []
    first = next(values[header] for header, field in fields.items() if field == sources[0])
    by_minute = sources[0] == "minute" or any(str(each).endswith("'") for each in first[:50])
    form = r"\+?\s*\d{1,2}(\.0)?'?|\+?\d+:\d\d" if by_minute else r"\+?\d+:\d\d"
    added = [
        h
        for h, own in values.items()
        if _ADDED.search(fields[h]) and own and all(re.fullmatch(form, str(v).strip()) for v in own)
    ]
    if "added" not in names:
        require(
            len(added) < 2,
            f"{' or '.join(added)} could be added time. Say which: {kind.flag}=added=HEADER.",
        )
        fields |= dict.fromkeys(added, "added")
    has_added = any(fields[header] == "added" for header in added) or (
        by_minute and "added" in names
    )
    return [
        *sources,
        *["added"] * has_added,
        "end",
        "end_ms",
        *(("duration", "duration_ms") if kind.needed else ()),
    ]


def _rename(row: Row, fields: Mapping[str, str]) -> Row:
    names = [fields[header] for header in row.fields]
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise InputError(f"{row.origin}: two of its fields are both {repeated!r}. Rename one.")
    return Row(dict(zip(names, row.fields.values(), strict=True)), row.origin)


def _time(key: str, value: Any, decimal: str | None, clock: GameClock) -> float | Minute:
    try:
        time = parse_time(str(value).lstrip("+ ") if key == "added" else value, decimal)
    except InputError as error:
        raise InputError(f'"{key}" is {value!r}. {error}') from None
    if isinstance(time, Minute) or is_clock(value):
        return time
    if key in ("minute", "added"):
        return Minute(int(time)) if time.is_integer() else 60 * time
    unit = "ms" if key.endswith("_ms") else "s" if key == "second" else clock.unit or "s"
    return time / 1000 if unit == "ms" else time * UNITS[unit]


def _span(
    given: Mapping[str, Any], start: str, decimal: str | None, clock: GameClock
) -> dict[str, Any]:
    read: dict[str, Any] = {
        key.removesuffix("_ms"): _time(key, value, decimal, clock)
        for key, value in given.items()
        if not _is_missing(value)
    }
    minute, second = read.get("minute"), read.get("second")
    if isinstance(minute, Minute) and isinstance(second, float):
        second += 60 * sum(minute) * (second < 60)  # A larger one counts the minutes already.
    if (first := read.get(start, minute if second is None else second)) is None:
        return {}
    added = 60.0 * sum(added) if isinstance(added := read.get("added", 0.0), Minute) else added
    if isinstance(first, Minute):
        first = first._replace(added=first.added or int(added // 60))
        last = read["end"] if isinstance(read.get("end"), Minute) else first
        return {start: first.span[0], "end": last.span[1], "_period": first.period}
    first += added
    end = read.get("end", first + read["duration"] if type(read.get("duration")) is float else None)
    end = None if end == 0 < first and clock.direction != "down" else end  # Some logs' "no end".
    return {start: first, "end": end.span[1] if isinstance(end, Minute) else end}


def _is_missing(value: Any) -> bool:
    text = value.strip() if isinstance(value, str) else None
    return value is None or (
        text is not None and (text.casefold() in _MISSING or text in _MISSING_AS_TYPED)
    )


def _typed(field: str, cell: Any) -> Any:
    """Returns what a table's cell stands for, as JSON would have it."""
    if not isinstance(cell, str):
        return cell
    if _is_missing(text := cell.strip()):
        return None
    if found := re.fullmatch(r"(-?[1-9][0-9]{0,30}|0)(?:[.,]0{1,2})?", text):
        return int(found[1])
    if field in ("id", "game", "period"):
        return text
    if text.startswith(("[", "{")):
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError, RecursionError):
            return text
    return {"true": True, "false": False}.get(text.casefold(), re.split(r"[;|]", text))


def _require_no_hours(times: Sequence[Any]) -> None:
    clocks = [time.strip() for time in times if isinstance(time, str) and time.count(":") == 2]
    whole = [re.fullmatch(r"(\d+):\d\d:00(?:\.0+)?", clock) for clock in clocks]
    if len(clocks) > 2 and all(whole) and any(int(each[1]) > 3 for each in whole if each):
        raise InputError(
            f"times such as {clocks[-1]} all end in :00, so a spreadsheet may have taken "
            "minutes and seconds for hours and minutes. Write them as 12:34, or in seconds."
        )


def _require_seconds(records: Sequence[Mapping[str, Any]], path: File, kind: Kind) -> None:
    """Speech has a known pace. Of other times, it can only be said that they are suspect."""
    times = [each[kind.time] for each in records if each.get(kind.time) is not None]
    spoken = [
        (each["end"] - each["start"], len(str(each.get("text")).split()) or 1)
        for each in records
        if kind.needed and each.get("end") is not None and each["end"] - each["start"] != VAGUE
    ]
    usual = statistics.median([span for span, _ in spoken] or [0])
    is_slow = statistics.median([span / words for span, words in spoken] or [0]) > _LONGEST_WORD
    remedy = f"If the times are in milliseconds, set {kind.clock_flag}=unit=ms, or else unit=s."
    require(
        not (usual > _LONGEST_SPEECH or (is_slow and len(spoken) > 2)),
        f"{path}: an utterance typically lasts {usual:g} seconds. {remedy}",
    )
    if times and max(times) - min(times) > _LONGEST_PERIOD:
        _LOG.warning("%s spans %.0f hours. %s", path, (max(times) - min(times)) / 3600, remedy)
