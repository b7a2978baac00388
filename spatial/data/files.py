"""Task files: JSON Lines, or one JSON list."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import chardet

from spatial.data.tasks import Task
from spatial.errors import InputError, require

Record = TypeVar("Record")

_LOG = logging.getLogger(__name__)
_ENCODINGS = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be
    cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp932 gb18030 cp949""".split()


def read_tasks(path: str | os.PathLike[str], encoding: str = "") -> list[Task]:
    """Reads a task file, detecting its `encoding` by default. A missing id is a count from 0."""
    return read_records(path, Task.from_record, encoding)


def read_records(
    path: str | os.PathLike[str], check: Callable[[Any, str], Record], encoding: str = ""
) -> list[Record]:
    """Returns what `check` makes of each record of a file, and of where that stands."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a task file.") from None
    return parse_records(data, str(path), check, encoding)


def parse_records(
    data: bytes, path: str, check: Callable[[Any, str], Record], encoding: str = ""
) -> list[Record]:
    """Does `read_records` for a file's contents. Messages call the file `path`."""
    checked: list[Record] = []
    for record, origin in _records(_decode(data, path, encoding), path):
        if isinstance(record, dict) and record.get("id") is None:
            record["id"] = len(checked)
        checked.append(check(record, origin))
    require(bool(checked), f"{path} holds no tasks. Write one JSON object per line.")
    return checked


def format_tasks(tasks: Iterable[Task]) -> str:
    """Returns the text of a task file that holds `tasks`."""
    return "".join(json.dumps(task.to_record()) + "\n" for task in tasks)


def _decode(data: bytes, path: str, encoding: str) -> str:
    found = encoding or _detect(data)
    try:
        text = data.decode(found)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not {found.upper()}. Retype that line or, if the whole file "
            "is in another encoding, give --encoding."
        ) from None
    if not (encoding or found.startswith("utf")) and (word := re.search(r"\w*[^\0-~]\w*", text)):
        _LOG.warning("Reading %s as %s. If %r is wrong, give --encoding.", path, found, word[0])
    return text


def _records(text: str, path: str) -> Iterator[tuple[Any, str]]:
    lines = [line.lstrip("\ufeff") for line in re.split(r"\r\n?|\n", text)]
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    if not filled or filled[0][1].rstrip().endswith("}"):
        yield from ((_parse(line, path, n), f"{path}, line {n}") for n, line in filled)
        return
    document = _parse("\n".join(lines), path, first_line=1)
    for number, record in enumerate(document if isinstance(document, list) else [document]):
        yield record, f"{path}, record {number + 1}"


def _parse(text: str, path: str, first_line: int) -> Any:
    def fold_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key.strip().casefold() for key, _ in pairs]
        if len(set(keys)) < len(keys):
            twice = max(keys, key=keys.count)
            raise InputError(f'{path}, line {first_line}: "{twice}" comes twice. Keep one.')
        return {key: value for key, (_, value) in zip(keys, pairs, strict=True)}

    def whole_if_so(number: str) -> float:
        return int(value) if (value := float(number)).is_integer() else value

    try:
        return json.loads(text, object_pairs_hook=fold_keys, parse_float=whole_if_so)
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, f"at column {error.colno} ({error.msg})"
    except RecursionError:
        line, cause = first_line, "(it is nested too deeply)"
    raise InputError(
        f"{path}, line {line}: not valid JSON {cause}. Write each task as one object on one line."
    )


def _detect(data: bytes) -> str:
    """UTF-8 with a stray byte is still UTF-8. Of a code page, chardet sees only the phrases."""
    if b"\0" not in data:
        letters = re.findall(r"[^\0-~]", data.decode(errors="replace"))
        if 3 * letters.count("\ufffd") <= 2 * len(letters):
            return "utf-8"
        data = b" ".join(run for run in re.findall(rb"[ @-\xff]+", data) if not run.isascii())
    guess = chardet.detect(data, compat_names=False, include_encodings=_ENCODINGS)
    return (guess["encoding"] or "utf-8") if guess["confidence"] > 0.05 else "cp1252"
