"""Which columns give a file's times, what each row's are, and whether they are believable."""

import itertools
import logging
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from alignment.corpus.attributes import normalize
from alignment.corpus.records import VAGUE
from alignment.errors import InputError, require
from alignment.io.clocks import Minute, is_clock, is_dated, parse_time, unix_unit
from alignment.io.columns import PLACES, Kind
from alignment.io.gameclock import GameClock, in_seconds
from alignment.io.sources import File
from alignment.preprocess.text import count_words

_LOG = logging.getLogger(__name__)
_STAMPED = re.compile(r"\W*\d+(:\d\d|['\u2019])")
_TIME_LIKE = re.compile(r"time|clock|stamp|(^|_)(min|mins|minutes?|secs?|seconds?)(_|$)")
_ADDED = re.compile(r"inj|added|additional|stoppage|extra|plus")
_LONGEST_SPEECH, _LONGEST_WORD, _LONGEST_PERIOD = 600, 60, 12 * 3600  # Seconds.


def time_sources(
    values: Mapping[str, Sequence[Any]],
    fields: dict[str, str],
    kind: Kind,
    clock: GameClock,
    path: File,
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
            not (suspects or names & {"end", "end_ms"}) and str(clock) in ("", "unit=s"),
            f'"{kind.time}" is missing: no time column is known. It has: {", ".join(values)}. '
            f"Say which, as in {kind.flag}={kind.time}={(suspects or ['HEADER'])[0]}, or that "
            f"there is none: {kind.clock_flag}=direction=none.",
        )
        for header in (h for h in values if fields[h] not in PLACES and _looks_timed(values[h])):
            remedy = f"If the times are in {header}, give them a column called {kind.time}."
            _LOG.warning("%s: reading it with no clock. %s", path, remedy)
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


def unit_of(starts: Sequence[Any], times: Sequence[Any], clock: GameClock, kind: Kind) -> str:
    """Returns the unit of a file's `starts`. All its `times` must count from a known moment."""
    unix = "" if clock.unit == "s" else unix_unit(filter(_has_digit, starts))
    require(
        bool(clock.start) or not (unix or any(map(is_dated, times))),
        "its times are wall-clock times. Say when each period began, as in "
        f"{kind.clock_flag}=start=2031-09-07T19:00:00Z,start=2031-09-07T20:02:00Z.",
    )
    return unix or clock.unit


def require_no_hours(times: Sequence[Any]) -> None:
    """Raises `InputError` on clocks to which a spreadsheet seems to have added seconds."""
    clocks = [time.strip() for time in times if isinstance(time, str) and time.count(":") == 2]
    whole = [re.fullmatch(r"(\d{1,9}):\d\d:00(?:\.0+)?", each) for each in clocks]
    if len(clocks) > 2 and all(whole) and any(int(each[1]) > 3 for each in whole if each):
        raise InputError(
            f"times such as {clocks[-1]} all end in :00, so a spreadsheet may have taken "
            "minutes and seconds for hours and minutes. Write them as 12:34, or in seconds."
        )


def read_span(
    given: Mapping[str, Any], start: str, decimal: str | None, clock: GameClock
) -> dict[str, Any]:
    """Returns a row's first time and its `end` in seconds, or nothing if it has no time."""
    if isinstance(pair := given.get(start), list) and len(pair) == 2:
        given = {**given, start: pair[0], "end": pair[1]}
    if not any(_has_digit(given.get(key)) for key in (start, f"{start}_ms", "minute", "second")):
        return {}  # Such as "HT", or an empty cell.
    read: dict[str, Any] = {
        key.removesuffix("_ms"): _time(key, value, decimal, clock)
        for key, value in given.items()
        if value is not None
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


def require_seconds(rows: Sequence[Mapping[str, Any]], path: File, kind: Kind, unit: str) -> None:
    """Speech has a known pace. Of other times, it can only be said that they are suspect."""
    times = [each[kind.time] for each in rows] or [0]
    spoken = [
        (each["end"] - each["start"], count_words(str(each.get("text"))) or 1)
        for each in rows
        if kind.needed and each["end"] is not None and each["end"] - each["start"] != VAGUE
    ]
    usual = statistics.median([span for span, _ in spoken] or [0])
    pace = statistics.median([span / words for span, words in spoken] or [0])
    remedy = f"If the times are in milliseconds, set {kind.clock_flag}=unit=ms, or else unit=s."
    remedy = "Write the times in seconds." if unit or pace > 1000 * _LONGEST_WORD else remedy
    require(
        not (usual > _LONGEST_SPEECH or (pace > _LONGEST_WORD and len(spoken) > 2)),
        f"{path}: an utterance typically lasts {usual:g} seconds. {remedy}",
    )
    if not unit and max(times) - min(times) > _LONGEST_PERIOD:
        _LOG.warning("%s spans %.0f hours. %s", path, (max(times) - min(times)) / 3600, remedy)


def _time(key: str, value: Any, decimal: str | None, clock: GameClock) -> float | Minute:
    try:
        time = parse_time(str(value).lstrip("+ ") if key == "added" else value, decimal)
    except InputError as error:
        raise InputError(f'"{key}" is {value!r}. {error}') from None
    if isinstance(time, Minute) or is_clock(value):
        return time
    if key in ("minute", "added"):
        return Minute(int(time)) if time.is_integer() else 60 * time
    return in_seconds(time, "ms" if key.endswith("_ms") else "s" if key == "second" else clock.unit)


def _looks_timed(cells: Sequence[Any]) -> bool:
    """Returns whether a column holds clocks in its text, or numbers that rise and do not count."""
    texts = [str(cell).replace(",", ".") for cell in cells]
    if not all(re.fullmatch(r"-?\d+(\.\d+)?s?", text) for text in texts):
        return 2 * sum(bool(_STAMPED.match(text)) for text in texts) > len(texts)
    steps = {b - a for a, b in itertools.pairwise(float(text.rstrip("s")) for text in texts)}
    return bool(steps - {0, 1}) and min(steps) >= 0


def _has_digit(value: Any) -> bool:
    return any(map(str.isdigit, str(value)))
