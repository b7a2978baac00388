"""The records of a JSON or JSON Lines file."""

import json
from collections.abc import Sequence
from typing import Any

from alignment.errors import InputError, require
from alignment.io.sources import File, Row, located, numbered_lines

_REMEDY = "Write each record as one JSON object on one line."


def json_rows(text: str, path: File, lists: Sequence[str] = ()) -> list[Row]:
    """Returns the lines' objects, or those of one list.

    The list may be inside an object: as its only value, or under one of the names in `lists`, as
    Whisper's `segments` are. That object's game and period then hold for every record.
    """
    lines = list(numbered_lines(text))
    if not lines or (len(lines) > 1 and lines[0][1].rstrip().endswith("}")):
        origins = [f"{path}, line {number}" for number, _ in lines]
        records = [_parse(line, path, number) for number, line in lines]
    else:
        document = _parse(text, path, first_line=1)
        records = _unwrap(document, lists)
        origins = [f"{path}, record {number + 1}" for number in range(len(records))]
        if records == [document]:
            origins = [f"{path}, line {lines[0][0]}"]
    for record, origin in zip(records, origins, strict=True):
        require(isinstance(record, dict), f"{origin}: not a JSON object. {_REMEDY}")
    return [*map(Row, records, origins)]


def _parse(text: str, path: File, first_line: int) -> Any:
    try:
        with located(f"{path}, line {first_line}" if "\n" not in text.strip() else str(path)):
            return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON at column "
            f"{error.colno} ({error.msg}). {_REMEDY}"
        ) from None
    except RecursionError:
        raise InputError(f"{path}, line {first_line}: nested too deeply. {_REMEDY}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f'"{max(keys, key=keys.count)}" comes twice in one record. Keep one.')
    return record


def _unwrap(document: Any, lists: Sequence[str]) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    shared = {key: document[key] for key in ("game", "period") if key in document}
    for key in [*document] if len(document) == 1 and lists else lists:
        if isinstance(records := document.get(key), list):
            return [shared | each if isinstance(each, dict) else each for each in records]
    return [document]
