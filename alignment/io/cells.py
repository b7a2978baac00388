"""Turns rows into plain records: fields under their own names, and times in seconds."""

import ast
import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from alignment.corpus.attributes import normalize
from alignment.errors import InputError
from alignment.io.clocks import (
    decimal_mark,
    is_clock,
    is_dated,
    parse_period,
    split_period,
    unix_unit,
)
from alignment.io.columns import PLACES, Columns, Kind
from alignment.io.gameclock import GameClock, settle
from alignment.io.nesting import by_header, field_names, without_repeats
from alignment.io.sources import File, Row, located, note_skipped
from alignment.io.speech import are_words, join_words
from alignment.io.timing import read_span, require_no_hours, require_seconds, time_sources, unit_of

_LOG = logging.getLogger(__name__)
_MISSING = ("", "nan", "null", "n/a", "#n/a", "<na>")
_MISSING_AS_TYPED = ("NA", "NaT", "\\N")  # Na may be a name.
_ERRORS = ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!")


class Sheet(NamedTuple):
    """A file's rows as the project's own JSON Lines would have them, and how they were read."""

    rows: list[Row]
    fields: dict[str, str]  # By header.
    clock: GameClock


def standardize(
    rows: Sequence[Row], path: File, columns: Columns, clock: GameClock, is_table: bool
) -> Sheet:
    """Names the fields, and puts the times in seconds from the start of the period."""
    if not rows:
        return Sheet([], {}, clock)
    kind, cells = columns.kind, by_header(row for row, _ in rows)
    values = {header: [v for v in own if not _is_missing(v)] for header, own in cells.items()}
    with located(str(path)):
        fields = _choose_fields(values, columns, clock)
        sources = time_sources(values, fields, kind, clock, path)
        times = [v for header, field in fields.items() if field in sources for v in values[header]]
        starts = [v for h, field in fields.items() if field in sources[:1] for v in values[h]]
        require_no_hours(times)
        clock = dataclasses.replace(clock, unit=unit_of(starts, times, clock, kind))

    decimal, records = decimal_mark(times), []
    for row, origin in rows:
        with located(origin):
            record = _rename(row, fields, kind)
            given = {k: v for k in sources if not _is_missing(v := record.pop(k, None))}
            if is_table:
                record = {k: str(v) if k == "text" else _typed(k, v) for k, v in record.items()}
            if kind.time in given:
                period, given[kind.time] = split_period(given[kind.time])
                record |= {"period": period} if period and record.get("period") is None else {}
            if "period" in record:
                record["period"] = parse_period(record["period"])
            span = read_span(given, kind.time, decimal, clock) if sources else {"_untimed": True}
        records.append(Row(record | span, origin))
    if not sources:
        _note_unplaced(records)
        return Sheet(records, fields, GameClock("none"))
    is_spelled = any(map(is_clock, times[:50]))
    records, clock = settle(records, clock, kind, path, is_spelled)
    if clock.unit in ("", "ms") and not is_spelled:
        require_seconds([row for row, _ in records if kind.time in row], path, kind, clock.unit)
    if kind.needed and are_words(records):
        _LOG.info("%s: joining its words into sentences.", path)
        records = join_words(records)
    return Sheet(_on_the_clock(records, columns), fields, clock)


def _on_the_clock(rows: Sequence[Row], columns: Columns) -> list[Row]:
    """Returns the rows that have a time. Their numbers still count the others."""
    time = columns.kind.time
    kept = [
        Row(row | {"id": number} if row.get("id") is None else row, origin)
        for number, (row, origin) in enumerate(rows)
        if time in row
    ]
    untimed = [each for each in rows if time not in each.fields]
    usual = {header for row, _ in kept for header in row}
    if not kept or any(time in columns.known(row.keys() - usual) for row, _ in untimed):
        return list(rows)  # Their times are under another name, and parsing will say so.
    note_skipped([origin for _, origin in untimed])
    _note_unplaced(kept)
    return kept


def _note_unplaced(rows: Sequence[Row]) -> None:
    for field in ("game", "period"):  # A minute stamp implies its period.
        lacking = [at for row, at in rows if row.get(field) is None and f"_{field}" not in row]
        if lacking and any(row.get(field) is not None for row, _ in rows):
            remedy = f"Fill in all {len(lacking)} such rows, or they are left unaligned."
            _LOG.warning("%s: it has no %s, though other rows do. %s", lacking[0], field, remedy)


def _choose_fields(
    values: Mapping[str, Sequence[Any]], columns: Columns, clock: GameClock
) -> dict[str, str]:
    """Returns each header's field, or "" for none. A game clock wins over the time of day."""
    time, names = columns.kind.time, field_names(values, columns)
    rivals = [header for header, name in names.items() if columns.known([name]) == {time}]
    dated = [h for h in rivals if any(map(is_dated, values[h][:1])) or unix_unit(values[h][:1])]
    clocks = [h for h in rivals if h not in dated and any(map(is_clock, values[h][:1]))]
    if dated and len(clocks) == 1 and not (clock.start or time in map(normalize, columns.chosen)):
        columns = Columns(columns.kind, {**columns.chosen, time: names[clocks[0]]})
    kept = {header: names.get(header, header) for header in values}
    for header, name in list(names.items()):
        is_time = columns.known([name]) & {time, "end", "duration", "minute", "second"}
        if not name or (is_time and clock.direction == "none"):
            kept[header] = f"other_{name}" if names.pop(header) in (time, "end") else name
    return kept | columns.rename(names)


def _rename(row: Mapping[str, Any], fields: Mapping[str, str], kind: Kind) -> dict[str, Any]:
    pairs = [(fields[header], value) for header, value in row.items() if fields[header]]
    record = without_repeats(pairs, "two of its fields are both {!r}. Rename one.")
    for name, value in pairs:
        if name in PLACES and isinstance(value, list):
            raise InputError(f'"{name}" is {value!r}. It must be one value.')
        if value in _ERRORS and (name in kind.aliases or not kind.needed):
            raise InputError(f'"{name}" is the spreadsheet error {value}. Mend or clear that cell.')
    return record


def _typed(field: str, cell: Any) -> Any:
    """Returns what a table's cell stands for, as JSON would have it."""
    if not isinstance(cell, str):
        return cell
    if _is_missing(text := cell.strip()):
        return None
    if found := re.fullmatch(r"(-?[1-9][0-9]{0,30}|0)(?:[.,]0{1,2})?", text):
        return int(found[1])
    if field in PLACES:
        return text
    if text.startswith(("[", "{")):
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError, RecursionError):
            return text
    return {"true": True, "false": False}.get(text.casefold(), re.split(r"[;|]", text))


def _is_missing(value: Any) -> bool:
    text = value.strip() if isinstance(value, str) else None
    return value is None or (
        text is not None and (text.casefold() in _MISSING or text in _MISSING_AS_TYPED)
    )
