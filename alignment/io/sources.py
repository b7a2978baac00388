"""From a file to its text, and errors that say where in it they arose."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from alignment.errors import InputError

File = str | os.PathLike[str]

_LOG = logging.getLogger(__name__)
_ENCODINGS = {  # With their prior weights. In a short file, chardet alone often rules out cp1252.
    **dict.fromkeys("utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252".split(), 1.0),
    **dict.fromkeys("utf-32-le utf-32-be cp1250 cp1254".split(), 0.85),
    **dict.fromkeys("cp1251 cp1253 cp1255 cp1256 cp932 gb18030 cp949".split(), 0.35),
}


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


def decode(data: bytes, path: File, encoding: str = "") -> str:
    """Returns the text, in `encoding` or else the one detected. Every line ends in a line feed."""
    guesses = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        compat_names=False,
        include_encodings=_ENCODINGS,
    )
    best = max(guesses, key=lambda g: g["confidence"] * _ENCODINGS.get(g["encoding"] or "", 1))
    found = encoding or best["encoding"] or "utf-8"
    try:
        text = data.decode(found)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Name one such as cp1251.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not {found.upper()}. Give --encoding.") from None
    if not (encoding or found.startswith("utf")) and (word := re.search(r"\w*[^\0-~]\w*", text)):
        _LOG.warning("Reading %s as %s. If %r is wrong, give --encoding.", path, found, word[0])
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
