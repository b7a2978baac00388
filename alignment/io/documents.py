"""The records of a JSON or JSON Lines file."""

import json
from collections.abc import Iterator
from typing import Any

from alignment.errors import InputError, require
from alignment.io.columns import RECORDS, Columns
from alignment.io.sources import File, Row, located, numbered_lines

_PLACE, _DEEPEST = {"game", "period"}, 4
_REMEDY = "Write each record as one JSON object on one line."


def json_rows(text: str, path: File, columns: Columns | None = None) -> list[Row]:
    """Returns the lines' objects, or those of one list.

    With `columns`, the list may be at any depth. The game and the period of the objects around it
    then hold for every record.
    """
    lines = list(numbered_lines(text))
    if not lines or (len(lines) > 1 and lines[0][1].rstrip().endswith("}")):
        origins = [f"{path}, line {number}" for number, _ in lines]
        records = [_parse(line, path, number) for number, line in lines]
    else:
        document = _parse(text, path, first_line=1)
        with located(str(path)):
            records = _unwrap(document, columns)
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


def _unwrap(document: Any, columns: Columns | None) -> list[Any]:
    """Returns the list that was chosen, or is named for its records, or alone looks like them."""
    top = document if isinstance(document, list) else [document]
    if columns is None:
        return top
    lists: dict[str, list[Any]] = {}
    for name, records in _lists(document, "", {}, columns):
        lists.setdefault(name, []).extend(records)

    def having_fields(timed: bool) -> list[str]:
        keys = {
            n: {k for r in each[:50] if isinstance(r, dict) for k in r} for n, each in lists.items()
        }
        return [name for name, own in keys.items() if columns.is_header([*own], timed)]

    if chosen := columns.chosen.get(RECORDS):
        found = [name for name in lists if chosen in (name, name.rpartition(".")[2])]
        require(
            bool(found), f"it has no list {chosen!r}. It has: {', '.join(filter(None, lists))}."
        )
    elif "" in having_fields(timed=True):
        return top
    else:
        found = [name for name in lists if name.rpartition(".")[2] in columns.kind.lists]
        is_record = isinstance(document, dict) and columns.is_header([*document])
        if not found and (is_record or ("" in lists and not having_fields(timed=True))):
            return top
        found = found or having_fields(timed=True) or having_fields(timed=False) or [*lists]
    found = [name for name in found if not any(name.startswith(f"{other}.") for other in found)]
    require(
        len(found) < 2,
        f"the lists {', '.join(found)} could each hold the {columns.kind.lists[0]}. "
        f"Say which: {columns.kind.flag}={RECORDS}=NAME.",
    )
    return lists[found[0]] if found else top


def _lists(
    value: Any, name: str, shared: dict[str, Any], columns: Columns
) -> Iterator[tuple[str, list[Any]]]:
    """Yields each list of objects by its dotted name, with what the objects around it say."""
    if isinstance(value, list) and (not value or any(isinstance(each, dict) for each in value)):
        own = columns.known({key for each in value if isinstance(each, dict) for key in each})
        lent = {key: each for key, each in shared.items() if not columns.known([key]) & own - {key}}
        yield name, [lent | each if isinstance(each, dict) else each for each in value]
    for parent in value if isinstance(value, list) else [value]:
        inner = (
            {k: v for k, v in parent.items() if isinstance(v, list | dict)}
            if isinstance(parent, dict)
            else {}
        )
        if not inner or name.count(".") > _DEEPEST:
            continue
        # A document's own match id is seldom the other file's, so an alias counts only in a list.
        keys = [
            k
            for k in parent
            if k in _PLACE or (parent is not value and columns.known([k]) & _PLACE)
        ]
        around = shared | {key: parent[key] for key in keys if key not in inner}
        for key, each in inner.items():
            yield from _lists(each, f"{name}.{key}".lstrip("."), around, columns)
