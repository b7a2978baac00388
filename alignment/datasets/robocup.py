"""Reads the sportscasting corpus of Chen and Mooney (2008). Times are in simulator steps.

Chen, Kim and Mooney (2010) added Korean commentary on the same games.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from alignment.corpus.corpus import Corpus
from alignment.corpus.records import Alignment, Event, Fragment, Id, Utterance
from alignment.errors import InputError, require
from alignment.io.sources import File, decode, numbered_lines, read_bytes

GAMES = ("2001", "2002", "2003", "2004")

_EVENT = r"(?P<START>\d+)\s*\|\s*(?P<END>\d+)\s*\|(?P<EVENT>\s*\w.*)"
_STITCHED_COMMENTS, _STITCHED_STEPS = 3, 10


class _Release(NamedTuple):
    """What follows the year in a language's file names, and how those files are written."""

    comments: str
    gold: str
    encoding: str
    pattern: str
    form: str


_RELEASES = {
    "english": _Release(
        "final-comments", "final-gold", "", r"(?P<TIME>\d+)\s*\|(?P<TEXT>.*)", "TIME | COMMENT"
    ),
    "korean": _Release(
        "-commentary-korean",
        "-final-gold",
        "cp949",
        r"\((?P<TEXT>.*),\s*(?P<TIME>\d+),\s*\d+\)",
        "(COMMENT, TIME, TIME)",
    ),
}


def read_robocup(folder: File, language: str = "english") -> tuple[Corpus, list[Alignment]]:
    """Returns the four games, and gold in which a whole comment takes its event.

    The published gold names an event by its text. Here it is the event of that text that is
    nearest in time, so score with `merge_identical`. Where the game has none, the id is the text.
    """
    require(language in _RELEASES, f"language is {language!r}. Choose english or korean.")
    release, utterances, events = _RELEASES[language], [], []
    gold: list[Alignment] = []
    for game in GAMES:
        comments = list(_comments(Path(folder, "nl", game + release.comments), game, release))
        logged = list(_events(Path(folder, "events", f"{game}final-processed-events"), game))
        utterances += comments
        events += logged
        labels = Path(folder, "gold", game + release.gold)
        gold += _gold(labels, release.encoding, game, comments, logged)
    return Corpus(utterances, events), gold


def stitch(corpus: Corpus, gold: Iterable[Alignment]) -> tuple[Corpus, list[Alignment]]:
    """Joins and lower-cases up to three comments in a row, each within 10 steps of the last."""
    groups: list[list[Utterance]] = []
    for comment in corpus.utterances:
        last = groups[-1] if groups else []
        if (
            0 < len(last) < _STITCHED_COMMENTS
            and comment.game == last[-1].game
            and comment.start - last[-1].start <= _STITCHED_STEPS
        ):
            last.append(comment)
        else:
            groups.append([comment])

    labels, utterances, joined = {alignment.id: alignment.events for alignment in gold}, [], []
    for group in groups:
        text, fragments, times = "", [], [comment.start for comment in group]
        for comment in group:
            if events := labels[comment.id]:
                fragments.append(Fragment(len(text), len(text) + len(comment.text), events))
            text += f"{comment.text.lower()} "
        utterances.append(
            dataclasses.replace(group[0], text=text[:-1], start=min(times), end=max(times))
        )
        joined.append(Alignment(group[0].id, tuple(fragments)))
    return Corpus(utterances, corpus.events), joined


def _comments(path: Path, game: str, release: _Release) -> Iterator[Utterance]:
    for index, row in _rows(path, release.encoding, release.pattern, release.form):
        yield Utterance(f"{game}-{index}", row["TEXT"].strip(), float(row["TIME"]), game=game)


def _events(path: Path, game: str) -> Iterator[Event]:
    for index, row in _rows(path, "", _EVENT, "START | END | EVENT"):
        start, end = float(row["START"]), float(row["END"])
        yield Event(f"{game}-e{index}", start, end, _attributes(row["EVENT"]), game)


def _rows(
    path: Path, encoding: str, pattern: str, form: str
) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in numbered_lines(decode(read_bytes(path), path, encoding)):
        if not (match := re.fullmatch(pattern, line.strip())):
            raise InputError(f"{path}, line {number}: not of the form {form}. Fetch it again.")
        yield number - 1, match


def _attributes(text: str) -> dict[str, tuple[str, ...]]:
    """Reads `pass ( pink1 , pink2 )`, however it is spaced."""
    kind, *arguments = re.findall(r"\w+", text)
    names = ("mode",) if kind == "playmode" else ("player", "recipient")
    return {"type": (kind,)} | {n: (value,) for n, value in zip(names, arguments, strict=False)}


def _gold(
    path: Path, encoding: str, game: str, comments: Sequence[Utterance], events: Sequence[Event]
) -> Iterator[Alignment]:
    try:
        examples = ElementTree.fromstring(decode(read_bytes(path), path, encoding))
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}). Fetch it again.") from None
    meanings = {f"{game}-{e.get('id')}": "".join(e.findtext("mrl", "").split()) for e in examples}
    require(
        meanings.keys() <= {comment.id for comment in comments},
        f"{path}: it labels comments that the game lacks. Fetch it again.",
    )
    for comment in comments:
        if meaning := meanings.get(str(comment.id)):
            event = _nearest(meaning, comment.start, events)
            yield Alignment(comment.id, (Fragment(0, len(comment.text), (event,)),))
        else:
            yield Alignment(comment.id)


def _nearest(meaning: str, time: float, events: Sequence[Event]) -> Id:
    attributes = _attributes(meaning)
    same = [event for event in events if event.attributes == attributes]
    return min(same, key=lambda e: max(e.time - time, time - e.end)).id if same else meaning
