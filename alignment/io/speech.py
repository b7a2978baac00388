"""The one rule by which timed pieces of speech become sentences."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import regex

from alignment.io.sources import Row
from alignment.preprocess.text import UNSPACED, count_words

_LONGEST_PAUSE, _MOST_WORDS = 2.0, 40
_SLOWEST, _FEW = 1.0, 6  # Seconds from word to word, and the fewest words that show such a pace.
_END = regex.compile(r"[\p{Sentence_Terminal}\u2026][\p{Pe}\p{Pf}\"' ]*$")
_NO_SPACE = regex.compile(rf" (?=[\p{{Term}}\p{{Pe}}%])|(?<={UNSPACED}\p{{M}}*) (?={UNSPACED})")


def are_words(rows: Sequence[Row]) -> bool:
    """Returns whether the records are single words, which follow each other as in speech."""
    timed = [row for row, _ in rows if "start" in row and str(row.get("text") or "").strip()]
    single = sum(len(str(row["text"]).split()) == 1 for row in timed)
    steps = [abs(b["start"] - a["start"]) for a, b in itertools.pairwise(timed)]
    return (
        single >= 0.9 * len(timed) > 1
        and (len(timed) >= _FEW or all(row.get("end") for row in timed))
        and 0 < statistics.median(steps) < _SLOWEST
        and statistics.median(count_words(str(row["text"])) for row in timed) < _FEW
    )


def join_words(rows: Sequence[Row]) -> list[Row]:
    """Returns the sentences that the words make. They are numbered afresh."""
    return [
        Row(row | {"id": None, "text": _NO_SPACE.sub("", " ".join(row["text"].split()))}, origin)
        for row, origin in sentences(list(_timed_words(rows)), _is_over)
    ]


def sentences(pieces: Iterable[Row], is_over: Callable[[Any, Any], bool]) -> list[Row]:
    """Joins pieces until `is_over(sentence, piece)`, a long pause, or the most words."""
    joined: list[Row] = []
    for piece, origin in pieces:
        last = joined[-1].fields if joined else None
        if (
            last
            and not is_over(last, piece)
            and piece["start"] - last["end"] <= _LONGEST_PAUSE
            and len(f"{last['text']} {piece['text']}".split()) <= _MOST_WORDS
        ):
            last.update(text=f"{last['text']} {piece['text']}", end=piece["end"])
        else:
            joined.append(Row(dict(piece), origin))
    return joined


def _is_over(sentence: dict[str, Any], word: dict[str, Any]) -> bool:
    """Another period, or another channel's words, may begin in the middle of one."""
    return (
        bool(_END.search(sentence["text"]))
        or any(sentence.get(key) != word.get(key) for key in ("game", "period"))
        or word["start"] < sentence["start"] - _LONGEST_PAUSE
    )


def _timed_words(rows: Sequence[Row]) -> Iterator[Row]:
    """Punctuation and untimed words go with a neighbour. A service may list its words twice."""
    word, waiting, seen = {"text": "."}, "", set()
    for row, origin in rows:
        text = "" if row.get("text") is None else str(row["text"])
        key = (row.get("game"), row.get("period"), row.get("start"), row.get("end"), text)
        if not count_words(text) or ("start" not in row and not _END.search(word["text"])):
            word["text"] += f" {text}"
        elif "start" not in row:
            waiting += f"{text} "
        elif key not in seen:
            seen.add(key)
            word, waiting = row | {"text": waiting + text, "end": row["end"] or row["start"]}, ""
            yield Row(word, origin)
    word["text"] += f" {waiting}"
