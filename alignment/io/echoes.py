"""Reads the Whisper transcripts of SoccerNet-Echoes, one half of a match to a file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from alignment.corpus.records import Utterance
from alignment.errors import InputError
from alignment.io.records import parse_utterance, to_record
from alignment.io.sources import File, Row, located, read_bytes
from alignment.io.speech import sentences

_ENDS = (".", "?", "!")  # Labels name sentences by their numbers, so this cannot change.


def read_echoes(path: File, game: str = "", period: str = "") -> list[Utterance]:
    """Returns a transcript's segments, joined into sentences. Ids are `GAME-PERIOD-NNNN`.

    A segment that is empty or repeats the one before is skipped.
    """
    said: list[Utterance] = []
    for row, origin in sentences(_segments(path), lambda last, _: last["text"].endswith(_ENDS)):
        name = "-".join(filter(None, (game, period, f"{len(said):04d}")))
        start, end = round(row["start"], 2), round(max(row["start"], row["end"]), 2)
        said.append(Utterance(name, row["text"], start, end, game, period, origin))
    return said


def is_echoes(path: File) -> bool:
    """Returns whether `path` holds such a transcript."""
    return _load(path) is not None


def period_in_name(path: File) -> str:
    """Returns the half of a file such as `1_asr.json` or `3754147_1.json`, or nothing."""
    half = re.fullmatch(r"(\d)_asr|.*_(\d)", Path(path).stem)
    return half[1] or half[2] if half else ""


def _load(path: File) -> dict[str, object] | None:
    contents = read_bytes(path)
    try:
        segments = json.loads(contents)["segments"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return segments if isinstance(segments, dict) else None


def _segments(path: File) -> Iterator[Row]:
    if (segments := _load(path)) is None:
        raise InputError(
            f'{path}: not a transcript. It must be like {{"segments": {{"0": [0.0, 3.9, "..."]}}}}.'
        )
    previous = ""
    for key, fields in segments.items():
        with located(origin := f"{path}, segment {key}"):
            if not (isinstance(fields, list) and len(fields) == 3):
                raise InputError("it must be [start, end, text].")
            said = parse_utterance(dict(zip(("start", "end", "text"), fields, strict=True)), 0, "")
        if (text := " ".join(said.text.split())) and text != previous:
            yield Row(to_record(said) | {"text": text}, origin)
            previous = text
