"""Turns rows into plain records: fields under their own names, and times in seconds."""

import ast
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from alignment.errors import InputError
from alignment.io.clocks import Minute, decimal_mark, parse_time
from alignment.io.columns import Columns
from alignment.io.sources import File, Row, located

_MISSING = ("", "nan", "null", "n/a", "#n/a")
_LONGEST_SPEECH = 600  # Seconds. If most utterances last longer, their times are in another unit.


def standardize(rows: Sequence[Row], path: File, columns: Columns, is_table: bool) -> list[Row]:
    """Returns the rows as the project's own JSON Lines would have them."""
    with located(str(path)):
        fields = columns.rename(dict.fromkeys(header for row in rows for header in row.fields))
    renamed = [_rename(row, fields) for row in rows]
    start, names = columns.kind.time, set(fields.values())
    sources = [name for name in (start, f"{start}_ms") if name in names] or ["minute", "second"]
    sources += ["end", "end_ms", *(("duration", "duration_ms") if columns.kind.needed else ())]
    times = [value for row in renamed for key, value in row.fields.items() if key in sources]
    _require_no_hours(times, path)

    decimal, records = decimal_mark(times), []
    for record, origin in renamed:
        given = {key: record.pop(key) for key in sources if key in record}
        if is_table:
            record = {k: str(v) if k == "text" else _typed(k, v) for k, v in record.items()}
        with located(origin):
            records.append(Row(record | _span(given, start, decimal), origin))
    if columns.kind.needed:
        _require_seconds(records, path, columns)
    return records


def _rename(row: Row, fields: Mapping[str, str]) -> Row:
    names = [fields[header] for header in row.fields]
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise InputError(f"{row.origin}: two of its fields are both {repeated!r}. Rename one.")
    return Row(dict(zip(names, row.fields.values(), strict=True)), row.origin)


def _span(given: Mapping[str, Any], start: str, decimal: str | None) -> dict[str, Any]:
    read: dict[str, Any] = {}
    for key, value in given.items():
        if value is None or (isinstance(value, str) and value.strip().casefold() in _MISSING):
            continue
        try:
            time = parse_time(value, decimal)
        except InputError as error:
            raise InputError(f'"{key}" is {value!r}. {error}') from None
        is_count = isinstance(time, float) and ":" not in str(value)
        if key == "minute" and isinstance(time, float) and is_count:
            time = Minute(int(time)) if time.is_integer() else 60 * time
        elif key.endswith("_ms") and isinstance(time, float) and is_count:
            time /= 1000
        read[key.removesuffix("_ms")] = time

    minute, second = read.get("minute"), read.get("second")
    if isinstance(minute, Minute) and isinstance(second, float):
        second += 60 * sum(minute) * (second < 60)  # A larger one counts the minutes already.
    if (first := read.get(start, minute if second is None else second)) is None:
        return {}
    if isinstance(first, Minute):
        last = read["end"] if isinstance(read.get("end"), Minute) else first
        return {start: first.span[0], "end": last.span[1], "_period": first.period}
    end = read.get("end", first + read["duration"] if type(read.get("duration")) is float else None)
    return {start: first, "end": end.span[1] if isinstance(end, Minute) else end}


def _typed(field: str, cell: Any) -> Any:
    """Returns what a table's cell stands for, as JSON would have it."""
    if not isinstance(cell, str):
        return cell
    if (text := cell.strip()).casefold() in _MISSING:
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


def _require_no_hours(times: Sequence[Any], path: File) -> None:
    clocks = [time.strip() for time in times if isinstance(time, str) and time.count(":") == 2]
    whole = [re.fullmatch(r"(\d+):\d\d:00(?:\.0+)?", clock) for clock in clocks]
    if len(clocks) > 2 and all(whole) and any(int(each[1]) > 3 for each in whole if each):
        raise InputError(
            f"{path}: times such as {clocks[-1]} all end in :00, so a spreadsheet may have taken "
            "minutes and seconds for hours and minutes. Write them as 12:34, or in seconds."
        )


def _require_seconds(records: Sequence[Row], path: File, columns: Columns) -> None:
    spans = [each["end"] - each["start"] for each, _ in records if each.get("end") is not None]
    if spans and (usual := statistics.median(spans)) > _LONGEST_SPEECH:
        raise InputError(
            f"{path}: an utterance typically lasts {usual:g} seconds. If the times are in "
            f"milliseconds, say so: {columns.kind.flag}=start_ms=start,end_ms=end."
        )
