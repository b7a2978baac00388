"""Finds where a text copies a record's value: a number, a score, a date, a title or a name."""

import collections
import re
from collections.abc import Sequence

import numpy as np

from alignment.corpus.records import Event, by_clock
from alignment.preprocess.scenes import Scene, distinct_events
from alignment.preprocess.tokens import ValueMatcher, is_said, split_tokens

LEAST_RATIO = 1.5
"""How many times more often than by chance a value must be said, to count as copied."""

_MOST_VALUES = 3  # Of one attribute of an event.
_SAMPLE, _LEAST_SHARE, _FEW = 1_000, 0.01, 20


def find_copied(scenes: Sequence[Scene], known: Sequence[str] = ()) -> list[str]:
    """Returns the attributes, but for `known` and names, whose values the utterances copy.

    Their candidates' values must be said more often than another game's, or another time's, are.
    An attribute comes once for each value that an event can have of it, and the most copied first.
    """
    sample = [scene for scene in scenes if not scene.is_empty]
    sample = sample[:: 1 + len(sample) // _SAMPLE]
    copies, by_chance, widths = (collections.Counter[str]() for _ in range(3))
    seen = collections.defaultdict[str, set[str]](set)
    for scene, other in zip(sample, sample[len(sample) // 2 :] + sample, strict=False):
        tokens = {token for token, *_ in split_tokens(scene.utterance.text, scene.splitter)}
        for counts, events in ((copies, scene.events), (by_chance, other.events)):
            if counts is copies or events != scene.events:
                pairs = {
                    (a, v) for e in events for a, values in e.attributes.items() for v in values
                }
                counts.update(a for a, value in pairs if is_said(value, tokens, scene.splitter))
        for attribute, values in (item for e in scene.events for item in e.attributes.items()):
            widths[attribute] = max(widths[attribute], len(values))
            seen[attribute].update(values)
    # Speech has its own words for a category, and those are better learned than matched.
    categories = [a for a, v in seen.items() if len(v) <= _FEW and not re.search(r"\d", "".join(v))]
    known = [*known, *scenes[0].roles, *categories * scenes[0].timed]
    return [
        attribute
        for attribute, count in sorted(copies.items(), key=lambda item: (-item[1], item[0]))
        if attribute not in known
        and count > _LEAST_SHARE * len(sample) + LEAST_RATIO * by_chance[attribute]
        for _ in range(min(widths[attribute], _MOST_VALUES))
    ]


def copied_values(event: Event, copied: Sequence[str]) -> list[str]:
    """Returns a value for each of `copied`, or "". An attribute that repeats takes its next."""
    places = (copied[:at].count(attribute) for at, attribute in enumerate(copied))
    pairs = zip(copied, places, strict=True)
    return ["".join(event.attributes.get(name, ())[at : at + 1]) for name, at in pairs]


def with_copies(scenes: Sequence[Scene], copied: Sequence[str]) -> list[Scene]:
    """Returns the scenes with the `copied` attributes as further names.

    Where there is no clock, the names are matched as values are too: such text is written, and
    its names are inflected and not misheard.
    """
    found = list(scenes)
    for members in by_clock([scene.utterance for scene in scenes]).values():
        names = (first := scenes[members[0]]).roles
        if first.timed and not copied:
            continue
        events = distinct_events(scenes[index] for index in members)
        rows = {
            id(e): [" ".join(e.attributes.get(name, ())) for name in names if not first.timed]
            + copied_values(e, copied)
            for e in events
        }
        values = sorted({value for row in rows.values() for value in row})
        matcher = ValueMatcher(values, first.splitter)
        kept = len(first.roster) * first.timed
        roster = np.array([*first.roster[:kept], *values], str)
        places = {value: kept + index for index, value in enumerate(values)}
        for index in members:
            scene, width = scenes[index], len(names) * (not first.timed) + len(copied)
            ids = np.array([[places[v] for v in rows[id(e)]] for e in scene.events], int).reshape(
                -1, width
            )
            likeness = matcher.likeness(scene.utterance.text, scene.words)
            if scene.timed:
                ids = np.hstack([scene.name_ids, ids])
                likeness = np.hstack([scene.likeness, likeness * ~scene.is_name[:, None]])
            found[index] = scene._replace(
                roles=(*names, *copied), roster=roster, name_ids=ids, likeness=likeness
            )
    return found
