"""Reads and writes the project's JSON Lines."""

import contextlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from alignment.corpus import Alignment, Corpus, Event, Utterance, clock
from alignment.data.records import parse_alignment, parse_event, parse_utterance, to_record
from alignment.errors import InputError, require

Item = TypeVar("Item")
File = str | os.PathLike[str]

_LOG = logging.getLogger(__name__)


def read_utterances(path: File) -> list[Utterance]:
    """Reads utterances. One without an id gets its number in the file, from 0."""
    return _read(path, parse_utterance)


def read_events(path: File) -> list[Event]:
    """Reads events. One without an id gets its number in the file, from 0."""
    return _read(path, parse_event)


def read_alignments(path: File, corpus: Corpus) -> list[Alignment]:
    """Reads the labels of `corpus`, or what `align` wrote for it.

    Lines about other utterances are skipped, and events that the log lacks are kept, as misses.
    Each gets a notice.
    """
    utterances, seen = {str(u.id): u for u in corpus.utterances}, set()

    def parse(record: dict[str, Any], number: int, origin: str) -> Alignment:
        alignment = parse_alignment(record, number, origin)
        name = str(alignment.id)
        require(name not in seen, f"the id {alignment.id!r} was used before. Give it one line.")
        seen.add(name)
        if name in utterances:
            end, size = (
                max((f.end for f in alignment.fragments), default=0),
                len(utterances[name].text),
            )
            require(
                end <= size,
                f"a fragment ends at {end}, and the text has {size} characters. "
                "Count characters of the text as given, from 0.",
            )
        return alignment

    alignments = _read(path, parse)
    kept = [alignment for alignment in alignments if str(alignment.id) in utterances]
    require(bool(kept), f"{path}: none of its ids is an utterance's. Use the utterances' ids.")
    if skipped := len(alignments) - len(kept):
        _LOG.warning("%s: skipping %d lines about utterances that are not here.", path, skipped)
    logged = {(clock(event), str(event.id)) for event in corpus.events}
    named = {(clock(utterances[str(a.id)]), str(event)) for a in kept for event in a.events}
    if absent := named - logged:
        require(absent != named, f"{path}: none of its events is in the log. Use the events' ids.")
        _LOG.warning(
            "%s: %d of its events are not in the log. They count as misses.", path, len(absent)
        )
    return kept


def format_records(items: Iterable[Utterance | Event | Alignment]) -> str:
    """Returns the JSON Lines that hold `items`."""
    return "".join(json.dumps(to_record(item)) + "\n" for item in items)


def read_bytes(path: File) -> bytes:
    """Returns a file's contents, or raises `InputError`."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def numbered_lines(path: File) -> Iterator[tuple[int, str]]:
    """Yields the lines of a UTF-8 file that are not blank, each with its number from 1."""
    for number, line in enumerate(read_bytes(path).splitlines(), start=1):
        try:
            text = line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path}, line {number}: not UTF-8. Save the file as UTF-8.") from None
        if text.strip():
            yield number, text


@contextlib.contextmanager
def located(origin: str) -> Iterator[None]:
    """Puts the file and the line before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _read(path: File, parse: Callable[[dict[str, Any], int, str], Item]) -> list[Item]:
    remedy = "Write each record as one JSON object on one line."
    items: list[Item] = []
    for number, line in numbered_lines(path):
        with located(origin := f"{path}, line {number}"):
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"not valid JSON at column {error.colno} ({error.msg}). {remedy}"
                ) from None
            require(isinstance(record, dict), f"not a JSON object. {remedy}")
            items.append(parse(record, len(items), origin))
    require(bool(items), f"{path} is empty. {remedy}")
    return items
