"""Matches written text to values token by token, allowing for endings and number formats."""

import calendar
import collections
import functools
import os
import re
from collections.abc import Sequence

import numpy as np
import regex
from jaxtyping import Float

from alignment.preprocess.text import STOP_WORDS, Splitter, Word

_DATE = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)")
_MARKS = str.maketrans(",:\u2013\u2014", "..--")
_INFLECTED, _REVERSED = 0.8, 0.3  # What such a match counts for, against an exact one.


class ValueMatcher:
    """Cuts a text into its longest runs of one value's tokens."""

    def __init__(self, values: Sequence[str], splitter: Splitter) -> None:
        self._splitter = splitter
        self._values = [_value_tokens(value, splitter) for value in values]
        self._by_start = collections.defaultdict(list)
        for index, tokens in enumerate(self._values):
            initials = "".join(re.findall(r"\b[A-Z](?=[a-z])", values[index])).lower()
            for token in (*tokens, *[initials] * (len(initials) > 1)):
                self._by_start[_start(token)].append((index, token))

    def likeness(self, text: str, words: Sequence[Word]) -> Float[np.ndarray, "T N"]:
        """Returns the probability that each word is a part of each value. Fuller copies win."""
        tokens, starts = split_tokens(text, self._splitter), [word.start for word in words]
        matches = [self._matches(token, text[start]) for token, start, _ in tokens]
        likeness, at = np.zeros((len(starts), len(self._values)), np.float32), 0
        while at < len(tokens):
            runs = {value: _run(matches[at:], value) for value in matches[at]}
            length = max(map(len, runs.values()), default=1)
            best = {v: run for v, run in runs.items() if len(run) == length}
            weights = {
                v: (np.mean(run) * length / len(self._values[v])) ** 2 for v, run in best.items()
            }
            first, last = np.searchsorted(starts, [tokens[at][1], tokens[at + length - 1][2]])
            for value, weight in weights.items():
                likeness[first:last, value] = weight / (sum(weights.values()) + 0.01)
            at += length
        return likeness

    def _matches(self, token: str, initial: str) -> dict[int, dict[str, float]]:
        found = collections.defaultdict[int, dict[str, float]](dict)
        for value, part in self._by_start.get(_start(token), ()):
            if quality := _quality(token, part, initial.isupper()):
                found[value][part] = quality
        return found


def _run(matches: Sequence[dict[int, dict[str, float]]], value: int) -> list[float]:
    """Returns the quality of each leading match with a token of `value` that is not yet used."""
    used: dict[str, float] = {}
    for match in matches:
        if not (unused := {k: v for k, v in match.get(value, {}).items() if k not in used}):
            break
        best = max(unused, key=unused.__getitem__)
        used[best] = unused[best]
    return list(used.values())


def _quality(token: str, part: str, is_capital: bool) -> float:
    if token == part or token[0].isdigit():
        return 1.0 if token == part else _REVERSED * (token.split("-") == part.split("-")[::-1])
    shared = len(os.path.commonprefix([token, part]))  # noqa: RUF071  Of letters, and not of paths.
    least = max(3, len(part) - 3, min(len(part) - 2, 4)) if is_capital else max(4, len(part) - 1)
    return _INFLECTED * (shared >= least and not any(map(str.isdigit, token + part)))


def _start(token: str) -> str:
    return "0" if token[0].isdigit() else token[:3]


def split_tokens(text: str, splitter: Splitter) -> list[tuple[str, int, int]]:
    """Returns the tokens that are no stop words, and their spans. "1,200.0" is "1200"."""
    found = []
    for match in regex.finditer(splitter.token, text):
        token = splitter.fold(match[0])
        if date := _DATE.fullmatch(token):
            parts = (date[1], calendar.month_name[int(date[2])].lower(), date[3].lstrip("0"))
            found += [(part, *match.span()) for part in parts if part]
        elif token[0].isdigit():
            token = re.sub(r",(?=\d{3}\b)|\.0+$|^0+(?=\d)", "", token)
            found.append((token.translate(_MARKS), *match.span()))
        elif token not in STOP_WORDS or (len(token) > 1 and match[0].isupper()):
            found.append((token.replace(".", ""), *match.span()))
    return found


@functools.lru_cache(maxsize=2**16)
def _value_tokens(value: str, splitter: Splitter) -> tuple[str, ...]:
    found = split_tokens(value.replace("_", " "), splitter)
    return tuple(dict.fromkeys(token for token, *_ in found))


def is_said(value: str, text_tokens: set[str], splitter: Splitter) -> bool:
    """Returns whether at least half of the tokens of `value` are among those `said`."""
    tokens = _value_tokens(value, splitter)
    return 2 * len(text_tokens.intersection(tokens)) >= max(len(tokens), 1)
