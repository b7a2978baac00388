"""Task files: JSON Lines, or one JSON list."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spatial.data.tasks import Task
from spatial.errors import InputError, require

_LOG = logging.getLogger(__name__)


def read_tasks(path: str | os.PathLike[str]) -> list[Task]:
    """Reads a task file. A task without an id gets its number in the file, from 0."""
    tasks: list[Task] = []
    for record, origin in _records(_read_text(path), path):
        if isinstance(record, dict) and record.get("id") is None:
            record["id"] = len(tasks)
        tasks.append(Task.from_record(record, origin))
    require(bool(tasks), f"{path} holds no tasks. Write one JSON object per line.")
    return tasks


def format_tasks(tasks: Iterable[Task]) -> str:
    """Returns the text of a task file that holds `tasks`."""
    return "".join(json.dumps(task.to_record()) + "\n" for task in tasks)


def _read_text(path: str | os.PathLike[str]) -> str:
    try:
        contents = Path(path).read_bytes()
        return contents.decode(json.detect_encoding(contents))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a task file.") from None
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
    text = contents.decode("cp1252", "replace")
    is_western = contents.decode("utf-8", "ignore").isascii() and "\ufffd" not in text
    require(is_western, f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.")
    _LOG.warning(
        "%s is not UTF-8. Reading it as Windows-1252: if it is not, save it as UTF-8.", path
    )
    return text


def _records(text: str, path: str | os.PathLike[str]) -> Iterator[tuple[Any, str]]:
    lines = [line.lstrip("\ufeff") for line in re.split(r"\r\n?|\n", text)]
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    if not filled or filled[0][1].rstrip().endswith("}"):
        yield from ((_parse(line, path, n), f"{path}, line {n}") for n, line in filled)
        return
    document = _parse("\n".join(lines), path, first_line=1)
    for number, record in enumerate(document if isinstance(document, list) else [document]):
        yield record, f"{path}, record {number + 1}"


def _parse(text: str, path: str | os.PathLike[str], first_line: int) -> Any:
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
