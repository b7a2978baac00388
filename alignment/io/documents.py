"""The records of a JSON or JSON Lines file."""

import json
from collections.abc import Iterator
from typing import Any

from alignment.errors import InputError, require
from alignment.io.columns import RECORDS, Columns
from alignment.io.nesting import by_header, field_names, flatten, is_ranked, without_repeats
from alignment.io.sources import File, Row, located, numbered_lines

_PLACE, _DEEPEST = {"game", "period"}, 6
_WORDS = ("words", "items")  # What speech services call their lists of words.
_REMEDY = "Write each record as one JSON object on one line."


def json_rows(text: str, path: File, columns: Columns | None = None) -> list[Row]:
    """Returns the lines' objects, or those of one list.

    With `columns`, they are flat, and the list may be at any depth. The game and the period of the
    objects around it then hold for every record.
    """
    lines = list(numbered_lines(text))
    if not lines or (len(lines) > 1 and lines[0][1].rstrip().endswith("}")):
        document = top = [_parse(line, path, number) for number, line in lines]
    else:
        document = _parse(text, path, first_line=1)
        top, lines = (document, []) if isinstance(document, list) else ([document], lines)
    with located(str(path)):
        records = _unwrap(document, top, columns) if columns else top
    rows = []
    for at, record in enumerate(records):
        place = f"line {lines[at][0]}" if lines and records is top else f"record {at + 1}"
        with located(origin := f"{path}, {place}"):
            require(isinstance(record, dict), f"not a JSON object. {_REMEDY}")
            rows.append(Row(flatten(record, columns.kind) if columns else record, origin))
    return rows


def _parse(text: str, path: File, first_line: int) -> Any:
    with located(f"{path}, line {first_line}" if "\n" not in text.strip() else str(path)):
        try:
            return json.loads(text, object_pairs_hook=without_repeats)
        except json.JSONDecodeError as error:
            line, cause = first_line + error.lineno - 1, f"column {error.colno} ({error.msg})"
        except ValueError as error:  # A repeated key, or a number of thousands of digits.
            raise InputError(error) from None
    raise InputError(f"{path}, line {line}: not valid JSON at {cause}. {_REMEDY}")


def _unwrap(document: Any, top: list[Any], columns: Columns) -> list[Any]:
    """Returns the list that was chosen, or is named for its records, or alone looks like them."""

    def fits(records: list[Any], timed: bool = True) -> bool:
        values = by_header(flatten(r, columns.kind) for r in records[:50] if isinstance(r, dict))
        return columns.is_header([*field_names(values, columns).values()], timed)

    chosen = columns.chosen.get(RECORDS)
    if not chosen and document is top and fits(top):
        return top
    lists: dict[str, list[Any]] = {}
    for name, records in _lists(document, "", {}, columns):
        lists.setdefault(name, []).extend(records)

    def called(*wanted: str) -> list[str]:
        return [name for name in lists if {name, name.rpartition(".")[2]} & {*wanted}]

    timed = [name for name, records in lists.items() if fits(records)]
    if chosen:
        names = ", ".join(filter(None, lists))
        require(bool(found := called(chosen)), f"it has no list {chosen!r}. It has: {names}.")
    elif found := called(*columns.kind.lists):  # Their times may be only on the words inside.
        inside = [name for name in timed if name.startswith(f"{found[0]}.")]
        found = [name for name in found if name in timed] or inside or found
    elif fits(top) or (document is top and not timed):
        return top
    else:
        found = timed or [name for name, each in lists.items() if fits(each, False)] or [*lists]
    found = [name for name in found if not any(name.startswith(f"{other}.") for other in found)]
    found = [name for name in called(*_WORDS) if name in found and columns.kind.needed] or found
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
        if not isinstance(parent, dict) or name.count(".") > _DEEPEST:
            continue
        inner = {k: v for k, v in parent.items() if isinstance(v, list | dict)}
        # A document's own match id is seldom the other file's, so an alias counts only in a list.
        around = shared | {
            key: each
            for key, each in (parent.items() if inner else ())
            if (key in _PLACE or (parent is not value and columns.known([key]) & _PLACE))
            and (key not in inner or (isinstance(each, dict) and key == "period"))
        }
        for key, each in inner.items():
            found = _as_speech(key, parent, columns) if isinstance(each, list) else each
            yield from _lists(found, f"{name}.{key}".lstrip("."), around, columns)


def _as_speech(key: str, parent: dict[str, Any], columns: Columns) -> list[Any]:
    """Returns a list. If it is a segment's words, they are as the segment's own text has them."""
    words: list[Any] = parent[key][:1] if is_ranked(key, columns.kind) else parent[key]
    if not columns.kind.needed:
        return words
    if all(isinstance(w, list) and len(w) == 3 and isinstance(w[0], str) for w in words):
        words = [dict(zip(("text", "start", "end"), each, strict=True)) for each in words]

    def is_text(key: str) -> bool:
        return "text" in columns.known([key])

    texts = [v.split() for k, v in parent.items() if isinstance(v, str) and is_text(k)]
    if [*map(len, texts)] != [len(words)] or not all(isinstance(each, dict) for each in words):
        return words
    return [
        word | {k: text for k, v in word.items() if is_text(k) and _bare(v) == _bare(text)}
        for word, text in zip(words, texts[0], strict=True)
    ]


def _bare(word: Any) -> str:
    return "".join(filter(str.isalnum, str(word).casefold()))
