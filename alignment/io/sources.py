"""From a file to its text, and errors that say where in it they arose."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from alignment.errors import InputError

File = str | os.PathLike[str]

_LOG = logging.getLogger(__name__)
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}")  # No Western word has such a run.


class Row(NamedTuple):
    """A record as its file has it, and how a message points at it."""

    fields: dict[str, Any]
    origin: str


def read_bytes(path: File) -> bytes:
    """Returns a file's contents, or raises `InputError`."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def decode(contents: bytes, path: File, encoding: str = "") -> str:
    """Returns Unicode text, or else Windows-1252 with a notice. Every line ends in a line feed."""
    try:
        text = contents.decode(encoding or json.detect_encoding(contents))
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251.") from None
    except UnicodeDecodeError as error:
        text, line = contents.decode("cp1252", "replace"), contents.count(b"\n", 0, error.start) + 1
        is_mixed = not contents.decode("utf-8", "ignore").isascii()
        if encoding or is_mixed or {"\0", "\ufffd"} & set(text) or _OTHER_SCRIPT.search(contents):
            raise InputError(
                f"{path}, line {line}: not {encoding or 'UTF-8'} text. "
                "Save the file as UTF-8, or name its encoding, as in --encoding=cp1251."
            ) from None
        _LOG.warning("%s is not UTF-8. Reading it as Windows-1252: see --encoding.", path)
    return re.sub(r"\r+\n|\r", "\n", re.sub("(?m)^\ufeff+", "", text))


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields the lines that are not blank, each with its number from 1."""
    return ((n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip())


@contextlib.contextmanager
def located(origin: str) -> Iterator[None]:
    """Puts the file and the line before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
