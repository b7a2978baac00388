"""Reads the Whisper transcripts of SoccerNet-Echoes, one half of a match to a file."""

import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path

from alignment.corpus.records import Utterance
from alignment.errors import InputError
from alignment.io.records import parse_utterance
from alignment.io.sources import File, located, read_bytes

_LONGEST_PAUSE, _MOST_WORDS = 2.0, 40


def read_echoes(path: File, game: str = "", period: str = "") -> list[Utterance]:
    """Returns a transcript's segments, joined into sentences. Ids are `GAME-PERIOD-NNNN`.

    A segment that is empty or repeats the one before is skipped. One is appended to an unfinished
    sentence if the pause is at most 2 s and the result has at most 40 words.
    """
    sentences: list[Utterance] = []
    for segment in _segments(path):
        if sentences and _continues(last := sentences[-1], segment):
            text = f"{last.text} {segment.text}"
            sentences[-1] = dataclasses.replace(last, text=text, end=segment.end)
        else:
            sentences.append(segment)
    return [
        Utterance(
            "-".join(filter(None, (game, period, f"{index:04d}"))),
            sentence.text,
            round(sentence.start, 2),
            round(max(sentence.start, sentence.end), 2),
            game,
            period,
            sentence.origin,
        )
        for index, sentence in enumerate(sentences)
    ]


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


def _segments(path: File) -> Iterator[Utterance]:
    if (segments := _load(path)) is None:
        raise InputError(
            f'{path}: not a transcript. It must be like {{"segments": {{"0": [0.0, 3.9, "..."]}}}}.'
        )
    previous = ""
    for key, fields in segments.items():
        with located(origin := f"{path}, segment {key}"):
            if not (isinstance(fields, list) and len(fields) == 3):
                raise InputError("it must be [start, end, text].")
            segment = parse_utterance(
                dict(zip(("start", "end", "text"), fields, strict=True)), 0, origin
            )
        if (text := " ".join(segment.text.split())) and text != previous:
            yield dataclasses.replace(segment, text=text)
            previous = text


def _continues(sentence: Utterance, segment: Utterance) -> bool:
    return (
        not sentence.text.endswith((".", "?", "!"))
        and segment.start - sentence.end <= _LONGEST_PAUSE
        and len(sentence.text.split()) + len(segment.text.split()) <= _MOST_WORDS
    )
