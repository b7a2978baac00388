"""From a file to its text, and errors that say where in it they arose."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from alignment.errors import InputError

File = str | os.PathLike[str]

_LOG = logging.getLogger(__name__)
_ENCODINGS = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be
    cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp932 gb18030 cp949""".split()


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
    except RecursionError:
        raise InputError(f"{origin}: it is nested too deeply. Write flat records.") from None


def note_skipped(origins: Sequence[str]) -> None:
    """Says which rows are left out because they have no time."""
    if origins:
        places = "; ".join([origins[0], *(each.rpartition(", ")[2] for each in origins[1:10])])
        _LOG.warning("%s: skipping the rows that have no time, %d in all.", places, len(origins))


def _detect(data: bytes) -> str:
    """UTF-8 with a stray byte is still UTF-8. Of a code page, chardet sees only the phrases."""
    if b"\0" not in data:
        letters = re.findall(r"[^\0-~]", data.decode(errors="replace"))
        if 3 * letters.count("\ufffd") <= 2 * len(letters):
            return "utf-8"
        data = b" ".join(run for run in re.findall(rb"[ @-\xff]+", data) if not run.isascii())
    guess = chardet.detect(data, compat_names=False, include_encodings=_ENCODINGS)
    return (guess["encoding"] or "utf-8") if guess["confidence"] > 0.05 else "cp1252"
