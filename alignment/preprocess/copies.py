"""Finds where a text copies a record's value: a number, a score, a date, a title or a name."""

import calendar
import collections
import functools
import os
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from alignment.corpus.records import by_clock
from alignment.preprocess.scenes import Scene
from alignment.preprocess.text import STOP_WORDS, fold

_TOKEN = re.compile(r"\d+(?:[.,:\u2013\u2014-]\d+)*|(?:[A-Z]\.){2,}|(?<![\w:])[^\W\d_][^\W_]*")
_DATE = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)")
_MARKS = str.maketrans(",:\u2013\u2014", "..--")
_INFLECTED, _REVERSED = 0.8, 0.3  # What such a match counts for, against an exact one.
_MOST_VALUES = 3  # Of one attribute of an event.
_SAMPLE, _LEAST_SHARE, _LEAST_RATIO, _FEW = 1_000, 0.01, 1.5, 20


def find_copied(scenes: Sequence[Scene], known: Sequence[str] = ()) -> list[str]:
    """Returns the attributes, but for `known` and names, whose values the utterances copy.

    Their candidates' values must be said more often than another game's, or another time's, are.
    An attribute comes once for each value that an event can have of it, and the most copied first.
    """
    sample = [scene for scene in scenes if not scene.is_empty]
    sample = sample[:: 1 + len(sample) // _SAMPLE]
    own, by_chance, widths = (collections.Counter[str]() for _ in range(3))
    seen = collections.defaultdict[str, set[str]](set)
    for scene, other in zip(sample, sample[len(sample) // 2 :] + sample, strict=False):
        said = {token for token, *_ in _tokens(scene.utterance.text)}
        for counts, events in ((own, scene.events), (by_chance, other.events)):
            if counts is own or events != scene.events:
                pairs = {
                    (a, v) for e in events for a, values in e.attributes.items() for v in values
                }
                counts.update(a for a, value in pairs if _is_said(value, said))
        for attribute, values in (each for e in scene.events for each in e.attributes.items()):
            widths[attribute] = max(widths[attribute], len(values))
            seen[attribute].update(values)
    # Speech has its own words for a category, and those are better learned than matched.
    categories = [a for a, v in seen.items() if len(v) <= _FEW and not re.search(r"\d", "".join(v))]
    known = [*known, *scenes[0].roles, *categories * scenes[0].timed]
    return [
        attribute
        for attribute, count in sorted(own.items(), key=lambda each: (-each[1], each[0]))
        if attribute not in known
        and count > _LEAST_SHARE * len(sample) + _LEAST_RATIO * by_chance[attribute]
        for _ in range(min(widths[attribute], _MOST_VALUES))
    ]


def with_copies(scenes: Sequence[Scene], copied: Sequence[str]) -> list[Scene]:
    """Returns the scenes with the `copied` attributes as further names.

    Where there is no clock, the names are matched as values are too: such text is written, and
    its names are inflected and not misheard.
    """
    found = list(scenes)
    roles = [(attribute, copied[:at].count(attribute)) for at, attribute in enumerate(copied)]
    for members in by_clock([scene.utterance for scene in scenes]).values():
        names = (first := scenes[members[0]]).roles
        if first.timed and not copied:
            continue
        events = {id(e): e for index in members for e in scenes[index].events}
        rows = {
            key: [" ".join(e.attributes.get(name, ())) for name in names if not first.timed]
            + ["".join(e.attributes.get(name, ())[at : at + 1]) for name, at in roles]
            for key, e in events.items()
        }
        matcher = _Matcher(values := sorted({value for row in rows.values() for value in row}))
        kept = len(first.roster) * first.timed
        roster = np.array([*first.roster[:kept], *values], str)
        places = {value: kept + index for index, value in enumerate(values)}
        for index in members:
            scene, width = scenes[index], len(names) * (not first.timed) + len(roles)
            ids = np.array([[places[v] for v in rows[id(e)]] for e in scene.events], int).reshape(
                -1, width
            )
            likeness = matcher.likeness(scene)
            if scene.timed:
                ids = np.hstack([scene.name_ids, ids])
                likeness = np.hstack([scene.likeness, likeness * ~scene.is_name[:, None]])
            found[index] = scene._replace(
                roles=(*names, *copied), roster=roster, name_ids=ids, likeness=likeness
            )
    return found


class _Matcher:
    """Cuts a text into its longest runs of one value's tokens."""

    def __init__(self, values: Sequence[str]) -> None:
        self._values = [_value_tokens(value) for value in values]
        self._by_start = collections.defaultdict(list)
        for index, tokens in enumerate(self._values):
            initials = "".join(re.findall(r"\b[A-Z](?=[a-z])", values[index])).lower()
            for token in (*tokens, *[initials] * (len(initials) > 1)):
                self._by_start[_start(token)].append((index, token))

    def likeness(self, scene: Scene) -> Float[np.ndarray, "T N"]:
        """Returns the probability that each word is a part of each value. Fuller copies win."""
        tokens, starts = _tokens(scene.utterance.text), [word.start for word in scene.words]
        matches = [self._matches(token, scene.utterance.text[start]) for token, start, _ in tokens]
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


def _quality(said: str, part: str, is_capital: bool) -> float:
    if said == part or said[0].isdigit():
        return 1.0 if said == part else _REVERSED * (said.split("-") == part.split("-")[::-1])
    shared = len(os.path.commonprefix([said, part]))  # noqa: RUF071  Of letters, and not of paths.
    least = max(3, len(part) - 3, min(len(part) - 2, 4)) if is_capital else max(4, len(part) - 1)
    return _INFLECTED * (shared >= least and not any(map(str.isdigit, said + part)))


def _start(token: str) -> str:
    return "0" if token[0].isdigit() else token[:3]


def _tokens(text: str) -> list[tuple[str, int, int]]:
    """Returns the tokens that are no stop words, and their spans. "1,200.0" is "1200"."""
    found = []
    for match in _TOKEN.finditer(text):
        token = fold(match[0])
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
def _value_tokens(value: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(token for token, *_ in _tokens(value.replace("_", " "))))


def _is_said(value: str, said: set[str]) -> bool:
    tokens = _value_tokens(value)
    return 2 * len(said.intersection(tokens)) >= max(len(tokens), 1)
